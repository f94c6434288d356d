"""The cores and the memory that this process may use."""

import math
import os
import platform
from typing import Any

import psutil

from iobench.host import cgroups


def core_limit() -> float:
    return max(1.0, min(os.cpu_count() or 1, cgroups.limits().cores or math.inf))


def available_memory() -> int:
    available = int(psutil.virtual_memory().available)
    return min(available, cgroups.limits().memory or available)


def describe_host() -> dict[str, Any]:
    return {
        "cores": len(os.sched_getaffinity(0)),
        "memory": psutil.virtual_memory().total,
        "kernel": platform.release(),
        "machine": platform.machine(),
    }
