"""One command's runs. They share workers' hosts, open targets and datasets, and leave nothing behind."""

import asyncio
import contextlib
import signal
import threading
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

import uvloop

from iobench.analysis.summary import summarize_members
from iobench.base.errors import CorruptionError, InputError, Interrupted, IobenchError, RunError
from iobench.base.faults import explain
from iobench.base.log import log, logging_to_folder
from iobench.base.open_files import raise_soft_limit
from iobench.cluster.hosts import Hosts
from iobench.cluster.pool import Pool
from iobench.patterns.pattern import Pattern
from iobench.results.files.measurement_file import RawRun, save_raw
from iobench.results.files.result import Result
from iobench.results.summary import RunSummary, Summary
from iobench.runner.output import files as output
from iobench.runner.output.reopening import analyse
from iobench.runner.output.result_folder import UNFINISHED, ResultFolder
from iobench.runner.pattern_run import PatternRun
from iobench.runner.progress import Progress
from iobench.runner.series.concurrent import Ensemble
from iobench.runner.storage.marked_folder import MarkedFolder
from iobench.runner.storage.open_targets import OpenTargets

T = TypeVar("T")
# A launcher may deliver one Ctrl-C twice.
_SAME_SIGNAL = 1.0


class Session:
    """Only task 0 has results: on the others, `run` and `finish` give None."""

    def __init__(self, hosts: Hosts, progress: Progress, keep: bool) -> None:
        self.hosts = hosts
        self.progress = progress if hosts.is_root else Progress()
        self.open_targets = OpenTargets(hosts)
        self._pool = Pool(hosts, "iobench.runner.worker")
        self._keep = keep
        self._kept: list[str] = []
        self._uploads_possible = False
        self.folder: ResultFolder | None = None
        # The folders of a contract's or a sweep's runs.
        self._inner_folders: list[ResultFolder] = []
        self._open_log = contextlib.ExitStack()
        self._dataset: list[dict[str, Any]] = []
        self._cleaning: asyncio.Future[list[str]] | None = None
        self._first_signal: float | None = None
        self._interruption: Interrupted | None = None
        self.provenance = output.provenance()

    def on_signal(self, number: signal.Signals) -> None:
        self._interruption = Interrupted(f"interrupted by {number.name}", 128 + number)
        self.hosts.stop(self._interruption)
        self._first_signal = self._first_signal or time.monotonic()
        if self._cleaning and number == signal.SIGINT and time.monotonic() - self._first_signal > _SAME_SIGNAL:
            self._cleaning.cancel()

    @property
    def left_behind(self) -> list[str]:
        return self.open_targets.leftovers.sentences

    @property
    def _folders(self) -> list[ResultFolder]:
        return [self.folder, *self._inner_folders] if self.folder else []

    @property
    def not_saved(self) -> IobenchError | None:
        """Why a file of the result is missing, if one is."""
        return next(filter(None, (folder.failure for folder in self._folders)), None)

    async def open_folder(self, kind: type[Summary], name: str, out: str | None) -> None:
        """Make the command's result folder. Until the end it holds a summary that says it did not finish."""

        await self.hosts.call_on_root(lambda: self.use(ResultFolder.for_command(out, self._unfinished(kind, name))))

    def use(self, folder: ResultFolder) -> None:
        """On task 0, take this as the command's result folder."""
        self.folder = folder
        self.open_targets.leftovers.on_change = folder.note_left_behind
        if self.left_behind:
            folder.note_left_behind(self.left_behind)
        self._open_log.enter_context(logging_to_folder(folder.path))
        log.info("%s, with %s", self.provenance["command"], self.provenance["versions"])

    async def recover(self) -> None:
        """After a run that failed, get ready for another. A signal or a lost host still stops the command."""
        hosts = self.hosts
        is_final = bool(self._interruption or hosts.lost or isinstance(hosts.reason, Interrupted))
        if any((await hosts.gather(is_final)).values()):
            return
        await self.drop_datasets()
        await self.open_targets.disconnect()
        await hosts.go_on()
        if self._interruption:
            hosts.stop(self._interruption)

    def _unfinished(self, kind: type[Summary], name: str) -> Summary:
        return kind.model_validate({"name": name, "status": "failed", "error": UNFINISHED} | self.provenance)

    def _folder_of_run(self, name: str, inner: str | None) -> ResultFolder | None:
        if self.folder is None or inner is None:
            return self.folder
        folder = ResultFolder(self.folder.path / inner)
        # Each save into it fails in turn, and says why.
        with contextlib.suppress(OSError):
            folder.path.mkdir()
        folder.begin(self._unfinished(RunSummary, name))
        self._inner_folders.append(folder)
        return folder

    async def run(self, pattern: Pattern, notes: list[str], inner: str | None = None) -> RunSummary | None:
        """Run a pattern and save its result, whole or partial. None on other tasks, and after bad input.

        One of several runs has an `inner` folder, and its dataset stays for as long as the next ones use the same.
        """
        workloads = [member.pattern for member in pattern.members()] or [pattern]
        identity = [data.identity for one in workloads if (data := one.generated_data())]
        if identity != self._dataset:
            await self.drop_datasets()
            self._dataset = identity
        folder = self._folder_of_run(pattern.name, inner)
        parts = (pattern, self.hosts, self.open_targets, self._pool, self.progress)
        trial = Ensemble(*parts, self._start_afresh) if pattern.members() else PatternRun(*parts)
        raw = await self._measure(trial, folder, notes)
        await self._pool.close()
        self._uploads_possible |= trial.uploads_possible
        summary = None
        if folder and raw:
            summary = analyse(raw, trial.pattern, folder.path)
            if summary.analysis == "none":
                self.hosts.stop(RunError(summary.error))
            # Saved before the clean-up, which a batch system's time limit may cut short.
            saved = folder.save(summary, with_report=False)
            self.progress.tell(lambda watcher: watcher.conclude(saved))
        elif folder and inner:
            folder.discard()
        await (self._release_own() if inner else self.drop_datasets())
        if folder and raw and summary and summary.analysis != "none":
            self._save_members(folder, raw, trial.pattern)
        if folder and summary and inner:
            folder.save(summary, with_report=True)
        return summary

    def _save_members(self, folder: ResultFolder, raw: RawRun, pattern: Pattern) -> None:
        for scope, summary in summarize_members(raw, pattern).items():
            self._inner_folders.append(ResultFolder(folder.path / scope))
            self._inner_folders[-1].save(summary, with_report=True)

    async def _start_afresh(self, uploads_possible: bool) -> None:
        self._uploads_possible |= uploads_possible
        await self.drop_datasets()

    async def _release_own(self) -> None:
        """Remove all but finished datasets, which later trials of the same command may use."""
        await self._release([made for made in self.open_targets.made if not made.marker.get("ready")])

    async def _measure(
        self, trial: PatternRun | Ensemble, folder: ResultFolder | None, notes: list[str]
    ) -> RawRun | None:
        """Measure, save that, and then probe. What stops a probe takes nothing from a run that had finished."""
        hosts, raw = self.hosts, None
        is_measured = await self._stopping_on_error(trial.measure())
        if folder and not isinstance(hosts.reason, InputError):
            raw = trial.raw_run(notes, self.provenance)
            raw.summary.end_with(None if trial.has_finished else hosts.reason)
            folder.save_measurement(partial(save_raw, folder.path, raw))
        if is_measured:
            await self._stopping_on_error(trial.probe(raw))
        if folder and raw and raw.summary.is_complete and isinstance(hosts.reason, CorruptionError):
            # Whenever it shows, no figure of this storage can be trusted.
            raw.summary.end_with(hosts.reason)
            folder.save_measurement(partial(save_raw, folder.path, raw))
        return raw

    async def _stopping_on_error(self, work: Awaitable[None]) -> bool:
        """Whether the work ran to its end."""
        try:
            await work
        except Exception as error:
            self.hosts.stop(explain(error))
            return False
        return True

    async def drop_datasets(self) -> None:
        """Remove the datasets made so far, unless they are to be kept."""
        await self._release(list(self.open_targets.made))

    async def finish(self, summary: Summary | None) -> Result | None:
        """Clean up, then save the command's summary with what is kept and left, and its report."""
        await self.drop_datasets()
        if self.folder is None:
            return None
        if summary is None:
            self.folder.discard()
            raise self.hosts.reason or RunError("the run gave no result")
        summary.kept = self._kept
        inner_failures = filter(None, (folder.failure for folder in self._inner_folders))
        summary.problems += [f"iobench {failure}." for failure in inner_failures]
        log.info("The %s ends as %s", summary.kind, summary.status)
        return self.folder.save(summary, with_report=True)

    async def _release(self, markeds: list[MarkedFolder]) -> None:
        # No task may delete a folder while another's workers still write in it.
        await self.hosts.gather(None)
        kept: list[str] = []
        if markeds:
            with self.progress.stage("Cleaning up"):
                self._cleaning = asyncio.ensure_future(
                    self.open_targets.release(markeds, self._keep, self._uploads_possible)
                )
                await asyncio.wait([self._cleaning])
            if self._cleaning.cancelled():
                self.open_targets.abandon()
            else:
                kept = self._cleaning.result()
        for theirs in (await self.hosts.gather(kept)).values():
            self._kept += theirs
        await self.open_targets.leftovers.compare_notes()

    async def close(self) -> None:
        await self._pool.close()
        await self.open_targets.release(list(self.open_targets.made), self._keep, uploads_possible=True)
        await self.open_targets.close()
        for folder in self._folders:
            folder.close(self.hosts.reason)
        self._open_log.close()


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
        process_group = hosts or Hosts(alone=True)
        session, loop = Session(process_group, progress or Progress(), keep), asyncio.get_running_loop()
        with contextlib.ExitStack() as handlers:
            for number in _stopping_signals():
                handlers.callback(signal.signal, number, signal.getsignal(number))
                loop.add_signal_handler(number, session.on_signal, number)
                handlers.callback(loop.remove_signal_handler, number)
            try:
                await process_group.start()
                return await work(session)
            finally:
                await session.close()

    raise_soft_limit()
    return uvloop.run(main())
