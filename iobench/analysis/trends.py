"""What the timeline shows that totals do not: a rate that falls, and stalls that come with saves."""

from typing import NamedTuple

import numpy as np

from iobench.analysis.run import Run
from iobench.core.measurement import Channel
from iobench.core.timeline import Floats

SEGMENTS = 12
_FEWEST_REQUESTS, _FEWEST_WAVES = 4 * SEGMENTS, 6


class Decay(NamedTuple):
    """Median rates over the first quarter and the last third of the time."""

    early: float
    late: float
    late_best: float

    @property
    def share(self) -> float:
        return max(0.0, 1 - self.late / self.early) if self.early else 0.0


def measured_seconds(run: Run, channels: list[Channel]) -> Floats:
    """Seconds of each bin in which these channels were meant to be moving bytes."""
    idle = run.measurement.timeline.total("evicting")
    if "step_time" in run.facts:
        idle = idle + run.coverage(run.spans("blocked"))
    seconds: Floats = np.maximum(0.0, run.coverage(run.active_spans(channels)) - idle)
    return seconds


def decay(run: Run, channels: list[Channel]) -> Decay | None:
    seconds, moved = measured_seconds(run, channels), run.series(channels)
    if (tally := run.total(channels)).requests < _FEWEST_REQUESTS or not moved.any():
        return None
    # After the last byte the GPUs use up what was prefetched, which is no fall in the storage's rate.
    seconds[np.flatnonzero(moved)[-1] + 1 :] = 0
    clock, volume = (np.concatenate([[0], np.cumsum(values)]) for values in (seconds, moved))
    # A few waves of requests rise and ebb by themselves.
    if clock[-1] < max(SEGMENTS * run.measurement.timeline.width, _FEWEST_WAVES * tally.seconds / tally.requests):
        return None
    rates = np.diff(np.interp(np.linspace(0, clock[-1], SEGMENTS + 1), clock, volume)) * SEGMENTS / clock[-1]
    early, late = float(np.median(rates[:3])), float(np.median(rates[-4:]))
    if demand := run.plan.metrics.get("read.demand_per_gpu") if channels[0].operation == "read" else None:
        # Filling the prefetch queue is faster than the demand, and its end is no fall either.
        early = min(early, demand * run.gpus)
    return Decay(early, late, float(rates[-4:].max()))


class Interference(NamedTuple):
    """The share of time that GPUs waited for data while a save or drain ran, and otherwise."""

    during: float
    otherwise: float
    seconds_lost: float


def interference(run: Run) -> Interference | None:
    writing = run.spans("save") + run.spans("drain")
    if not writing or "batches_ahead" not in run.facts or (first := run.measurement.steps.get(0)) is None:
        return None
    seconds, began = measured_seconds(run, run.headline_channels("read")), first.start + first.warm_up
    # The queue that a save emptied shows as stalls a little after it.
    linger = run.facts["step_time"] * run.facts["readers"] * (run.facts["prefetch"] + 1)
    inside = run.coverage(writing, linger) / run.measurement.timeline.width
    waiting = run.measurement.timeline.total("waiting")
    # Until the batches from before the first step are used up, even a starved loader shows no stall.
    settled = (began + run.facts["batches_ahead"] * run.facts["step_time"]) / run.measurement.timeline.width
    outside = (1 - inside) * (np.arange(len(inside)) >= settled)
    during, otherwise = float(seconds @ inside), float(seconds @ outside)
    if not during or otherwise < 0.05 * during:
        return None
    stalls = float(waiting @ inside) / during, float(waiting @ outside) / otherwise
    # A save cannot take more of the storage's time than it lasted.
    return Interference(*stalls, min(max(0.0, stalls[0] - stalls[1]) * during, float(run.coverage(writing).sum())))
