"""Where the GPUs' time goes. It is worked out from timestamps, so a late wake-up costs nothing.

A step starts when the one before has ended and every GPU's batch has arrived. Every lane of a worker
reports the same events, and the first to do so books them.
"""

from iobench.core.measurement import LAST_EPOCH, Span
from iobench.core.recorder import Recorder


class StepLedger:
    def __init__(self, recorder: Recorder, keeps_timeline: bool) -> None:
        self._recorder = recorder
        self._found = recorder.measurement
        self._keeps_timeline = keeps_timeline
        self._booked = 0
        self._epoch = -1
        self._latest_span: dict[tuple[str, str], int] = {}
        # When the GPUs were free for the latest step, and when they are free again.
        self._free_before = self.free = recorder.origin
        # Accounted seconds since the first step began.
        self.elapsed = 0.0

    def open_phase(self, start: float) -> None:
        if not self._booked:
            self.free = start

    def book_step(self, step: int, epoch: int, last_arrival: float, seconds: float, skip: float) -> None:
        """`skip` is time since the previous step that is not part of the measurement."""
        if step < self._booked:
            return
        self._booked += 1
        self._recorder.events += 1
        times = self._found.steps[min(epoch, LAST_EPOCH)]
        free = self.free + skip
        start = max(free, last_arrival)
        if epoch != self._epoch:
            self._epoch = epoch
            times.warm_up += start - free
            if not times.steps:
                times.start = free - self._recorder.origin
        if step == 0:
            free = start
        times.steps += 1
        times.compute += seconds
        times.waiting += start - free
        self.elapsed += start + seconds - free
        if self._keeps_timeline and start > free:
            self._recorder.stretch("waiting", 0, free, start)
        self._free_before, self.free = free, start + seconds

    def book_arrival(self, gpu: int, epoch: int, arrival: float, share_of_gpu: float) -> None:
        """Charge one GPU for the part of the latest step's wait that its own batch caused."""
        if arrival > self._free_before:
            late = (arrival - self._free_before) * share_of_gpu
            self._found.data_stall[gpu] += late
            self._recorder.add("data_stall", late, epoch)
            self._recorder.stretch("data_stall", gpu, self._free_before, arrival)

    def book_block(self, number: int, end: float) -> None:
        """Training stood still for a checkpoint, from the last step's end."""
        end = max(end, self.free)
        if self.book_span("blocked", "", number, self.free, end):
            self._found.steps[min(max(0, self._epoch), LAST_EPOCH)].checkpoint += end - self.free
            self.elapsed += end - self.free
            self.free = end

    def book_span(
        self, name: str, place: str, number: int, start: float, end: float, paused: float = 0.0, whole: bool = True
    ) -> bool:
        """Spans of one name and place come in rising numbers. Returns whether this one was new."""
        if number <= self._latest_span.get((name, place), -1):
            return False
        self._latest_span[name, place] = number
        origin = self._recorder.origin
        self._found.spans.append(Span(name, place, number, start - origin, end - origin, paused, whole))
        return True
