"""`iobench report`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from iobench.core.errors import InputError
from iobench.core.result import load_result
from iobench.reports import FORMATS, render

_MEASUREMENTS = ("summary.json", "timeline.parquet", "histograms.parquet", "requests.parquet")


@contextmanager
def well_formed(*folders: str) -> Iterator[None]:
    """Loading checks only a summary's outline. One that is wrong further in is still bad input."""
    try:
        yield
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        if os.environ.get("IOBENCH_DEBUG"):
            raise
        raise InputError(
            f"the summary in {' or '.join(folders)} is not as iobench writes it ({type(error).__name__}: {error}); "
            "copy the result folder again"
        ) from error


def _holds_measurements(path: Path, source: Path) -> bool:
    real = Path(os.path.realpath(path))
    if real.name in _MEASUREMENTS or (real.suffix == ".parquet" and (real.parent / "summary.json").exists()):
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


@click.command("report")
@click.argument("result")
@click.option("--format", "format_", type=click.Choice(list(FORMATS)), default="markdown", show_default=True)
@click.option("--out", metavar="FILE", help="Write a new file. Default: standard output.")
@click.option("--force", is_flag=True, help="Let --out replace a file. A result's own data is never replaced.")
def command(result: str, format_: str, out: str | None, force: bool) -> None:
    """Render the result folder RESULT again."""
    loaded = load_result(result)
    with well_formed(result):
        text = render(loaded, format_)
    if out is None:
        # As bytes, because HTML and JUnit declare UTF-8 whatever the locale is.
        click.echo(text.encode(), nl=False)
    else:
        _write(out, text, loaded.folder, force)
