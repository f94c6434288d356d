"""`iobench run`."""

from collections.abc import Awaitable

import click

from iobench.cli import options
from iobench.cli.hosts import hosts_options
from iobench.cli.launch import launch, showing
from iobench.cli.watching import Watching, watching_options
from iobench.commands.run import run
from iobench.results.files.result import Result
from iobench.runner.session import Session


@click.command("run")
@click.argument("pattern")
@options.target
@options.gpus
@options.settings
@options.out
@options.code
@options.python
@options.keep
@watching_options
@hosts_options
@options.as_json
def command(
    pattern: str,
    target: str | None,
    gpus: str | None,
    settings: tuple[str, ...],
    out: str | None,
    code: str | None,
    python: str | None,
    keep: bool,
    watching: Watching,
    as_json: bool,
) -> int:
    """Prepare data, run PATTERN, print the verdict, write a result folder, and clean up.

    PATTERN is a file, a shipped pattern's name, a DLIO workload file, a recipe of fio or warp, or - for standard input.
    """

    def work(session: Session) -> Awaitable[Result | None]:
        return run(session, options.given(pattern, target, gpus, settings), out)

    return launch(work, showing(as_json), keep, watching, code, python)
