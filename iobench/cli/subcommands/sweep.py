"""`iobench sweep`."""

from collections.abc import Awaitable

import click

from iobench.base.errors import InputError
from iobench.cli import options
from iobench.cli.hosts import hosts_options
from iobench.cli.launch import launch, showing
from iobench.commands.sweep import command as sweeping
from iobench.config.overrides import parse_setting
from iobench.results.files.result import Result
from iobench.runner.session import Session


def _grid(vary: tuple[str, ...], max_gpus: bool) -> dict[str, list[str]]:
    if bool(vary) == max_gpus:
        raise InputError("give either --vary KEY=A,B,C or --max-gpus")
    grid: dict[str, list[str]] = {}
    for key, text in (parse_setting(text, "--vary") for text in vary):
        values = [value.strip() for value in text.split(",")]
        if key in grid or not all(values):
            raise InputError(f"--vary {key}: give each key once, with its values apart by commas, as in readers=2,4")
        grid[key] = values
    return grid


@click.command("sweep")
@click.argument("pattern", required=False)
@click.option("--vary", metavar="KEY=A,B,C", multiple=True, help="Values to try for a key; repeat it for a grid.")
@click.option("--max-gpus", is_flag=True, help="Find the most GPUs, up to `gpus`, that meet `require`.")
@options.target
@options.gpus
@options.settings
@options.out
@click.option("--resume", metavar="FOLDER", help="Go on with the sweep in this result folder.")
@options.code
@options.python
@options.keep
@hosts_options
@options.as_json
def command(
    pattern: str | None,
    vary: tuple[str, ...],
    max_gpus: bool,
    target: str | None,
    gpus: str | None,
    settings: tuple[str, ...],
    out: str | None,
    resume: str | None,
    code: str | None,
    python: str | None,
    keep: bool,
    as_json: bool,
) -> int:
    """Run PATTERN many times on one prepared dataset, and show where the storage stops scaling."""
    if resume is not None:
        if any([pattern, vary, max_gpus, target, gpus, settings, out]):
            raise InputError(
                "--resume takes all from its folder, so leave out the pattern and what changes it, and --out"
            )
        return launch(
            lambda session: sweeping.resume(session, resume), showing(as_json), keep, code=code, python=python
        )
    if pattern is None:
        raise InputError("give a pattern, or --resume FOLDER. `iobench list` names the shipped ones")

    def work(session: Session) -> Awaitable[Result | None]:
        return sweeping.sweep(session, options.given(pattern, target, gpus, settings), _grid(vary, max_gpus), out)

    return launch(work, showing(as_json), keep, code=code, python=python)
