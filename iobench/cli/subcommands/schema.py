"""`iobench schema`."""

import json

import click

from iobench.config.schema import KINDS, json_schema


@click.command("schema")
@click.argument("kind", type=click.Choice(KINDS, case_sensitive=False), default="pattern")
def command(kind: str) -> None:
    """Print the JSON Schema of pattern, contract or target files, for an editor, or of a result's summary.json."""
    click.echo(json.dumps(json_schema(kind), indent=1))
