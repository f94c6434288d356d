"""What the timeline shows that totals do not: a rate that falls."""

from typing import NamedTuple

import numpy as np

from iobench.analysis.run import Run
from iobench.results.measured.measurement import Flow, Role
from iobench.results.measured.timeline import Floats

# The time is cut into this many segments, of which the first quarter is compared with the last third.
_SEGMENTS = 12
_EARLY, _LATE = _SEGMENTS // 4, _SEGMENTS // 3
# With fewer, single requests make a segment's rate jump.
_FEWEST_REQUESTS = 4 * _SEGMENTS
# A few waves of requests rise and ebb by themselves.
_FEWEST_WAVES = 6


class Decay(NamedTuple):
    """Median rates over the first quarter and the last third of the time."""

    early: float
    late: float
    late_best: float

    @property
    def share(self) -> float:
        return max(0.0, 1 - self.late / self.early) if self.early else 0.0


def measured_seconds(run: Run, flows: list[Flow]) -> Floats:
    """Seconds of each bin in which these flows were meant to be moving bytes."""
    idle = run.measurement.timeline.total("evicting")
    if run.workload.loader:
        idle = idle + run.coverage(run.spans(Role.BLOCKED))
    seconds: Floats = np.maximum(0.0, run.coverage(run.active_spans(flows)) - idle)
    return seconds


def decay(run: Run, flows: list[Flow]) -> Decay | None:
    seconds, moved, tally = measured_seconds(run, flows), run.series(flows), run.total(flows)
    if tally.requests < _FEWEST_REQUESTS or not moved.any():
        return None
    # After the last byte the GPUs use up what was prefetched, which is no fall in the storage's rate.
    seconds[np.flatnonzero(moved)[-1] + 1 :] = 0
    clock, volume = np.append(0, np.cumsum(seconds)), np.append(0, np.cumsum(moved))
    length = clock[-1]
    if length < max(_SEGMENTS * run.measurement.timeline.width, _FEWEST_WAVES * tally.mean_latency):
        return None
    volume_at_cuts = np.interp(np.linspace(0, length, _SEGMENTS + 1), clock, volume)
    rates = np.diff(volume_at_cuts) * _SEGMENTS / length
    early, late = float(np.median(rates[:_EARLY])), float(np.median(rates[-_LATE:]))
    demand = run.planned.get("read.demand_per_gpu")
    if demand and flows[0].operation == "read":
        # Filling the prefetch queue is faster than the demand, and its end is no fall either.
        early = min(early, demand * run.gpus)
    return Decay(early, late, float(rates[-_LATE:].max()))
