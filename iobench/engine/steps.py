"""Where the GPUs' time goes. It is worked out from timestamps, so a late wake-up costs nothing.

A step starts when the one before has ended and every GPU's batch has arrived. Times are seconds since the
run's origin. Every lane does the same sums on the same numbers, so all agree to the last bit on any host.
"""

from iobench.engine.readiness import Lateness
from iobench.engine.recorder import Recorder
from iobench.results.measured.measurement import LAST_EPOCH, LATE_ELSEWHERE, LATE_IN_REQUESTS, Role, Span, StepTimes


class StepLedger:
    def __init__(self, recorder: Recorder, books_for_worker: bool, books_for_run: bool) -> None:
        """What is the same for all GPUs is recorded by one lane of each worker, or of the run."""
        self._recorder = recorder
        self._books_for_worker, self._books_for_run = books_for_worker, books_for_run
        self._epoch = -1
        self._times = self._first_times = StepTimes()
        # When the GPUs were free for the latest step, and when they are free again.
        self._free_before = self.free = 0.0
        # Accounted seconds since the first step began.
        self.elapsed = 0.0

    def _times_of_epoch(self) -> StepTimes:
        steps = self._recorder.measurement.steps
        return steps[min(max(0, self._epoch), LAST_EPOCH)] if self._books_for_worker else self._times

    def _stretch(self, name: str, gpu: int, start: float, end: float) -> None:
        self._recorder.stretches[name].append((gpu, start, end))

    def open_phase(self, start: float) -> None:
        if self._epoch < 0:
            self.free = start

    def close_phase(self, own_start: float, start: float) -> None:
        """Lanes leave a barrier one by one, so the wait for the first batch may have begun on another, at `start`."""
        first = self._first_times
        if first.steps and first.start == own_start:
            first.warm_up += own_start - start
            first.start = start

    def book_step(self, epoch: int, last_arrival: float, seconds: float, skip: float) -> None:
        """`skip` is time since the previous step that is not part of the measurement."""
        is_first = self._epoch < 0
        opens_epoch = epoch != self._epoch
        if opens_epoch:
            self._epoch = epoch
            self._times = self._times_of_epoch()
        times, free = self._times, self.free + skip
        start = last_arrival if is_first else max(free, last_arrival)
        if opens_epoch:
            times.warm_up += max(0.0, start - free)
            times.start = times.start if times.steps else free
        if is_first:
            free, self._first_times = start, times
        times.steps += 1
        times.compute += seconds
        times.waiting += start - free
        if self._books_for_run and start > free:
            self._stretch("waiting", 0, free, start)
        self._recorder.events += 1
        self.elapsed += seconds + (start - free)
        self._free_before, self.free = free, start + seconds

    def book_arrival(self, gpu: int, arrival: float, share_of_gpu: float) -> None:
        """Charge one GPU for the part of the latest step's wait that its own batch caused."""
        if arrival > self._free_before:
            late = (arrival - self._free_before) * share_of_gpu
            found = self._recorder.measurement
            found.data_stall[gpu] += late
            # Only the loop adds to this sum, so it needs no lock.
            found.sums["data_stall", min(self._epoch, LAST_EPOCH)] += late
            self._stretch("data_stall", gpu, self._free_before, arrival)

    def book_causes(self, lateness: Lateness) -> None:
        """Note how much of a GPU's wait for the latest step it spent in requests, and how much elsewhere."""
        late = lateness.ready_alone - self._recorder.origin - self._free_before
        if late > 0:
            self._recorder.add(LATE_IN_REQUESTS, min(late, lateness.seconds_in_requests))
            self._recorder.add(LATE_ELSEWHERE, min(late, lateness.seconds_elsewhere))

    def book_block(self, number: int, end: float) -> None:
        """Training stood still for a save, from the last step's end."""
        end = max(end, self.free)
        self.book_span(Span(Role.BLOCKED.value, "", number, self.free, end, role=Role.BLOCKED))
        self.book_saving(end - self.free)
        self.free = end

    def book_saving(self, seconds: float) -> None:
        self._times_of_epoch().saving += seconds
        self.elapsed += seconds
        self.free += seconds

    def book_eviction(self, start: float, end: float) -> None:
        if self._books_for_run:
            self._stretch("evicting", 0, start, end)

    def book_span(self, span: Span) -> None:
        if self._books_for_worker:
            self._recorder.measurement.spans.append(span)
