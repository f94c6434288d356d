"""Progress on standard error: bars on a terminal, plain lines elsewhere."""

import contextlib
import time
from collections import deque
from collections.abc import Iterator

from rich import progress as bars
from rich.console import Console

from iobench.base.redact import redact
from iobench.base.units import format_rate, format_size, format_time
from iobench.cluster.pool import OnProgress
from iobench.cluster.pulse import Pulse
from iobench.results.document import printable
from iobench.runner.progress import Progress

_LINE_INTERVAL = 5.0
_RATE_WINDOW = 3.0


class _Meter:
    """How far a stage is, how fast it goes and how long it has left."""

    def __init__(self, work: float | None, size: float | None, seconds: float | None) -> None:
        self._work, self._size, self._seconds = work, size, seconds
        self.start = time.monotonic()
        self._recent = deque([(self.start, 0.0)])
        self.moved = 0.0

    def read(self, work: float, moved: float) -> tuple[float | None, str]:
        now, self.moved = time.monotonic(), moved
        self._recent.append((now, moved))
        while now - self._recent[1][0] > _RATE_WINDOW:
            self._recent.popleft()
        elapsed, (then, before) = now - self.start, self._recent[0]
        ends = [(work, self._work), (moved, self._size), (elapsed, self._seconds)]
        done = next((min(1.0, reached / end) for reached, end in ends if end), None)
        text = format_rate((moved - before) / max(now - then, 1e-9))
        return done, f"{text}, {format_time(round(elapsed * (1 - done) / done))} left" if done else text


class TerminalProgress(Progress):
    def __init__(self) -> None:
        super().__init__()
        self._console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True, emoji=False)

    def show_note(self, text: str) -> None:
        with contextlib.suppress(OSError):  # a closed terminal must not stop the clean-up
            print(printable(redact(text)), file=self._console.file, flush=True)

    @contextlib.contextmanager
    def show_stage(
        self, title: str, work: float | None, size: float | None, seconds: float | None
    ) -> Iterator[OnProgress]:
        meter = _Meter(work, size, seconds)
        with (self._bar if self._console.is_terminal else self._lines)(title, meter) as on_progress:
            yield on_progress
        if not self._console.is_terminal:
            moved = f"{format_size(meter.moved)} in " if meter.moved else ""
            self.show_note(f"{title}: {moved}{format_time(time.monotonic() - meter.start)}")

    @contextlib.contextmanager
    def _bar(self, title: str, meter: _Meter) -> Iterator[OnProgress]:
        columns = (
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(bar_width=24),
            bars.TaskProgressColumn(),
            bars.TextColumn("{task.fields[pace]}"),
        )
        with bars.Progress(*columns, console=self._console, transient=True, refresh_per_second=4) as display:
            task = display.add_task(printable(redact(title)), total=None, pace="")

            def on_progress(pulse: Pulse) -> None:
                done, pace = meter.read(pulse.work, pulse.moved)
                display.update(task, total=None if done is None else 1, completed=done, pace=pace)

            yield on_progress

    @contextlib.contextmanager
    def _lines(self, title: str, meter: _Meter) -> Iterator[OnProgress]:
        printed = meter.start

        def on_progress(pulse: Pulse) -> None:
            nonlocal printed
            done, pace = meter.read(pulse.work, pulse.moved)
            if time.monotonic() - printed >= _LINE_INTERVAL:
                printed = time.monotonic()
                self.show_note(f"{title}: {'' if done is None else f'{done:.0%}, '}{pace}")

        self.show_note(f"{title}...")
        yield on_progress
