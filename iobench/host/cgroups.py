"""The limits that control groups, of version 1 or 2, put on this process."""

import contextlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

_PROCESS = Path("/proc/self")
# Version 1 writes "no limit" as a number near 2**63.
_NO_LIMIT = 2**62


class CgroupLimits(NamedTuple):
    """None where there is none."""

    cores: float | None
    memory: int | None


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def _groups(controller: str, process: Path) -> Iterator[Path]:
    """The folders of this process's group and of each above it, in both versions."""
    # Version 2 names no controller.
    lines = (line.split(":", 2) for line in _text(process / "cgroup").splitlines())
    paths = {name: PurePosixPath(path) for _, names, path in lines for name in names.split(",")}
    for line in _text(process / "mountinfo").splitlines():
        before, _, after = line.partition(" - ")
        root, point = before.split(" ")[3:5]
        kind, options = after.split(" ")[0], after.split(" ")[-1].split(",")
        is_version_1 = kind == "cgroup" and controller in options
        if not (is_version_1 or kind == "cgroup2"):
            continue
        path = paths.get(controller if is_version_1 else "")
        # In a container, the mount's root is the container's own group.
        if path and path.is_relative_to(root):
            inside = path.relative_to(root)
            yield from (Path(point, level) for level in (inside, *inside.parents))


def _quotas(process: Path) -> Iterator[float]:
    for group in _groups("cpu", process):
        words = _text(group / "cpu.max").split() or [
            _text(group / f"cpu.cfs_{part}_us") for part in ("quota", "period")
        ]
        with contextlib.suppress(ValueError):
            quota, period = map(int, words)
            if quota > 0:
                yield quota / period


def _memory_limits(process: Path) -> Iterator[int]:
    for group in _groups("memory", process):
        limit = _text(group / "memory.max") or _text(group / "memory.limit_in_bytes")
        if limit.isdecimal() and int(limit) < _NO_LIMIT:
            yield int(limit)


def limits(process: Path = _PROCESS) -> CgroupLimits:
    return CgroupLimits(min(_quotas(process), default=None), min(_memory_limits(process), default=None))
