"""Runs a loader on the virtual clock, to find its rate. One that reads in bursts needs more than its mean."""

import asyncio
import math

import numpy as np

from iobench.analysis.job.needs import Unreachable
from iobench.base.units import format_share
from iobench.engine.collectives import Collectives
from iobench.engine.gpu import Gpu, WorkerState
from iobench.engine.io.connection import Connection
from iobench.engine.io.reader import OpenTarget
from iobench.engine.layout import Layout, Task
from iobench.engine.recorder import Recorder
from iobench.engine.runtime import Runtime, together
from iobench.engine.simulation.virtual_clock import VirtualLoop
from iobench.patterns.pattern import Pattern
from iobench.targets.fair_link import FairLink

# A rehearsal cannot tell a smaller shortfall in utilization from the rounding of its timeline.
_CLOSE_ENOUGH = 0.0005
# The rate grows by this factor until it is enough, and is then narrowed down to this one.
_GROWTH, _PRECISION = 4, 1.005
# A loader that still waits at so many times its mean rate does not wait for the storage.
_HOPELESS = 4**7


async def _utilization(pattern: Pattern, rate: float) -> float | None:
    """Over whole bursts, so that the head start does not count. None if the link never stood idle twice."""
    runtime, layout = Runtime(now=asyncio.get_running_loop().time), Layout(pattern.gpus, [Task("", 1)])
    (worker,) = layout.workers
    link, recorder = FairLink(pattern.named_targets()["target"].target, runtime, rate), Recorder(worker.gpus, 0.0)
    places = {"target": OpenTarget("target", Connection(link), "", False)}
    group = Collectives(layout, worker, send=lambda contribution: None)
    state = WorkerState(layout, worker, runtime, group, recorder, places, pattern.seed, "", "none", evict=False)
    await together(pattern.run(Gpu(state, rank)) for rank in worker.gpus)
    recorder.flush()
    if len(link.wakings) < 2:
        return None
    timeline, window = recorder.measurement.timeline, (link.wakings[0], link.wakings[-1])
    waited = np.append(0, np.cumsum(timeline.total("waiting")))
    before, after = np.interp(window, np.arange(len(waited)) * timeline.width, waited)
    return float(1 - (after - before) / (window[1] - window[0]))


def burst_factor(pattern: Pattern, mean_rate_per_gpu: float, goal: float) -> float:
    """How many times its mean rate the link must have. It is 1 for a loader that keeps the link busy."""

    def is_enough(factor: float) -> bool:
        with asyncio.Runner(loop_factory=VirtualLoop) as runner:
            reached = runner.run(_utilization(pattern, factor * mean_rate_per_gpu * pattern.gpus))
        return reached is None or reached >= goal - _CLOSE_ENOUGH

    low, high = 1.0, 1.0
    while not is_enough(high):
        if high >= _HOPELESS:
            raise Unreachable(
                f"no storage can give {format_share(goal)} utilization: the loader keeps the GPUs waiting even where "
                "reads take no time; raise readers or prefetch, or lower decode_time"
            )
        low, high = high, _GROWTH * high
    while high / low > _PRECISION:
        middle = math.sqrt(low * high)
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return high
