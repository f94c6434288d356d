"""The narrowest link on which the job's loader, in the simulator, keeps its GPUs as busy as the goal."""

import math
from dataclasses import dataclass

from iobench.analysis.job.facts import JobLoader, Unknown
from iobench.base.units import counted, format_goal, format_time
from iobench.results.storage_model import StorageModel
from iobench.results.workload import Loader

# The search ends once the utilization is within this of its aim, or the rate within this share.
_CLOSE_ENOUGH, _PRECISION = 0.0002, 0.005
_MOST_TRIES = 20


@dataclass(frozen=True)
class ReadNeed:
    loader: Loader
    job_gpus: int
    utilization: float
    # How many times the mean the storage must give, since the loader leaves it idle between bursts.
    burst_factor: float = 1.0

    @property
    def demand(self) -> float:
        """The mean rate at which every GPU is fed."""
        return self.job_gpus * self.loader.batch_bytes / self.loader.step_time

    @property
    def mean_rate(self) -> float:
        return self.utilization * self.demand

    @property
    def rate(self) -> float:
        return self.burst_factor * self.mean_rate

    @property
    def request_rate(self) -> float:
        return self.rate / self.loader.request_bytes


def _why_not(loader: Loader, goal: float, most: float) -> str:
    remedy = "Raise readers or prefetch, or lower decode_time"
    if loader.step_time / (loader.step_time + loader.batch_time) < goal + 2 * _CLOSE_ENOUGH and loader.batch_time:
        remedy = (
            f"Taking a batch costs {format_time(loader.batch_time)} a step, so lower the goal or library.batch_time"
        )
    elif loader.library_time:
        remedy += " or the library's own costs (library.cpu_scale, library.cache_rate)"
    return (
        f"no storage can give {format_goal(goal)} utilization. With {counted(loader.readers, 'reader')} a GPU and "
        f"{format_time(loader.decode_time)} to decode a batch, the most is {format_goal(most)}, even where reads "
        f"take no time. {remedy}"
    )


def read_need(loader: JobLoader, job_gpus: int, utilization: float) -> ReadNeed:
    """It searches over the time that the link takes, as a share of that at the mean rate.

    Once a loader stalls, its stalls grow in a straight line with that time, so two tries usually point at the answer.
    """
    at_the_mean = ReadNeed(loader.loader, job_gpus, utilization)

    def fed(share: float) -> float:
        return loader.pace(StorageModel(bandwidth=at_the_mean.rate / share if share else None), job_gpus).fed

    stalling = [(1.0, fed(1.0))]
    if stalling[0][1] >= utilization - 2 * _CLOSE_ENOUGH:
        return at_the_mean
    aim = min(utilization + _CLOSE_ENOUGH, 1 - 2 * _CLOSE_ENOUGH)
    best = fed(0.0) if at_the_mean.loader.decode_time or at_the_mean.loader.library else 1.0
    if best < aim:
        raise Unknown(_why_not(at_the_mean.loader, utilization, best))
    enough, too_slow = 0.0, 1.0
    for _ in range(_MOST_TRIES):
        (earlier, earlier_fed), (later, later_fed) = [(0.0, best), *stalling][-2:]
        slope = (1 / later_fed - 1 / earlier_fed) / (later - earlier)
        share = later + (1 / aim - 1 / later_fed) / slope if slope else math.nan
        if not enough < share < too_slow:
            share = (enough + too_slow) / 2
        reached = fed(share)
        if reached < best - _CLOSE_ENOUGH:
            stalling.append((share, reached))
        enough, too_slow = (share, too_slow) if reached >= aim - _CLOSE_ENOUGH else (enough, share)
        if abs(reached - aim) <= _CLOSE_ENOUGH or too_slow <= (1 + _PRECISION) * enough:
            break
    if not enough:
        raise Unknown(_why_not(at_the_mean.loader, utilization, reached))
    return ReadNeed(at_the_mean.loader, job_gpus, utilization, 1 / enough)
