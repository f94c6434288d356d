"""`iobench compare`."""

import click
from rich.text import Text

from iobench.analysis.comparison import compare
from iobench.cli import options, terminal
from iobench.cli.report import well_formed
from iobench.core.result import load_result
from iobench.core.units import parse_share
from iobench.reports import changes, markdown
from iobench.reports.document import Badge, Bullets, Cell, Document, Table, has_content

_STYLES = {"good": "bold green", "bad": "bold red"}


def _styled(cell: Cell) -> object:
    return Text(cell.text.upper(), _STYLES[cell.tone]) if isinstance(cell, Badge) else cell


def _print(document: Document) -> None:
    for note in document.notes:
        terminal.say(note, "dim", wrap=False)
    for section in document.sections:
        if blocks := list(filter(has_content, section.blocks)):
            terminal.say()
            terminal.say(section.title, "bold")
        for block in blocks:
            if isinstance(block, Table):
                terminal.table(([_styled(cell) for cell in row] for row in block.rows), block.header)
            else:
                for line in block.items if isinstance(block, Bullets) else [block.text]:
                    terminal.say(line, "yellow" if isinstance(block, Bullets) else "dim", indent=2)
    terminal.say()
    terminal.say(f"{document.verdict.text}. {document.headline[0]}", _STYLES[document.verdict.tone])


@click.command("compare")
@click.argument("old")
@click.argument("new")
@click.option(
    "--tolerance",
    metavar="SHARE",
    default="10%",
    show_default=True,
    callback=options.parsed(parse_share),
    help="A smaller change never fails.",
)
@click.option("--format", "format_", type=click.Choice(["text", "markdown"]), default="text", show_default=True)
@options.as_json
def command(old: str, new: str, tolerance: float, format_: str, as_json: bool) -> int:
    """Show what changed from the result folder OLD to NEW: two runs, or two contracts.

    Exits with 1 if a headline metric got worse beyond both the tolerance and the measured noise, or if NEW
    did not finish.
    """
    results = load_result(old), load_result(new)
    with well_formed(old, new):
        comparison = compare(*results, tolerance)
        document = changes.outline(comparison)
    if as_json:
        options.print_json(comparison)
    elif format_ == "markdown":
        click.echo(markdown.write(document).encode(), nl=False)
    else:
        _print(document)
    return int(comparison["verdict"] != "no regression")
