"""What /proc shows of another process."""

import contextlib
import os
from collections import defaultdict
from typing import NamedTuple

import psutil

# A process may end at any moment, and a sandbox's kernel may lack a counter.
GONE = (OSError, psutil.Error, IndexError, AttributeError, RuntimeError, ValueError)
# A thread that waits for FUSE sleeps there, while one that waits for any other file system cannot be interrupted.
_IN_FUSE, _UNINTERRUPTIBLE, _RUNNING = "request_wait_answer", "D", "R"
# Counted from the field after the program's name.
_STATE, _PARENT, _MAJOR_FAULTS, _SYSTEM_TIME = 0, 1, 9, 12


def text_of(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        return file.read(4096).decode(errors="replace")


def _status(folder: str) -> list[str]:
    return text_of(f"{folder}/stat").rpartition(")")[2].split()


def children_by_parent() -> dict[int, list[int]]:
    found = defaultdict(list)
    for pid in psutil.pids():
        with contextlib.suppress(*GONE):
            found[int(_status(f"/proc/{pid}")[_PARENT])].append(pid)
    return found


def major_faults(folder: str) -> int:
    """Those that had to fetch a page. `folder` is a process's or a thread's."""
    return int(_status(folder)[_MAJOR_FAULTS])


class ThreadTimes(NamedTuple):
    """Its seconds on a core, in the queue for one, and of the first in the kernel, with its faults."""

    running: float
    queued: float
    in_kernel: float
    major_faults: int

    @classmethod
    def of(cls, folder: str) -> "ThreadTimes":
        (running, queued, _), status = text_of(f"{folder}/schedstat").split(), _status(folder)
        in_kernel = int(status[_SYSTEM_TIME]) / os.sysconf("SC_CLK_TCK")
        return cls(int(running) / 1e9, int(queued) / 1e9, in_kernel, int(status[_MAJOR_FAULTS]))


def waits_for_a_file(folder: str) -> bool | None:
    """None for a thread that waits for nothing."""
    state = _status(folder)[_STATE]
    if state in (_RUNNING, _UNINTERRUPTIBLE):
        return None if state == _RUNNING else True
    return text_of(f"{folder}/wchan") == _IN_FUSE


def descriptors(pid: int) -> dict[int, str]:
    """What each leads to."""
    found = {}
    for number in os.listdir(f"/proc/{pid}/fd"):
        with contextlib.suppress(OSError):
            found[int(number)] = os.readlink(f"/proc/{pid}/fd/{number}")
    return found


def socket_inodes(pid: int) -> list[int]:
    links = (link.partition(":[") for link in descriptors(pid).values())
    return [int(inode[:-1]) for kind, _, inode in links if kind == "socket"]
