"""`--pid`: watches a job that is already running, and leaves. Nothing is attached to it, and no signal is sent."""

import contextlib
import os
import signal
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from iobench.base.errors import InputError
from iobench.base.processes import GONE
from iobench.profiler.host.recording import Recording
from iobench.profiler.network.peers import Hints
from iobench.profiler.tracing.launch import Ending
from iobench.profiler.watching.stacks import SampledThread, StackSampler

# A host has no more GPUs than this, with room for a launcher.
_MOST_SAMPLED = 20
# PyTorch gives a DataLoader's workers this name.
_WORKER = "pt_data_worker"
_RANKS = ("RANK", "LOCAL_RANK")
# In seconds: how soon it notices that the job has ended.
_BETWEEN_CHECKS = 0.2


class Attached(NamedTuple):
    ending: Ending
    sampled: dict[int, SampledThread]
    # Why nothing was sampled.
    missing: str | None


def running_process(pid: int) -> psutil.Process:
    try:
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            os.listdir(f"/proc/{pid}/fd")
            return process
    except (psutil.AccessDenied, PermissionError):
        raise InputError(f"--pid {pid} is another user's process. Run iobench as that user, or as root") from None
    except (psutil.Error, OSError, OverflowError):
        pass
    raise InputError(f"--pid {pid}: no such process runs on this host. Find the job's with `pgrep -af python`")


def hints_of(process: psutil.Process) -> Hints:
    with contextlib.suppress(*GONE):
        return Hints.of(process.cmdline(), process.environ())
    return Hints()


def _rank(process: psutil.Process) -> tuple[str | None, ...]:
    variables = process.environ()
    return tuple(map(variables.get, _RANKS))


def _candidates(root: psutil.Process) -> tuple[list[int], list[int]]:
    """The processes that may take steps, and one DataLoader worker of each. A rank's other children are helpers."""
    found, workers = [root.pid], dict[int, int]()
    with contextlib.suppress(*GONE):
        for child in root.children(recursive=True):
            with contextlib.suppress(*GONE):
                parent = psutil.Process(child.ppid())
                is_a_helper = any(_rank(child)) and _rank(child) == _rank(parent) and "python" in parent.exe()
                if child.name() == _WORKER:
                    workers.setdefault(parent.pid, child.pid)
                elif child.pid != os.getpid() and not is_a_helper:
                    found.append(child.pid)
    found = found[:_MOST_SAMPLED]
    return found, [workers[pid] for pid in found if pid in workers]


@contextlib.contextmanager
def _until_signalled(ending: Ending) -> Iterator[threading.Event]:
    is_over = threading.Event()

    def stop(number: int, _: object) -> None:
        ending.signal = number
        is_over.set()

    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield is_over
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _is_running(process: psutil.Process) -> bool:
    with contextlib.suppress(*GONE):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def watch_running(process: psutil.Process, seconds: float, recording: Recording) -> Attached:
    """It ends early with the job, or on a signal."""
    ending, (candidates, workers) = Ending(), _candidates(process)
    with tempfile.TemporaryDirectory() as folder, _until_signalled(ending) as is_over:
        sampler = StackSampler(candidates + workers * (len(workers) > 1), seconds, Path(folder))
        try:
            recording.sampler.start()
            recording.begin(time.time())
            with recording.watching(process.pid, candidates.__contains__):
                deadline = time.monotonic() + seconds
                while _is_running(process) and (left := deadline - time.monotonic()) > 0:
                    if is_over.wait(min(left, _BETWEEN_CHECKS)):
                        break
            recording.sampler.finish()
        finally:
            sampled = sampler.finish()
    return Attached(ending, sampled, sampler.problem)
