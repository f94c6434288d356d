"""Books one thread's time to its steps: what each waited for data, and what it spent in saves."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from iobench.profiler.steps.gpu_time import GpuShifts
from iobench.profiler.steps.marks import GAVE_A_BATCH
from iobench.profiler.tracing import events
from iobench.profiler.tracing.events import Event
from iobench.results.host_profile import STEP_ROW, StepTable

_WRITING = (events.WRITE, events.STORED, events.COMMIT, events.DELETE)


def _opens_to_write(kind: int, flags: int) -> bool:
    """Emptying an old checkpoint can take longer than writing the new one."""
    return kind == events.OPEN and bool(flags & events.FOR_WRITING)


@dataclass
class Passes:
    """What the thread took from one DataLoader."""

    batches: int = 0
    # The steps that took any.
    steps: int = 0
    in_this_epoch: int = 0
    longest_epoch: int = 0
    has_ended: bool = False
    first_batch_time: float = 0.0
    # None if the loader was started in another thread, or before the hook came.
    epoch_began: float | None = None


@dataclass
class _Step:
    """The seconds so far of the step that is under way."""

    in_loader: float = 0.0
    in_saves: float = 0.0
    # Outside those two: in requests of its own, and waiting for threads that make some.
    # A wait is reported by the hook, or only told from its timing.
    reading: float = 0.0
    awaiting: float = 0.0
    joining: float = 0.0
    writing: float = 0.0
    # Inside or outside.
    in_requests: float = 0.0
    blocked_inside: float = 0.0
    batches: int = 0
    saves: int = 0
    takes: bool = False
    unexplained: float = 0.0


class Ledger:
    def __init__(self, process: int, blocked_until: Callable[[float], float]) -> None:
        """`blocked_until` sums the thread's sampled waits, such as page faults, which no event shows."""
        self.process = process
        # The ends of the first step and of the last.
        self.first: float | None = None
        self.last = 0.0
        self.count = self.saves = 0
        self.loaders: defaultdict[int, Passes] = defaultdict(Passes)
        # Since the first step: what it read itself, and whether another process handed it anything.
        self.bytes_read = 0
        self.has_received = False
        # The steps that took something from another thread, and their waits for threads that had made no request.
        self.takings, self.unexplained = 0, 0.0
        # The last wait for a batch, if none came before the job failed or was killed.
        self._stuck: tuple[float, float] | None = None
        self._blocked_until = blocked_until
        self._rows = array("d")
        self._step, self._loaders_of_step = _Step(), set[int]()
        self._entered: float | None = None
        self._shifts = GpuShifts()
        # When the latest batch or save since the last step ended, and the step's seconds by then.
        self._tail: tuple[float, _Step] | None = None

    @property
    def training_loader(self) -> int | None:
        """A validation loader may give more batches, but to few steps."""
        used = [name for name, passes in self.loaders.items() if passes.batches]
        return max(used, key=lambda name: (self.loaders[name].steps, self.loaders[name].batches), default=None)

    def follow(self, event: Event, joined: tuple[float, float]) -> None:
        """`joined` is the seconds that it had just waited for threads that read, and for threads that write."""
        kind, flags, _, _, start, seconds, _, _, offset, length, _, _ = event
        step = self._step
        if kind <= events.LIST and kind != events.WRITE and not _opens_to_write(kind, flags):
            step.in_requests += seconds
            self.bytes_read += length if self.count and kind == events.READ else 0
        self.has_received |= bool(self.count) and kind == events.RECEIVE
        if kind == events.GPU_SHIFT:
            self._shifts.add(start - seconds, offset / 1e6, flags)
        elif kind in (events.LEAVES_LOADER, events.LEAVES_SAVE):
            self._leave(kind, flags, start, offset)
        elif self._entered is None:
            step.writing += joined[1]
            step.takes |= kind == events.TAKES
            if kind == events.WAITED:
                step.awaiting += joined[0]
                step.takes |= joined[0] > 0
                step.unexplained += max(0.0, seconds - sum(joined))
            else:
                step.joining += joined[0]
            if kind in _WRITING or _opens_to_write(kind, flags):
                step.writing += seconds
            elif kind <= events.LIST or kind == events.RECEIVE:
                step.reading += seconds
        if kind in (events.ENTERS_LOADER, events.ENTERS_SAVE):
            self._entered = start
            self._stuck = (start, math.inf) if kind == events.ENTERS_LOADER else self._stuck
        elif kind == events.STEP:
            self._end_step(start)

    def wait_for_data(self, seconds: float) -> None:
        if self._entered is None:
            self._step.reading += seconds

    def _leave(self, kind: int, flags: int, moment: float, loader: int) -> None:
        if self._entered is None:
            return
        step, entered, self._entered = self._step, self._entered, None
        step.blocked_inside += self._blocked_until(moment) - self._blocked_until(entered)
        if kind == events.LEAVES_SAVE:
            step.in_saves += moment - entered
            step.saves += 1
            self.saves += 1
        else:
            step.in_loader += moment - entered
            self._stuck = (entered, moment) if flags & events.FAILED else None
            self._count_batch(flags, entered, moment, loader)
        if kind == events.LEAVES_SAVE or flags == GAVE_A_BATCH:
            self._tail = (moment, replace(step))

    def _count_batch(self, flags: int, entered: float, moment: float, loader: int) -> None:
        passes = self.loaders[loader]
        if flags == GAVE_A_BATCH:
            if not passes.in_this_epoch:
                began = entered if passes.epoch_began is None else passes.epoch_began
                passes.first_batch_time = max(passes.first_batch_time, moment - began)
            passes.batches += 1
            passes.in_this_epoch += 1
            passes.longest_epoch = max(passes.longest_epoch, passes.in_this_epoch)
            self._step.batches += 1
            self._loaders_of_step.add(loader)
        elif flags & events.FOR_A_BATCH:
            passes.has_ended |= not flags & events.FAILED
        else:
            passes.in_this_epoch, passes.epoch_began = 0, entered

    def _end_step(self, moment: float) -> None:
        if self.first is None:
            self.first = moment
        else:
            self._rows.extend(self._row(moment, self._step))
        for loader in self._loaders_of_step:
            self.loaders[loader].steps += 1
        self.count += 1
        self.takings += self._step.takes
        self.unexplained += self._step.unexplained
        self._stuck = None
        self.last, self._step, self._loaders_of_step, self._tail = moment, _Step(), set(), None
        if self._entered is not None:
            self._entered = moment

    def _row(self, moment: float, step: _Step) -> tuple[float, ...]:
        seconds = max(0.0, moment - self.last)
        blocked = self._blocked_until(moment) - self._blocked_until(self.last)
        # Where there is a DataLoader, a request that ends just in time is more likely its prefetching.
        waited = step.in_loader or step.joining
        data = min(seconds, waited + step.awaiting + step.reading + blocked - step.blocked_inside)
        saving = min(seconds - data, step.in_saves + step.writing)
        return moment, seconds, data, saving, 0.0, min(data, step.in_requests), min(data, blocked), step.batches

    def table(self, with_tail: bool, end: float) -> StepTable:
        """A row for each step but the first, and a last one for what followed them until the job's `end`."""
        steps = np.frombuffer(self._rows, np.float64).view(STEP_ROW)
        tail = np.zeros(1, STEP_ROW)
        if with_tail and self._tail and len(steps):
            found = np.array([self._row(*self._tail)], STEP_ROW)
            tail = found if self._is_routine(found, steps) else tail
        rows = np.concatenate([steps, tail])
        if self.first is not None and len(steps):
            self._shifts.apply(rows if tail["end"][0] else rows[:-1], self.first)
        if self._stuck:
            tail = rows[-1:]
            since, until = self._stuck[0], min(end, self._stuck[1])
            # Any job that is stopped from outside may be in a usual wait just then.
            if until - since > steps["seconds"].max(initial=0.0):
                tail["end"] = until
                tail["seconds"] += until - since
                tail["data"] += until - since
        return rows

    def _is_routine(self, tail: StepTable, steps: StepTable) -> bool:
        """A save or a validation after the last step counts if earlier steps had them too."""
        assert self._tail
        usual = Counter(steps["batches"].tolist()).most_common(1)[0][0]
        saves = 0 < self._tail[1].saves < self.saves
        validates = min(tail["batches"][0], steps["batches"].max()) > usual
        longest_tail, longest_step = ((rows["seconds"] - rows["data"] - rows["saving"]).max() for rows in (tail, steps))
        return bool((saves or validates) and longest_tail <= 2 * longest_step)
