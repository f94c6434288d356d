"""Samples a running job's Python stacks with py-spy, which only reads the job's memory and never stops it."""

import contextlib
import json
import math
import os
import re
import shutil
import signal
import subprocess
import sysconfig
import time
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from iobench.base.orphans import die_with_parent
from iobench.results.measured.measurement import Stretch, joined, length_of

# Samples a second, and in all for one process. That many leave an error of about one point.
_QUICKEST, _MOST_SAMPLES = 100, 10_000
# In seconds. py-spy has so long to write what it found.
_PATIENCE = 30
LOADER, REQUESTS, SAVE, TRAINING, MAIN = "loader", "requests", "save", "training", "main"
WORKER, FETCH = "worker", "fetch"
# What a frame shows, by its file and function.
_FRAMES = {
    WORKER: r"/torch/utils/data/_utils/worker\.py:",
    FETCH: r"/torch/utils/data/_utils/fetch\.py:",
    LOADER: r"/torch/utils/data/dataloader\.py:(.*\.)?__(next|iter)__$",
    SAVE: r"/(torch/serialization|torch/distributed/checkpoint/state_dict_saver|safetensors/\w+)\.py:(async_)?save"
    r"|/(botocore|boto3|s3transfer|s3fs|fsspec)/.*:.*(upload|put|pipe|write|flush)",
    REQUESTS: r"/(botocore|s3transfer|s3fs|fsspec|urllib3|urllib)/",
    TRAINING: r"/torch/(optim|autograd|nn/modules)/",
    MAIN: r":<module>$",
}
_PATTERNS = {kind: re.compile(pattern) for kind, pattern in _FRAMES.items()}
_SEEN = "seen"
_OF_A_RANK = (LOADER, TRAINING, SAVE, REQUESTS)
# PyTorch's threads for collectives have one of these in their names.
_OF_COLLECTIVES = ("gloo", "nccl")


@dataclass
class SampledThread:
    """When it was seen at all, and when in each kind of frame. Times are the wall clock's."""

    stretches: defaultdict[str, list[Stretch]] = field(default_factory=lambda: defaultdict(list))
    rate: int = _QUICKEST
    # True if its process has a process group, and so waits for the other ranks.
    has_collectives: bool = False

    @property
    def seen(self) -> list[Stretch]:
        return self.stretches[_SEEN]

    @property
    def is_a_worker(self) -> bool:
        return bool(self.stretches[WORKER])

    def seconds(self, kind: str) -> float:
        return length_of(joined(self.stretches[kind]))


def stepping_thread(events: Iterable[dict[str, Any]], began: float, rate: int) -> SampledThread | None:
    """From py-spy's events, which open and close frames."""
    threads: defaultdict[int, SampledThread] = defaultdict(lambda: SampledThread(rate=rate))
    stacks: defaultdict[int, list[tuple[float, list[str]]]] = defaultdict(list)
    kinds_of: dict[str, list[str]] = {}
    for event in events:
        stack, moment = stacks[event["tid"]], began + event["ts"] / 1e6
        if event["ph"] == "B":
            frame = f"{event['args']['filename']}:{event['name']}"
            if frame not in kinds_of:
                kinds_of[frame] = [kind for kind, pattern in _PATTERNS.items() if pattern.search(frame)]
            stack.append((moment, kinds_of[frame] + [_SEEN] * (not stack)))
        elif stack:
            since, kinds = stack.pop()
            for kind in kinds:
                threads[event["tid"]].stretches[kind].append((since, moment))
    return max(threads.values(), key=lambda one: (bool(one.seconds(TRAINING)), one.seconds(MAIN)), default=None)


def _has_collectives(pid: int) -> bool:
    with contextlib.suppress(OSError):
        names = [file.read_text(errors="replace").lower() for file in Path(f"/proc/{pid}/task").glob("*/comm")]
        return any(word in name for name in names for word in _OF_COLLECTIVES)
    return False


def _program() -> str | None:
    return shutil.which("py-spy", path=os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")]))


class StackSampler:
    """One py-spy for each process, so that none is spent on those that take no steps."""

    def __init__(self, pids: list[int], seconds: float, folder: Path) -> None:
        # Why nothing could be sampled, if so.
        self.problem: str | None = None
        self._rate = max(1, min(_QUICKEST, int(_MOST_SAMPLES / seconds)))
        self._folder = folder
        self._running: dict[int, subprocess.Popen[str]] = {}
        self._began: dict[int, float] = {}
        self._with_collectives = set(filter(_has_collectives, pids))
        if not (program := _program()):
            self.problem = "py-spy is not installed. Install it with `pip install py-spy`"
            return
        for pid in pids:
            command = [program, "record", "--pid", str(pid), "--nonblocking", "--idle", "--nolineno"]
            command += ["--full-filenames", "--format", "chrometrace", "--output", str(folder / str(pid))]
            command += ["--rate", str(self._rate), "--duration", str(math.ceil(seconds) + _PATIENCE)]
            self._running[pid] = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
                errors="replace",
                start_new_session=True,
                preexec_fn=die_with_parent,
            )
        with ThreadPoolExecutor(max(1, len(pids))) as pool:
            list(pool.map(self._await_start, self._running))
        if not self._began:
            self.problem = "py-spy could not read it, as it is no Python program or ptrace is not allowed"

    def _await_start(self, pid: int) -> None:
        """py-spy's clock starts as it prints its first line."""
        output = self._running[pid].stdout
        if output and output.readline():
            self._began[pid] = time.time()

    def finish(self) -> dict[int, SampledThread]:
        """By process, its stepping thread. A launcher has none, and is left out where another process does."""
        for process in self._running.values():
            process.send_signal(signal.SIGINT)
        found = {}
        for pid, process in self._running.items():
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=_PATIENCE)
            with process:
                process.kill()
            with contextlib.suppress(OSError, ValueError, KeyError):
                events = json.loads((self._folder / str(pid)).read_bytes())
                if thread := stepping_thread(events, self._began[pid], self._rate):
                    found[pid], thread.has_collectives = thread, pid in self._with_collectives
        workers = {pid: one for pid, one in found.items() if one.is_a_worker}
        others = {pid: one for pid, one in found.items() if pid not in workers}
        ranks = {pid: one for pid, one in others.items() if one.has_collectives or any(map(one.seconds, _OF_A_RANK))}
        return workers | (ranks or dict(list(others.items())[-1:]))
