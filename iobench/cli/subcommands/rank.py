"""`iobench rank`."""

from pathlib import Path

import click

from iobench.cli import options
from iobench.cli.terminal import documents as terminal
from iobench.commands.compare import rank
from iobench.commands.new_file import write_file
from iobench.reports import markdown
from iobench.reports.outline.ranking import outline
from iobench.results.ranking import Ranking


def _page(ranking: Ranking, format_: str) -> str:
    from iobench.reports import html

    return html.write(outline(ranking, is_one_sheet=True)) if format_ == "html" else markdown.write(outline(ranking))


@click.command("rank")
@click.argument("results", metavar="RESULT...", nargs=-1, required=True)
@click.option("--out", metavar="FILE", help="Also write the page to a new file: HTML, or Markdown for a .md name.")
@click.option("--force", is_flag=True, help="Let --out replace a file. A result's own data is never replaced.")
@click.option(
    "--format", "format_", type=click.Choice(["html", "markdown"]), help="That of --out, or else of standard output."
)
@options.as_json
def command(results: tuple[str, ...], out: str | None, force: bool, format_: str | None, as_json: bool) -> None:
    """Choose between providers: which one, by how much a year, and how sure that is.

    Each RESULT is the folder of a contract, or each that of a run. A provider is named after its folder.
    """
    ranking = rank(results)
    if out is not None:
        by_name = "markdown" if out.lower().endswith(".md") else "html"
        write_file(out, _page(ranking, format_ or by_name), force, [Path(one.folder) for one in ranking.providers])
    if as_json:
        options.print_json(ranking.model_dump())
    elif format_ and out is None:
        click.echo(_page(ranking, format_).encode(), nl=False)
    else:
        document = outline(ranking)
        terminal.show(document)
        terminal.show_verdict(document)
        terminal.say(f"Page: {out}" if out else "For a page to print, add --out ranking.html.", "dim", wrap=False)
