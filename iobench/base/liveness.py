"""Names this process in a file, so that a later reader can ask whether it still lives."""

import contextlib
import os
import secrets
import socket
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import psutil

# In /proc/PID/stat, counted from the field after the program's name.
_STATE_FIELD, _START_FIELD = 0, 19
_DEAD_STATES = "ZX"
_HIDDEN = "hidden"


def boot_id() -> str:
    """Equal for all processes under one running kernel. It is empty where a sandbox hides it."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return ""


@cache
def _machine() -> str:
    """Equal for two processes only if one can look the other up by its id."""
    with contextlib.suppress(OSError):
        if boot := boot_id():
            return f"{boot} {os.readlink('/proc/self/ns/pid')}"
    return secrets.token_hex(8)


def _start_ticks(pid: int) -> str | None:
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return _HIDDEN if psutil.pid_exists(pid) else None
    return None if fields[_STATE_FIELD] in _DEAD_STATES else fields[_START_FIELD]


def this_process() -> dict[str, Any]:
    pid = os.getpid()
    return {"host": socket.gethostname(), "machine": _machine(), "pid": pid, "started": _start_ticks(pid)}


def is_alive(process: Mapping[str, Any]) -> bool | None:
    """None for a process of another machine, which cannot be looked up from here."""
    if process.get("machine") != _machine():
        return None
    return _start_ticks(process["pid"]) in (process["started"], _HIDDEN)
