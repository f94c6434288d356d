"""`iobench list`."""

import click

from iobench.cli import options
from iobench.config.shipped import KINDS, shipped, summary_line


@click.command("list")
@options.as_json
def command(as_json: bool) -> None:
    """List the shipped patterns, target profiles and contracts. Each can be given by its name."""
    found = {
        f"{kind}s": [
            {"name": name, "description": summary_line(path), "file": str(path)} for name, path in shipped(kind).items()
        ]
        for kind in KINDS
    }
    if as_json:
        options.print_json(found)
        return
    width = max(len(entry["name"]) for entries in found.values() for entry in entries)
    for heading, entries in found.items():
        click.secho(heading.capitalize(), bold=True)
        for entry in entries:
            click.echo(f"  {entry['name']:{width}}  {entry['description']}")
