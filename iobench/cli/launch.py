"""Starts a command's session on every task, and ends it with one output and one exit code."""

import sys
from collections.abc import Awaitable, Callable
from typing import TypeVar

import click

from iobench.base.errors import Interrupted, RunError
from iobench.base.faults import explain
from iobench.base.redact import redact
from iobench.cli.hosts import is_alone, start_tasks
from iobench.cli.main import complain
from iobench.cli.options import arguments, print_json
from iobench.cli.terminal.documents import show_result
from iobench.cli.terminal.progress import TerminalProgress
from iobench.cli.watching import Watching
from iobench.cluster.hosts import Hosts
from iobench.cluster.start.task import connecting
from iobench.reports.verdict import exit_code
from iobench.results.files.result import Result
from iobench.runner.event_loop import in_session
from iobench.runner.session import Session

T = TypeVar("T")
_UNWATCHED = Watching()


def launch(
    work: Callable[[Session], Awaitable[T]],
    show: Callable[[T], int],
    keep: bool = False,
    watching: Watching = _UNWATCHED,
    code: str | None = None,
    python: str | None = None,
) -> int:
    """`show` prints what task 0 got, and gives the exit code. Files are read inside `work`, on task 0."""
    progress = TerminalProgress()
    if (status := start_tasks(progress.show_note)) is not None:
        return status
    with connecting():
        hosts = Hosts(is_alone())
    result: Result | None = None
    if hosts.is_root:
        watching.start(progress)

    async def main(session: Session) -> int:
        nonlocal result
        status = 0
        try:
            await hosts.each(session.take_code(code, python))
            outcome = await work(session)
            result = session.result
            if hosts.is_root:
                status = show(outcome)
        except Exception as error:
            hosts.stop(explain(error))
        if 0 in hosts.lost:
            await session.clean_up_after_task_0()
        if hosts.reason:
            status = hosts.reason.exit_code
        elif session.left_behind or session.not_saved:
            status = RunError.exit_code
        if hosts.speaks:
            left_behind = [f"{left}. `iobench clean` can try again" for left in session.left_behind]
            for problem in filter(None, [*left_behind, session.not_saved, hosts.reason]):
                complain(problem)
        sys.stdout.flush()
        return (await hosts.gather(status)).get(0, status)

    status = in_session(main, progress, keep, hosts, arguments())
    hosts.close(status)
    if result and not isinstance(hosts.reason, Interrupted):
        watching.finish(result, progress)
    return status


def showing(as_json: bool) -> Callable[[Result | None], int]:
    def show(result: Result | None) -> int:
        assert result
        if as_json:
            print_json(result.summary)
            for problem in result.record.problems:
                click.echo(redact(problem), err=True)
        else:
            show_result(result)
        return exit_code(result.record)

    return show
