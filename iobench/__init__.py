"""A storage I/O profiler and checkpoint tier benchmark for GPU clusters.

The names exported here are the supported API. Every submodule is internal, and may change.
"""

import os
import sys
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from iobench.analysis.diagnosis.case import Case
    from iobench.analysis.diagnosis.finding import Finding
    from iobench.analysis.run import Run
    from iobench.api.functions import compare, explain, goodput, needs, nightly, plan, rank, run, sweep, validate
    from iobench.api.result import Result, load_result
    from iobench.base.errors import InputError, IobenchError, NotFoundError, StorageError, TransientError
    from iobench.base.section import Count, Size, Time
    from iobench.engine.gpu import Gpu
    from iobench.engine.io.target import Listing, Read, Target
    from iobench.patterns.pattern import Pattern
    from iobench.results.document import Paragraph, ReportSection, Table
    from iobench.results.metric import Metric

# Loaded on first use, so that the command line starts quickly and a training job imports nothing heavy.
_HOMES = {
    "api.functions": ("compare", "explain", "goodput", "needs", "nightly", "plan", "rank", "run", "sweep", "validate"),
    "api.result": ("Result", "load_result"),
    "analysis.diagnosis.case": ("Case",),
    "analysis.diagnosis.finding": ("Finding",),
    "analysis.run": ("Run",),
    "base.errors": ("InputError", "IobenchError", "NotFoundError", "StorageError", "TransientError"),
    "base.section": ("Count", "Size", "Time"),
    "engine.gpu": ("Gpu",),
    "engine.io.target": ("Listing", "Read", "Target"),
    "patterns.pattern": ("Pattern",),
    "results.document": ("Paragraph", "ReportSection", "Table"),
    "results.metric": ("Metric",),
}
__all__ = [
    "Case",
    "Count",
    "Finding",
    "Gpu",
    "InputError",
    "IobenchError",
    "Listing",
    "Metric",
    "NotFoundError",
    "Paragraph",
    "Pattern",
    "Read",
    "ReportSection",
    "Result",
    "Run",
    "Size",
    "StorageError",
    "Table",
    "Target",
    "Time",
    "TransientError",
    "compare",
    "explain",
    "goodput",
    "load_result",
    "needs",
    "nightly",
    "plan",
    "rank",
    "run",
    "step",
    "sweep",
    "validate",
]
_IS_PROFILED = "IOBENCH_PROFILE" in os.environ


def step() -> None:
    """Marks the end of a training step, where `iobench profile` does not find the steps by itself."""
    if _IS_PROFILED:
        _hook().steps.end_step()


@cache
def _hook() -> Any:
    """An interpreter that ignores PYTHONPATH has not loaded it."""
    if not (hook := sys.modules.get("iobench_hook")):
        hook = import_module("iobench.profiler.hook.iobench_hook")
        hook.install()
    return hook


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"iobench.{home}"), name)
    raise AttributeError(f"module 'iobench' has no attribute '{name}'")
