"""Holds a stream of requests to a rate."""

from dataclasses import dataclass

from iobench.engine.phases import Phase


@dataclass
class Pacer:
    """Turns lie on a fixed schedule, so a stream that fell behind catches up."""

    phase: Phase
    seconds_a_byte: float
    seconds_a_request: float
    # The next turn, in measured seconds since the phase began.
    _next: float = 0.0

    @property
    def due(self) -> float:
        return self.phase.after(self._next)

    def take_turn(self, size: float, turns: float = 1.0) -> None:
        self._next += turns * max(size * self.seconds_a_byte, self.seconds_a_request)
