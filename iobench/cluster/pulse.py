"""What workers say of their progress, a few times a second."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from iobench.results.live import LiveFigures


class Pulse(NamedTuple):
    work: float = 0.0
    moved: float = 0.0
    # Requests and steps so far.
    events: int = 0
    # Workers with a GPU that does not just wait for others, and workers that are done.
    busy: int = 0
    finished: int = 0
    figures: LiveFigures = LiveFigures()
    # The calls of the user's code that show life, and one that does not, in words.
    live_calls: int = 0
    hang: str = ""

    def numbers(self) -> tuple[float, ...]:
        """All that can be added up."""
        return (self.work, self.moved, self.events, self.busy, self.finished, self.live_calls, *self.figures)

    @classmethod
    def of_numbers(cls, numbers: Sequence[float], hang: str) -> "Pulse":
        typed = (type(zero)(number) for zero, number in zip(cls().numbers(), numbers, strict=True))
        work, moved, events, busy, finished, live_calls, *figures = typed
        return cls._make((work, moved, events, busy, finished, LiveFigures._make(figures), live_calls, hang))


def total(pulses: Iterable[Pulse]) -> Pulse:
    found = Pulse()
    for pulse in pulses:
        found = Pulse(
            found.work + pulse.work,
            found.moved + pulse.moved,
            found.events + pulse.events,
            found.busy + pulse.busy,
            found.finished + pulse.finished,
            found.figures.plus(pulse.figures),
            found.live_calls + pulse.live_calls,
            found.hang or pulse.hang,
        )
    return found
