"""Collectives that come at every step. MPI's own all-reduce concludes them, so no task's work grows with the hosts.

All tasks must begin their collectives in the same order. So each kind of collective is a sequence with a communicator
of its own. A task begins a sequence's collectives by their numbers, in whatever order its workers came to them.
"""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from iobench.cluster.mpi import MpiLink
from iobench.engine.collectives import OF_EVERY_STEP, Contribution

Numbers = tuple[float, ...]
# The steps themselves are the first.
SEQUENCES = 1 + len(OF_EVERY_STEP)
_NOTHING = (-math.inf,) * 3
# A task that has no GPUs stays this many collectives ahead, so that no one waits for it.
_AHEAD = 8


class Position(NamedTuple):
    sequence: int
    number: int


def position_of(contribution: Contribution, gpus: int) -> Position | None:
    """None for a collective that is in no sequence."""
    if len(contribution.process_group) < gpus:
        return None
    match contribution.key:
        case int(step):
            return Position(0, step)
        case (str(name), int(number)) if OF_EVERY_STEP.get(name) == contribution.how:
            return Position(1 + list(OF_EVERY_STEP).index(name), number - 1)
    return None


def _numbers(contribution: Contribution) -> Numbers:
    """The largest of each is wanted."""
    if contribution.how == "max":
        return (contribution.value, *_NOTHING[1:])
    earliest, *others = contribution.value
    return (-earliest, *others)


def _concluded(contribution: Contribution, numbers: Numbers) -> Contribution:
    return contribution._replace(value=numbers[0] if contribution.how == "max" else (-numbers[0], *numbers[1:]))


class AllReduceSequence:
    def __init__(self, link: MpiLink, index: int, conclude: Callable[[Contribution], None] | None) -> None:
        """`conclude` is None on a task that has no GPUs."""
        self._link, self._index, self._conclude = link, index, conclude
        self._early: dict[int, Contribution] = {}
        self._under_way: deque[Contribution | None] = deque()
        self._is_open = True
        self.begun = 0
        for _ in range(0 if conclude else _AHEAD):
            self._begin(None)

    def bring(self, number: int, contribution: Contribution) -> None:
        self._early[number] = contribution
        while self._is_open and self.begun in self._early:
            self._begin(self._early.pop(self.begun))

    def close(self) -> None:
        self._is_open = False

    def catch_up(self, begun: int) -> None:
        """Once closed: take part in those that other tasks have begun, so that none stays open."""
        while self.begun < begun:
            self._begin(None)

    def _begin(self, contribution: Contribution | None) -> None:
        self.begun += 1
        self._under_way.append(contribution)
        self._link.find_maxima(self._index, _numbers(contribution) if contribution else _NOTHING, self._on_end)

    def _on_end(self, numbers: Numbers) -> None:
        contribution = self._under_way.popleft()
        if not self._is_open:
            return
        if contribution and self._conclude:
            self._conclude(_concluded(contribution, numbers))
        else:
            self._begin(None)
