"""Joins the hosts' traces into the job's, and adds its steps."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobench.profiler.job.profile import WELL_COVERED, Profile
from iobench.profiler.steps.line_up import busy
from iobench.results.files import trace
from iobench.results.files.trace import Trace

_ON_A_FILE = (trace.READ, trace.OPEN_AND_READ, trace.LOOK_UP, trace.MISS, trace.LIST)


def _steps(profile: Profile) -> NDArray[Any]:
    """None where a replay's utilization would rest on waits that it does not play."""
    timing, metrics = profile.timing, profile.metrics
    is_known = "profile.step_time" in metrics and metrics.get("profile.coverage", 0) >= WELL_COVERED
    is_whole = all(one.part.trace for one in profile.placed)
    if not (timing and is_known and is_whole and len(timing.tables) == len(profile.ranks)):
        return np.zeros(0, trace.STEP_TIME)
    count = min(map(len, timing.tables.values())) - 1
    rows = np.stack([table[:count] for table in timing.tables.values()])
    # The first step has no known start. It only starts the clock.
    steps = np.zeros(count + 1, trace.STEP_TIME)
    steps["seconds"][1:], steps["saves"][1:] = busy(rows).mean(axis=0), rows["saving"].any(axis=0)
    return steps


def _chunks(traces: list[Trace]) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    first_file = first_stream = 0
    for one in traces:
        for stream in range(len(one.streams)):
            for block in one.blocks(stream):
                records, operations = block.copy(), block["operation"] & trace.OPERATION
                records["item"][np.isin(operations, _ON_A_FILE)] += first_file
                records["item"][operations == trace.WAIT] += first_stream
                yield np.full(len(records), first_stream + stream), records
        first_file += len(one.sizes)
        first_stream += len(one.streams)


def write_trace(path: Path, profile: Profile) -> bool:
    """Returns whether any request was known. A file that several hosts read becomes a file for each."""
    placed = [(Trace(one.part.trace), np.array(one.places)) for one in profile.placed if one.part.trace]
    if not placed:
        return False
    traces, streams = [one for one, _ in placed], [one.streams.copy() for one, _ in placed]
    for own, (_, places) in zip(streams, placed, strict=True):
        own["rank"] = places[own["rank"]]
    facts = {"ranks": len(profile.ranks), "seconds": profile.elapsed, "think_seconds": profile.think_seconds}
    sizes = np.concatenate([one.sizes for one in traces])
    trace.write_trace(path, facts, sizes, np.concatenate(streams), _chunks(traces), _steps(profile))
    return True
