"""What workers say of their progress, a few times a second."""

from collections.abc import Iterable
from typing import NamedTuple


class Pulse(NamedTuple):
    work: float = 0.0
    moved: float = 0.0
    # Requests and steps so far.
    events: int = 0
    # Workers with a GPU that does not just wait for others, and workers that are done.
    busy: int = 0
    finished: int = 0


def total(pulses: Iterable[Pulse]) -> Pulse:
    return Pulse(*map(sum, zip(*pulses, strict=True)))
