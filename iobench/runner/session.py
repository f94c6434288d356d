"""One command's runs. They share workers' hosts, open targets and datasets, and leave nothing behind."""

import asyncio
import contextlib
import os
import signal
import threading
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

import uvloop

from iobench.analysis.summary import empty_summary, summarize
from iobench.cluster.hosts import Hosts
from iobench.cluster.pool import Pool
from iobench.core.errors import InputError, Interrupted, IobenchError, RunError, explain
from iobench.core.pattern import Pattern
from iobench.core.result import Result, Summary
from iobench.runner import output
from iobench.runner.progress import Progress
from iobench.runner.site import Site
from iobench.runner.trial import Trial
from iobench.runner.workspace import Workspace

T = TypeVar("T")
_KILLED = "the run has not finished, or was killed; if so, `iobench clean TARGET` removes what it left"
# A launcher may deliver one Ctrl-C twice.
_SAME_SIGNAL = 1.0


def status_of(reason: IobenchError | None) -> str:
    return "complete" if reason is None else "interrupted" if isinstance(reason, Interrupted) else "failed"


class Session:
    """Only task 0 has results: on the others, `run` and `finish` give None."""

    def __init__(self, hosts: Hosts, progress: Progress, keep: bool) -> None:
        self.hosts = hosts
        self.progress = progress if hosts.is_root else Progress()
        self.site = Site(hosts)
        self._pool = Pool(hosts, "iobench.runner.worker")
        self._keep = keep
        self._kept: list[str] = []
        self.left_behind: list[str] = []
        self._uploads_possible = self._out_was_there = False
        self._dataset: dict[str, Any] | None = None
        self._cleaning: asyncio.Future[tuple[list[str], list[str]]] | None = None
        self._first_signal: float | None = None
        self._provenance = output.provenance()

    def on_signal(self, number: signal.Signals) -> None:
        self.hosts.stop(Interrupted(f"interrupted by {number.name}", 128 + number))
        self._first_signal = self._first_signal or time.monotonic()
        if self._cleaning and number == signal.SIGINT and time.monotonic() - self._first_signal > _SAME_SIGNAL:
            self._cleaning.cancel()

    async def open_folder(self, out: str | None, kind: str, name: str) -> Path:
        """The command's result folder. Until the end it holds a summary that says the run did not finish."""

        async def make() -> Path:
            self._out_was_there = out is not None and os.path.isdir(os.path.expanduser(out))
            folder = output.make_folder(out, name)
            output.save(folder, empty_summary(kind, name, "failed") | {"error": _KILLED} | self._provenance)
            return folder

        return await self.hosts.on_root(make)

    async def run(self, pattern: Pattern, folder: Path, notes: list[str], last: bool = False) -> Result | None:
        """Run a pattern and save its result, whole or partial. `hosts.reason` tells which.

        Unless this is the `last` run, its dataset stays for as long as the next ones use the same.
        """
        hosts = self.hosts
        data = pattern.generated_data()
        if (identity := data.identity if data else None) != self._dataset:
            await self.drop_datasets()
            self._dataset = identity
        trial = Trial(pattern, hosts, self.site, self._pool, self.progress)
        try:
            await trial.go()
        except Exception as error:
            hosts.stop(explain(error))
        await self._pool.close()
        self._uploads_possible |= trial.uploads_possible
        result = None
        try:
            # Saved before the clean-up, which a batch system's time limit may cut short.
            if hosts.is_root and not isinstance(hosts.reason, InputError):
                folder.mkdir(exist_ok=True)
                result = output.save(folder, self._summary(trial, notes), trial.run.measurement)
        except Exception as error:
            hosts.stop(explain(error))
        await self._release(list(self.site.made) if last else trial.own_folders())
        try:
            if result and not last:
                output.save_report(result)
        except Exception as error:
            hosts.stop(explain(error))
        return result

    def _summary(self, trial: Trial, notes: list[str]) -> Summary:
        pattern, reason = trial.pattern, self.hosts.reason
        summary = summarize(pattern.name, trial.run, status_of(reason), pattern.require)
        summary["assumptions"] += notes
        return (
            summary
            | self._provenance
            | {
                "error": reason and str(reason),
                "pattern": pattern.model_dump(mode="json", exclude_none=True),
                "hosts": trial.host_facts,
                "reused_dataset": trial.reused,
            }
        )

    async def drop_datasets(self) -> None:
        """Remove the datasets made so far, unless they are to be kept."""
        await self._release(list(self.site.made))

    async def finish(self, folder: Path, summary: Summary | None) -> Result | None:
        """Clean up, then save the command's summary with what is kept and left, and its report."""
        await self.drop_datasets()
        reason = self.hosts.reason
        self.left_behind += [
            f"Any folders that task {task} made from {self.hosts.names[task]} are left" for task in self.hosts.lost
        ]
        if not self.hosts.is_root:
            return None
        if summary is None:
            output.discard(folder, self._out_was_there)
            raise reason or RunError("the run gave no result")
        ending = {"status": status_of(reason), "error": reason and str(reason)}
        result = output.save(
            folder, self._provenance | summary | ending | {"kept": self._kept, "left_behind": self.left_behind}
        )
        output.save_report(result)
        return result

    async def _release(self, workspaces: list[Workspace]) -> None:
        # No task may delete a folder while another's workers still write in it.
        await self.hosts.gather(None)
        kept: list[str] = []
        left: list[str] = []
        if workspaces:
            with self.progress.stage("Cleaning up"):
                self._cleaning = asyncio.ensure_future(
                    self.site.release(workspaces, self._keep, self._uploads_possible)
                )
                await asyncio.wait([self._cleaning])
            if self._cleaning.cancelled():
                left = [f"{made.url} is left: the clean-up was interrupted" for made in self.site.made]
                self.site.made.clear()
            else:
                kept, left = self._cleaning.result()
        for their_kept, their_left in (await self.hosts.gather((kept, left))).values():
            self._kept += their_kept
            self.left_behind += their_left

    async def close(self) -> None:
        await self._pool.close()
        await self.site.release(list(self.site.made), self._keep, uploads_possible=True)
        await self.site.close()


def _stopping_signals() -> list[signal.Signals]:
    if threading.current_thread() is not threading.main_thread():
        return []
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([] if under_nohup else [signal.SIGHUP])]


def in_session(
    work: Callable[[Session], Awaitable[T]],
    progress: Progress | None = None,
    keep: bool = False,
    hosts: Hosts | None = None,
) -> T:
    """Run `work` on a new event loop. SIGINT, SIGTERM and SIGHUP stop it in good order."""

    async def main() -> T:
        team = hosts or Hosts(alone=True)
        session, loop = Session(team, progress or Progress(), keep), asyncio.get_running_loop()
        with contextlib.ExitStack() as handlers:
            for number in _stopping_signals():
                handlers.callback(signal.signal, number, signal.getsignal(number))
                loop.add_signal_handler(number, session.on_signal, number)
                handlers.callback(loop.remove_signal_handler, number)
            try:
                await team.start()
                return await work(session)
            finally:
                await session.close()

    return uvloop.run(main())
