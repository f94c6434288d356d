"""A storage I/O profiler and checkpoint tier benchmark for GPU clusters.

The names exported here are the supported API. Every submodule is internal, and may change.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from iobench.api import plan, run
    from iobench.core.context import Gpu
    from iobench.core.errors import InputError, IobenchError, NotFoundError, StorageError, TransientError
    from iobench.core.pattern import Pattern
    from iobench.core.result import Result, load_result
    from iobench.core.section import Count, Size, Time
    from iobench.core.target import Listing, Read, Target

# Loaded on first use, so that the command line starts quickly and a training job imports nothing heavy.
_HOMES = {
    "api": ("plan", "run"),
    "core.context": ("Gpu",),
    "core.errors": ("InputError", "IobenchError", "NotFoundError", "StorageError", "TransientError"),
    "core.pattern": ("Pattern",),
    "core.result": ("Result", "load_result"),
    "core.section": ("Count", "Size", "Time"),
    "core.target": ("Listing", "Read", "Target"),
}
__all__ = [
    "Count",
    "Gpu",
    "InputError",
    "IobenchError",
    "Listing",
    "NotFoundError",
    "Pattern",
    "Read",
    "Result",
    "Size",
    "StorageError",
    "Target",
    "Time",
    "TransientError",
    "load_result",
    "plan",
    "run",
    "step",
]
_IS_PROFILED = "IOBENCH_PROFILE" in os.environ


def step() -> None:
    """Call once in each training step, so that `iobench profile` can report step times and stalls."""
    if _IS_PROFILED:
        from iobench.profiler.stepping import note_step

        note_step()


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"iobench.{home}"), name)
    raise AttributeError(f"module 'iobench' has no attribute '{name}'")
