"""`iobench report`."""

import click

from iobench.cli.main import complain
from iobench.commands.new_file import write_file
from iobench.reports import FORMATS, render
from iobench.results.files.result import Result
from iobench.runner.output import files as output
from iobench.runner.output.reopening import analysed_again, open_result


def _opened(folder: str) -> Result:
    analysed = analysed_again(folder)
    if analysed is None:
        return open_result(folder)
    try:
        analysed.save()
        output.save_report(analysed)
    except OSError as error:
        complain(f"analysed the saved measurement, but cannot update {analysed.folder}: {error.strerror}")
    else:
        complain(f"analysed the saved measurement, and updated the summary and the report in {analysed.folder}")
    return analysed


@click.command("report")
@click.argument("result")
@click.option("--format", "format_", type=click.Choice(list(FORMATS)), default="markdown", show_default=True)
@click.option("--out", metavar="FILE", help="Write a new file. Default: standard output.")
@click.option("--force", is_flag=True, help="Let --out replace a file. A result's own data is never replaced.")
def command(result: str, format_: str, out: str | None, force: bool) -> None:
    """Render the result folder RESULT again. If its analysis failed, analyse its measurement first."""
    loaded = _opened(result)
    text = render(loaded, format_)
    if out is None:
        # As bytes, because HTML and JUnit declare UTF-8 whatever the locale is.
        click.echo(text.encode(), nl=False)
    else:
        write_file(out, text, force, [loaded.folder])
