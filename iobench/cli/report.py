"""`iobench report`."""

import os
from pathlib import Path

import click

from iobench.base.errors import InputError
from iobench.base.log import LOG_FILE
from iobench.cli.main import complain
from iobench.reports import FORMATS, render
from iobench.results.raw import MEASUREMENT_FILE
from iobench.results.result import SUMMARY_FILE, Result
from iobench.results.tables import TABLE_FILES
from iobench.runner import output
from iobench.runner.reopening import analysed_again, open_result

_MEASUREMENTS = (SUMMARY_FILE, MEASUREMENT_FILE, LOG_FILE, *TABLE_FILES)


def _holds_measurements(path: Path, source: Path) -> bool:
    real = Path(os.path.realpath(path))
    if real.name in _MEASUREMENTS or (real.suffix == ".parquet" and (real.parent / SUMMARY_FILE).exists()):
        return True
    return real.exists() and any((source / name).exists() and real.samefile(source / name) for name in _MEASUREMENTS)


def _write(out: str, text: str, source: Path, force: bool) -> None:
    path = Path(os.path.expanduser(out))
    try:
        if _holds_measurements(path, source):
            raise InputError(f"--out {out} names a result's own data, which is never overwritten; give another file")
        if path.is_dir():
            raise InputError(f"--out {out} is a folder; give a file's name")
        # A pipe or a terminal, such as /dev/stdout, holds nothing to lose.
        with path.open("w" if force or path.is_fifo() or path.is_char_device() else "x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise InputError(f"--out {out} exists; give a new file, or add --force to replace it") from None
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}; give another file with --out") from error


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
        _write(out, text, loaded.folder, force)
