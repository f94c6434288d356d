"""How much more a loader's GPUs wait for data around saves than otherwise."""

from typing import NamedTuple

import numpy as np

from iobench.analysis.metrics.trends import measured_seconds
from iobench.analysis.run import Run
from iobench.results.measured.measurement import Role

# The time away from saves, as a share of that around them, below which there is nothing to compare with.
_LEAST_TIME_AWAY = 0.05


class Interference(NamedTuple):
    """The share of time that GPUs waited for data while a save or drain ran, and otherwise."""

    during: float
    otherwise: float
    seconds_lost: float


def interference(run: Run) -> Interference | None:
    writing, loader, first = run.spans(Role.SAVE, Role.DRAIN), run.workload.loader, run.measurement.steps.get(0)
    if not writing or loader is None or first is None:
        return None
    timeline = run.measurement.timeline
    # The queue that a save emptied shows as stalls a little after it.
    linger = loader.step_time * loader.readers * (loader.prefetch + 1)
    around = run.coverage(writing, linger) / timeline.width
    # Until the batches from before the first step are used up, even a starved loader shows no stall.
    settled = first.start + first.warm_up + loader.batches_ahead * loader.step_time
    away = np.where(np.arange(len(around)) >= settled / timeline.width, 1 - around, 0.0)
    seconds, waiting = measured_seconds(run, run.headline_flows("read")), timeline.total("waiting")
    seconds_around, seconds_away = float(seconds @ around), float(seconds @ away)
    if not seconds_around or seconds_away < _LEAST_TIME_AWAY * seconds_around:
        return None
    during, otherwise = float(waiting @ around) / seconds_around, float(waiting @ away) / seconds_away
    extra_seconds = max(0.0, during - otherwise) * seconds_around
    # A save cannot take more of the storage's time than it lasted.
    return Interference(during, otherwise, min(extra_seconds, float(run.coverage(writing).sum())))
