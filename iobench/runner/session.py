"""What one command's runs share: the hosts and their workers, open targets, datasets and the result folder."""

import asyncio
import contextlib
import signal
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from iobench.base.errors import InputError, Interrupted, IobenchError, RunError
from iobench.base.faults import explain
from iobench.base.log import log, logging_to_folder
from iobench.base.users_code import UsersCode
from iobench.cluster.hosts import Hosts
from iobench.cluster.pool import Pool
from iobench.patterns.abilities import functions_of
from iobench.patterns.pattern import BasePattern
from iobench.results.files.result import Result
from iobench.results.summary import Summary
from iobench.runner.output.provenance import Provenance
from iobench.runner.output.result_folder import ResultFolder
from iobench.runner.progress import Progress
from iobench.runner.storage.marked_folder import MarkedFolder
from iobench.runner.storage.open_targets import OpenTargets

# A launcher may deliver one Ctrl-C twice.
_SAME_SIGNAL = 1.0


class Session:
    """Only task 0 has folders and results. Once it is closed, nothing is left on the storage."""

    def __init__(self, hosts: Hosts, progress: Progress, keep: bool, provenance: Provenance) -> None:
        self.hosts, self.provenance = hosts, provenance
        self.users_code: UsersCode | None = None
        self.progress = progress if hosts.is_root else Progress()
        self.open_targets = OpenTargets(hosts)
        self.pool = Pool(hosts, "iobench.runner.worker")
        # False for as long as it is certain that no upload was begun and not finished.
        self.uploads_possible = False
        self.folder: ResultFolder | None = None
        self.result: Result | None = None
        # What must outlast the clean-up, such as the log.
        self.until_closed = contextlib.ExitStack()
        self._keep = keep
        self._kept: list[str] = []
        self._inner_folders: dict[Path, ResultFolder] = {}
        self._datasets: list[dict[str, Any]] = []
        self._cleaning: asyncio.Future[list[str]] | None = None
        self._first_signal: float | None = None
        self._interruption: Interrupted | None = None

    def on_signal(self, number: signal.Signals) -> None:
        self._interruption = Interrupted.by(number)
        self.hosts.stop(self._interruption)
        self._first_signal = self._first_signal or time.monotonic()
        if self._cleaning and number == signal.SIGINT and time.monotonic() - self._first_signal > _SAME_SIGNAL:
            self._cleaning.cancel()

    @contextlib.contextmanager
    def stopping_on_error(self) -> Iterator[None]:
        """An error stops all tasks, and what follows can still save and clean up."""
        try:
            yield
        except Exception as error:
            self.hosts.stop(explain(error))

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

    @property
    def left_behind(self) -> list[str]:
        return self.open_targets.leftovers.sentences

    @property
    def _folders(self) -> list[ResultFolder]:
        return [self.folder, *self._inner_folders.values()] if self.folder else []

    @property
    def not_saved(self) -> IobenchError | None:
        """Why a file of the result is missing, if one is."""
        return next(filter(None, (folder.failure for folder in self._folders)), None)

    async def take_code(self, file: Path | str | None, python: Path | str | None) -> None:
        """Every task looks at its own host's."""
        self.users_code = UsersCode.given(file, python)

    async def check_code(self, patterns: Iterable[BasePattern]) -> None:
        """Before anything is written. A file from someone else thus never runs code by itself."""
        named = {key: name for pattern in patterns for key, name in functions_of(pattern).items()}
        hashes = await self.hosts.exchange(self.users_code and self.users_code.sha256)
        if named and not self.users_code:
            key, name = next(iter(named.items()))
            raise InputError(f"{key} names the function '{name}'. If you trust it, give its file with --code FILE")
        if self.users_code and not named:
            raise InputError("--code: the pattern names no function. Add one, as with --set code.loader=make_loader")
        if len(set(hashes.values())) > 1:
            raise InputError("--code: the hosts have different files at that path. Copy one to all")

    async def open_folder(self, unfinished: Summary, out: str | None) -> None:
        """Make the command's result folder. Until the end it holds a summary that says it did not finish."""
        await self.hosts.call_on_root(lambda: self.use(ResultFolder.for_command(out, unfinished)))

    def use(self, folder: ResultFolder) -> None:
        """On task 0, take this as the command's result folder."""
        self.folder = folder
        self.open_targets.leftovers.on_change = folder.note_left_behind
        if self.left_behind:
            folder.note_left_behind(self.left_behind)
        self.until_closed.enter_context(logging_to_folder(folder.path))
        log.info("%s, with %s", self.provenance["command"] or "A script", self.provenance["versions"])

    def inner_folder(self, outer: ResultFolder, name: str) -> ResultFolder:
        """That of one of a series' runs."""
        path = outer.path / name
        # Each save into it fails in turn, and says why.
        with contextlib.suppress(OSError):
            path.mkdir()
        return self._inner_folders.setdefault(path, ResultFolder(path))

    async def keep_only(self, datasets: list[dict[str, Any]]) -> None:
        """Before a run, with its datasets' identities. A dataset stays for as long as the next runs use the same."""
        if datasets != self._datasets:
            await self.drop_datasets()
            self._datasets = datasets

    async def drop_datasets(self) -> None:
        """Remove all that was made so far, apart from datasets that are to be kept."""
        await self._release(list(self.open_targets.made))

    async def drop_all_but_datasets(self) -> None:
        await self._release([made for made in self.open_targets.made if not made.marker.get("ready")])

    async def finish(self, summary: Summary | None) -> Result | None:
        """Clean up, then save the command's summary with what is kept and left, and its report."""
        await self.drop_datasets()
        if self.folder is None:
            return None
        if summary is None:
            self.folder.discard()
            raise self.hosts.reason or RunError("the run gave no result")
        summary.kept = self._kept
        inner_failures = filter(None, (folder.failure for folder in self._inner_folders.values()))
        summary.problems += [f"iobench {failure}." for failure in inner_failures]
        log.info("The %s ends as %s", summary.kind, summary.status)
        self.result = self.folder.save(summary, with_report=True)
        return self.result

    async def clean_up_after_task_0(self) -> None:
        """All that survive it call this. It made the folders on shared storage, and cannot remove them now."""
        await self.pool.close()
        if await self.hosts.regroup():
            with self.stopping_on_error():
                await self.open_targets.inherit()
        await self.drop_datasets()

    async def _release(self, folders: list[MarkedFolder]) -> None:
        # No task may delete a folder while another's workers still write in it.
        await self.hosts.gather(None)
        kept: list[str] = []
        if folders:
            with self.progress.stage("Cleaning up"):
                releasing = self.open_targets.release(folders, self._keep, self.uploads_possible)
                self._cleaning = asyncio.ensure_future(releasing)
                await asyncio.wait([self._cleaning])
            if self._cleaning.cancelled():
                self.open_targets.abandon()
            else:
                kept = self._cleaning.result()
        for theirs in (await self.hosts.gather(kept)).values():
            self._kept += theirs
        await self.open_targets.leftovers.compare_notes()

    async def close(self) -> None:
        with self.until_closed:
            await self.pool.close()
            await self.open_targets.release(list(self.open_targets.made), self._keep, uploads_possible=True)
            await self.open_targets.close()
            for folder in self._folders:
                folder.close(self.hosts.reason)
