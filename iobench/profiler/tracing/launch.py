"""Runs the job as this process's own child, under strace where that works, and passes signals on to it."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from iobench.base.errors import InputError
from iobench.profiler.tracing import starter
from iobench.profiler.tracing.intake import Intake
from iobench.profiler.tracing.tracer import strace_command

_HOOK_FOLDER = Path(__file__).parents[1] / "hook"
_PASSED_ON = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGXCPU")
# How long processes that outlive the command are still followed.
_LINGER = 2.0
# A batch system signals a job's processes one by one.
_SIGNAL_SPREAD = 0.05


class Job(NamedTuple):
    command: Sequence[str]
    # As MODULE:FUNCTION.
    step_function: str | None = None
    output_to_error: bool = False
    wants_trace: bool = True


@dataclass
class Ending:
    """How the job ended."""

    exit_code: int = 0
    # The signal that this process got while the job ran, if any.
    signal: int | None = None
    # The kernel's counts for the job and the children that it waited for, named as in /proc/PID/io.
    counters: dict[str, int] = field(default_factory=dict)
    outlived: bool = False
    problem: str | None = None


def check_command(command: Sequence[str]) -> None:
    if not shutil.which(command[0]):
        raise InputError(f"'{command[0]}' is not a program that can be run. Write `iobench profile -- python train.py`")


def standard_streams() -> list[str]:
    return [os.path.realpath(f"/proc/self/fd/{descriptor}") for descriptor in (1, 2)]


def _environment(job: Job, notes: str | None) -> dict[bytes, bytes]:
    own = {"IOBENCH_PROFILE": "1", "IOBENCH_PROFILE_STEP": job.step_function, "IOBENCH_PROFILE_NOTES": notes}
    variables = {name: value for name, value in starter.first_environment().items() if os.fsdecode(name) not in own}
    search_path = filter(None, (os.fsencode(_HOOK_FOLDER), variables.get(b"PYTHONPATH")))
    variables[b"PYTHONPATH"] = b":".join(search_path)
    return variables | {os.fsencode(name): os.fsencode(value) for name, value in own.items() if value}


def _own_counters() -> dict[str, int]:
    try:
        return {name: int(value) for name, value in re.findall(r"(\w+): (\d+)", Path("/proc/self/io").read_text())}
    except OSError:
        return {}


class _Witness:
    """An idle process beside the job. A signal that reached it has reached the job, and is not sent twice."""

    def __init__(self, numbers: Sequence[int]) -> None:
        self._numbers = numbers
        self._start()

    def _start(self) -> None:
        before = signal.pthread_sigmask(signal.SIG_BLOCK, self._numbers)
        try:
            idle = [sys.executable, "-I", "-S", "-c", "import os; os.read(0, 1)"]
            nowhere = subprocess.DEVNULL
            self._process = subprocess.Popen(idle, stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def got(self, number: int) -> bool:
        time.sleep(_SIGNAL_SPREAD)
        with contextlib.suppress(OSError):
            pending = re.search(r"ShdPnd:\s*(\w+)", Path(f"/proc/{self._process.pid}/status").read_text())
            if pending and int(pending[1], 16) >> (number - 1) & 1:
                self.stop()
                self._start()
                return True
        return False

    def stop(self) -> None:
        with self._process:
            self._process.kill()


@contextlib.contextmanager
def _passing_signals(ending: Ending, jobs: list[int]) -> Iterator[None]:
    """While `jobs` is empty, signals are dropped: the job has ended, and its profile is nearly saved."""
    numbers = [number for name in _PASSED_ON if signal.getsignal(number := signal.Signals[name]) != signal.SIG_IGN]
    witness = _Witness(numbers)

    def pass_on(number: int, _: object) -> None:
        if number in (signal.SIGINT, signal.SIGTERM):
            ending.signal = number
        if not witness.got(number):
            for job in jobs:
                os.kill(job, number)

    before = {number: signal.signal(number, pass_on) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        witness.stop()


def _start(job: Job, pipe: int, notes: str | None) -> int:
    """`notes` names the pipe, where the hook writes to it in place of strace."""
    standard_error = os.dup(2)
    for descriptor in (pipe, standard_error):
        os.set_inheritable(descriptor, True)
    words = [] if notes else strace_command(f"/proc/self/fd/{pipe}")
    words += [sys.executable, "-I", "-S", starter.__file__, str(standard_error), str(pipe), *job.command]
    actions: list[tuple[int | str, ...]] = [(os.POSIX_SPAWN_DUP2, 2, 1)] if job.output_to_error else []
    actions.append((os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0))
    try:
        return os.posix_spawn(words[0], words, _environment(job, notes), file_actions=actions)
    finally:
        os.set_inheritable(pipe, False)
        os.close(standard_error)


@contextlib.contextmanager
def _pipe(is_traced: bool) -> Iterator[tuple[int, int, str | None]]:
    """Its two ends, and its name if it has one."""
    if is_traced:
        yield *os.pipe(), None
        return
    with tempfile.TemporaryDirectory(prefix="iobench-") as folder:
        os.mkfifo(name := os.path.join(folder, "notes"), 0o600)
        reader = os.open(name, os.O_RDONLY | os.O_NONBLOCK)
        writer = os.open(name, os.O_WRONLY)
        os.set_blocking(reader, True)
        yield reader, writer, name


def run_job(
    job: Job,
    is_traced: bool,
    feed: Callable[[str], None],
    watching: Callable[[int], contextlib.AbstractContextManager[None]],
) -> Ending:
    """Run the job to its end. `feed` gets each of strace's lines, or of the hook's, in another thread."""
    ending, jobs = Ending(), list[int]()
    with _pipe(is_traced) as (reader, writer, notes), _passing_signals(ending, jobs):
        intake = Intake(reader, feed)
        with contextlib.ExitStack() as while_it_runs:
            while_it_runs.callback(os.close, writer)
            jobs.append(pid := _start(job, writer, notes))
            while_it_runs.enter_context(watching(pid))
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
            jobs.clear()
        ending.outlived = not intake.finish(_LINGER)
        # Collecting a child adds its counters to this process's own.
        before = _own_counters()
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        ending.counters = {name: value - before[name] for name, value in _own_counters().items()}
    ending.exit_code, ending.problem = code if code >= 0 else 128 - code, intake.problem
    return ending
