"""A profile's result folder, which the copies on a job's hosts may share.

Each copy records into a folder of its own under `hosts`. The first to come waits for the others, and writes the result.
"""

import contextlib
import re
import socket
import time
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from iobench.base.errors import InputError
from iobench.base.liveness import is_alive
from iobench.results.files.host_profile_files import HOST_FILE, HOSTS_FOLDER, finished_parts, load_part
from iobench.results.files.result import SUMMARY_FILE, load_result
from iobench.results.summary import ProfileSummary, Summary
from iobench.runner.output.files import slug
from iobench.runner.output.result_folder import ResultFolder

# In seconds. Copies that start together have all made their folders by then.
_TO_ARRIVE = 5.0
# In seconds: for the other hosts to end and analyse. After a failure, a launcher waits for this copy to stop the rest.
_TO_FINISH, _AFTER_A_FAILURE = 120.0, 10.0
_BETWEEN_LOOKS, _TWO_BEATS = 0.1, 11.0
# A folder, since making one is atomic on every shared file system.
_LOCK = "writing"
# The options with which torchrun, Accelerate, DeepSpeed and Lightning are given several nodes.
_SEVERAL_NODES = re.compile(r"nnodes|num[-_](nodes|machines)|(node|machine)[-_]rank")


def _summary_in(folder: Path) -> Summary | None:
    """The first copy claims the folder with an empty file, and fills it a moment later."""
    file, deadline = folder / SUMMARY_FILE, time.monotonic() + _TO_ARRIVE
    with contextlib.suppress(OSError, InputError):
        while not file.stat().st_size and time.monotonic() < deadline:
            time.sleep(_BETWEEN_LOOKS)
        return load_result(folder).record
    return None


def _is_being_recorded(folder: Path, summary: Summary) -> bool:
    """This host's clock may be far ahead of the first one's, so a heartbeat that seems old is watched for a change."""
    if summary.is_running or summary.heartbeat is None or is_alive(summary.heartbeat.model_dump()) is False:
        return summary.is_running
    time.sleep(_TWO_BEATS)
    later = _summary_in(folder)
    return later is not None and later.heartbeat not in (None, summary.heartbeat)


def _is_of_this_job(folder: Path, tasks: int, job: Sequence[str]) -> bool:
    summary = _summary_in(folder)
    if not isinstance(summary, ProfileSummary):
        return False
    if tasks > 1:
        # A very short task may have ended before this one began.
        parts = finished_parts(folder)
        lacks_tasks = bool(parts) and len(parts) < tasks == load_part(parts[0]).facts.tasks
        return lacks_tasks or _is_being_recorded(folder, summary)
    is_of_another_host = summary.heartbeat is not None and summary.heartbeat.host != socket.gethostname()
    may_be_one_job = is_of_another_host or bool(_SEVERAL_NODES.search(" ".join(job)))
    return may_be_one_job and _is_being_recorded(folder, summary)


class ProfileFolder:
    def __init__(self, out: str | None, unfinished: ProfileSummary, task: int, tasks: int, job: Sequence[str]) -> None:
        self._tasks, self._arrived = tasks, time.monotonic()
        try:
            self.result, self.is_first = ResultFolder.for_command(out, unfinished), True
        except InputError:
            if out is None or not _is_of_this_job(Path(out).expanduser(), tasks, job):
                raise
            self.result, self.is_first = ResultFolder(Path(out).expanduser()), False
        try:
            self.part = self._claim(task)
        except OSError as error:
            if self.is_first:
                self.result.discard()
            cause = "it has this task's profile already" if isinstance(error, FileExistsError) else error.strerror
            raise InputError(f"cannot write results to {self.result.path}: {cause}. Give a new --out") from None

    def _claim(self, task: int) -> Path:
        hosts = self.result.path / HOSTS_FOLDER
        if self._tasks > 1:
            # A second run of the same task must find its folder taken.
            (hosts / f"task-{task}").mkdir(parents=True)
            return hosts / f"task-{task}"
        name, copies = slug(socket.gethostname()), count(2)
        part = hosts / name
        while True:
            with contextlib.suppress(FileExistsError):
                part.mkdir(parents=True)
                return part
            part = hosts / f"{name}-{next(copies)}"

    def is_to_write_the_result(self, has_failed: bool) -> bool:
        """Once this copy's part is saved. One that ends after the first has given up on it writes the result anew."""
        if not self.is_first:
            summary = _summary_in(self.result.path)
            return summary is None or not _is_being_recorded(self.result.path, summary)
        deadline = time.monotonic() + (_AFTER_A_FAILURE if has_failed else _TO_FINISH)
        while time.monotonic() < deadline and self._awaits_others():
            time.sleep(_BETWEEN_LOOKS)
        return True

    def parts_to_merge(self) -> Iterator[list[Path]]:
        """The finished ones, and again if more have finished since. One copy writes at a time."""
        lock, deadline = self.result.path / _LOCK, time.monotonic() + _TO_FINISH
        while time.monotonic() < deadline:
            with contextlib.suppress(FileExistsError):
                lock.mkdir()
                break
            time.sleep(_BETWEEN_LOOKS)
        try:
            merged: list[Path] = []
            while (parts := finished_parts(self.result.path)) != merged:
                yield (merged := parts)
        finally:
            with contextlib.suppress(OSError):
                lock.rmdir()

    def _awaits_others(self) -> bool:
        parts = list(self.part.parent.iterdir())
        may_arrive = len(parts) < self._tasks and time.monotonic() < self._arrived + _TO_ARRIVE
        return may_arrive or not all((part / HOST_FILE).exists() for part in parts if part != self.part)
