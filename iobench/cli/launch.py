"""Starts a command's session on every task, and ends it with one output and one exit code."""

import sys
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from iobench.cli.main import complain
from iobench.cli.options import print_json
from iobench.cli.progress import TerminalProgress
from iobench.cluster.hosts import Hosts
from iobench.core.errors import explain
from iobench.core.result import Result
from iobench.reports.verdict import exit_code
from iobench.runner.session import Session, in_session

T = TypeVar("T")


def launch(work: Callable[[Session], Awaitable[T]], show: Callable[[T], int], keep: bool = False) -> int:
    """`show` prints what task 0 got, and gives the exit code. Files are read inside `work`, on task 0."""
    hosts = Hosts()

    async def main(session: Session) -> int:
        code = 0
        try:
            outcome = await work(session)
            if hosts.is_root:
                code = show(outcome)
        except Exception as error:
            hosts.stop(explain(error))
        code = hosts.reason.exit_code if hosts.reason else 3 if session.left_behind else code
        if hosts.is_root or 0 in hosts.lost:
            for problem in [*(f"{left}; `iobench clean` can try again" for left in session.left_behind), hosts.reason]:
                if problem:
                    complain(problem)
        sys.stdout.flush()
        return (await hosts.gather(code)).get(0, code)

    code = in_session(main, TerminalProgress(), keep, hosts)
    hosts.close(code)
    return code


def showing(as_json: bool, print_summary: Callable[[Result], Any]) -> Callable[[Result | None], int]:
    def show(result: Result | None) -> int:
        assert result
        print_json(result.summary) if as_json else print_summary(result)
        return exit_code(result.summary)

    return show
