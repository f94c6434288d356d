"""A running job's waits, from samples of its stacks. Each rank's whole time stands as one step."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from statistics import fmean

import numpy as np

from iobench.profiler.watching.stacks import LOADER, REQUESTS, SAVE, SampledThread
from iobench.results.host_profile import STEP_ROW, StepTable
from iobench.results.measured.measurement import Stretch, joined, length_of

# In intervals between samples. Ranks in lockstep begin to wait at one moment, while their waits may truly end apart.
_SAME_START, _SAME_END = 4.0, 0.75


def _within(stretches: list[Stretch], others: list[Stretch]) -> float:
    """The seconds that both cover."""
    return length_of(joined(stretches)) + length_of(joined(others)) - length_of(joined(stretches + others))


def _together(stretches: list[Stretch], interval: float) -> list[Stretch]:
    """When any rank waited. Each is sampled apart, so edges that nearly meet are one edge, seen with a random delay."""
    ordered, found = sorted(stretches), []
    starts = [start for start, _ in ordered]
    for first, last in joined(ordered):
        inside = ordered[bisect_left(starts, first) : bisect_right(starts, last)]
        start = fmean(start for start, _ in inside if start <= first + _SAME_START * interval)
        end = fmean(end for _, end in inside if end >= last - _SAME_END * interval)
        found.append((start, max(start, end)))
    return found


def _stalls(thread: SampledThread) -> list[Stretch]:
    return joined(stretch for kind in (SAVE, LOADER, REQUESTS) for stretch in thread.stretches[kind])


def _table(thread: SampledThread, peers: list[SampledThread], blocked: float, seconds: float) -> StepTable:
    seen, interval = length_of(joined(thread.seen)), 1 / thread.rate

    def share(stretches: list[Stretch]) -> float:
        return _within(_together(stretches, interval), thread.seen) / seen

    saving = share([stretch for peer in peers for stretch in joined(peer.stretches[SAVE])])
    waiting = max(0.0, share([stretch for peer in peers for stretch in _stalls(peer)]) - saving)
    own_saves = thread.seconds(SAVE) / seen
    own = min(waiting, share(_stalls(thread)) - own_saves)
    in_files = min(1 - saving - waiting, max(0.0, blocked - own_saves - own))
    table = np.zeros(2, STEP_ROW)
    shares = {
        "end": 1,
        "seconds": 1,
        "data": own + in_files,
        "saving": saving,
        "peer": waiting - own,
        "blocked": in_files,
    }
    for name, part in shares.items():
        table[name][0] = max(0.0, part) * seconds
    return table


def sampled_tables(
    threads: Mapping[int, SampledThread], blocked: Mapping[int, float], seconds: float
) -> dict[int, StepTable]:
    """By process. `blocked` is the share of its time in which the kernel had its main thread wait for files.

    Ranks with collectives all wait while any of them does. They are on one host, so their samples share a clock.
    """
    in_lockstep = [thread for thread in threads.values() if thread.has_collectives]
    return {
        process: _table(thread, in_lockstep if thread.has_collectives else [thread], blocked[process], seconds)
        for process, thread in threads.items()
    }
