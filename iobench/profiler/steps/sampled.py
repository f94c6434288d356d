"""A running job's waits, from samples of its stacks. Each rank's whole time stands as one step."""

from collections.abc import Mapping

import numpy as np

from iobench.profiler.watching.stacks import LOADER, REQUESTS, SAVE, SampledThread
from iobench.results.host_profile import STEP_ROW, StepTable
from iobench.results.measured.measurement import Stretch, joined, length_of


def _within(stretches: list[Stretch], others: list[Stretch]) -> float:
    """The seconds that both cover."""
    return length_of(joined(stretches)) + length_of(joined(others)) - length_of(joined(stretches + others))


def sampled_tables(
    threads: Mapping[int, SampledThread], blocked: Mapping[int, float], seconds: float, is_in_lockstep: bool
) -> dict[int, StepTable]:
    """By process. `blocked` is the share of its time in which the kernel had its main thread wait for files.

    Ranks in lockstep all wait while any of them does. They are on one host, so their samples share a clock.
    """
    tables = {}
    for pid, thread in threads.items():
        peers = list(threads.values()) if is_in_lockstep else [thread]
        saves = [stretch for peer in peers for stretch in peer.stretches[SAVE]]
        waits = [stretch for peer in peers for kind in (LOADER, REQUESTS) for stretch in peer.stretches[kind]]
        own = thread.stretches[LOADER] + thread.stretches[REQUESTS]
        seen = length_of(joined(thread.seen))
        saving, stalled, stalled_itself = (
            _within(some, thread.seen) / seen for some in (saves, saves + waits, saves + own)
        )
        in_files = 0.0 if thread.seconds(LOADER) else max(0.0, blocked[pid] - thread.seconds(SAVE) / seen)
        data = min(1 - saving, stalled_itself - saving + in_files)
        peer = min(1 - saving - data, stalled - stalled_itself)
        table = tables[pid] = np.zeros(2, STEP_ROW)
        table[0] = (seconds, seconds, data * seconds, saving * seconds, peer * seconds, 0.0, in_files * seconds, 0)
    return tables
