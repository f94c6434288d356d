"""Which of a lane's phases are open, and which of them a request belongs to."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass

from iobench.results.measured.measurement import MAIN_PHASE

_entered: ContextVar["Phase | None"] = ContextVar("phase", default=None)


@dataclass(eq=False)
class Phase:
    """A timed stretch of a pattern."""

    name: str
    start: float
    paused: float = 0.0

    def after(self, seconds: float) -> float:
        """The deadline that lies this many measured seconds into the phase."""
        return self.start + self.paused + seconds


class OpenPhases:
    def __init__(self) -> None:
        self._open: list[Phase] = []
        # How often a phase has begun or ended. It tells apart the visits to phases of one name.
        self.edges = 0

    @property
    def current(self) -> str:
        """The phase that the calling task is in. A task that was started outside any belongs to the oldest."""
        entered = _entered.get()
        if entered in self._open:
            return entered.name
        return self._open[0].name if self._open else MAIN_PHASE

    @property
    def is_inside_one(self) -> bool:
        return _entered.get() in self._open

    @contextlib.contextmanager
    def inside(self, phase: Phase) -> Iterator[None]:
        outer = _entered.get()
        _entered.set(phase)
        self._open.append(phase)
        self.edges += 1
        try:
            yield
        finally:
            self.edges += 1
            self._open.remove(phase)
            _entered.set(outer)
