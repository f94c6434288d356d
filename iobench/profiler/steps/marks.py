"""Decides which threads take the job's steps, and which of their events end one."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from iobench.profiler.tracing import events
from iobench.profiler.tracing.events import Event, Spool

# What may end a step, the most telling first, and how the report names it.
MARKS = {
    events.STEP: "the function that marks them",
    events.OPTIMIZER_STEP: "the optimizer's steps",
    events.LEAVES_LOADER: "the DataLoader's batches",
}
GAVE_A_BATCH = events.FOR_A_BATCH | events.RETURNED
# The first step has no known start, so it takes two to time one.
_FEWEST = 2
# Steps that end before all but one in so many batches were a warm-up, as before a CUDA graph takes over.
_ONLY_A_WARM_UP = 8


class Mark(NamedTuple):
    process: int
    thread: int
    kind: int
    # The dataset, where batches are the steps.
    loader: int


def _counted(spool: Spool) -> Counter[Mark]:
    found, batches, by_then = Counter[Mark](), Counter[int](), dict[Mark, int]()
    for chunk in spool.chunks():
        # Another thread than the main one takes batches only to hand them on.
        is_batch = (chunk["kind"] == events.LEAVES_LOADER) & (chunk["flags"] == GAVE_A_BATCH)
        is_batch &= chunk["thread"] == chunk["process"]
        rows = chunk[is_batch | np.isin(chunk["kind"], (events.STEP, events.OPTIMIZER_STEP))]
        for mark in map(Mark._make, rows[["process", "thread", "kind", "offset"]].tolist()):
            found[mark] += 1
            batches[mark.thread] += mark.kind == events.LEAVES_LOADER
            by_then[mark] = batches[mark.thread]
    for mark, count in list(found.items()):
        is_a_warm_up = batches[mark.thread] > _ONLY_A_WARM_UP * max(count, by_then[mark])
        if mark.kind != events.LEAVES_LOADER and is_a_warm_up:
            del found[mark]
    return found


class StepMarks:
    def __init__(self, spool: Spool) -> None:
        counts = _counted(spool)
        kind = next((kind for kind in MARKS if any(m.kind == kind and n >= _FEWEST for m, n in counts.items())), None)
        by_process = {mark.process: mark for mark, _ in reversed(counts.most_common()) if mark.kind == kind}
        # For each process, the one thread that has most of them.
        self.by_thread = {mark.thread: mark for mark in by_process.values()}
        # The threads that hold a batch whose step has not ended.
        self.with_a_batch: set[int] = set()

    def with_steps(self, event: Event) -> tuple[Event, ...]:
        """What stands for an event that is no request. Each end of a step becomes a STEP."""
        kind, flags, thread, process, start, _, _, _, loader, _, stops, _ = event
        mark = self.by_thread.get(thread)
        if kind in (events.STEP, events.OPTIMIZER_STEP):
            ends_a_step = mark is not None and mark.kind == kind
            return ((events.STEP if ends_a_step else events.OPTIMIZER_STEP, *event[1:]),)
        if not (mark and mark.kind == events.LEAVES_LOADER and loader == mark.loader):
            return (event,)
        if kind == events.LEAVES_LOADER and flags == GAVE_A_BATCH:
            self.with_a_batch.add(thread)
        elif kind == events.ENTERS_LOADER and thread in self.with_a_batch:
            self.with_a_batch.remove(thread)
            return (events.STEP, 0, thread, process, start, 0.0, 0, 0, 0, 0, stops, 0.0), (*event[:10], 0, 0.0)
        return (event,)
