"""`iobench compare`."""

import click

from iobench.cli import options
from iobench.cli.terminal import documents as terminal
from iobench.commands.compare import compare
from iobench.reports import markdown
from iobench.reports.outline.comparison import outline


@click.command("compare")
@click.argument("old")
@click.argument("new")
@options.tolerance
@click.option("--format", "format_", type=click.Choice(["text", "markdown"]), default="text", show_default=True)
@options.as_json
def command(old: str, new: str, tolerance: float, format_: str, as_json: bool) -> int:
    """Show what changed from the result folder OLD to NEW: two runs, or two contracts.

    Exits with 1 if a headline metric got worse beyond both the tolerance and the measured noise, or if NEW
    did not finish.
    """
    comparison = compare(old, new, tolerance)
    document = outline(comparison)
    if as_json:
        options.print_json(comparison.model_dump())
    elif format_ == "markdown":
        click.echo(markdown.write(document).encode(), nl=False)
    else:
        terminal.show(document)
        terminal.show_verdict(document)
    return int(comparison.verdict != "no regression")
