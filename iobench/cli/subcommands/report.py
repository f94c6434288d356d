"""`iobench report`."""

import click

from iobench.cli.main import complain
from iobench.commands.new_file import write_file
from iobench.commands.report import open_for_report
from iobench.reports import FORMATS, render


@click.command("report")
@click.argument("result")
@click.option("--format", "format_", type=click.Choice(list(FORMATS)), default="markdown", show_default=True)
@click.option("--out", metavar="FILE", help="Write a new file. Default: standard output.")
@click.option("--force", is_flag=True, help="Let --out replace a file. A result's own data is never replaced.")
def command(result: str, format_: str, out: str | None, force: bool) -> None:
    """Render the result folder RESULT again. If its analysis failed, analyse its measurement first."""
    loaded, note = open_for_report(result)
    if note:
        complain(note)
    text = render(loaded, format_)
    if out is None:
        # As bytes, because HTML and JUnit declare UTF-8 whatever the locale is.
        click.echo(text.encode(), nl=False)
    else:
        write_file(out, text, force, [loaded.folder])
