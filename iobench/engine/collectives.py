"""Collective steps between lanes: barriers, maxima and gathers.

A collective has a key instead of a place in a fixed order, so that a loader, a save and a drain can each
hold theirs at once. Values are combined in the worker first, then in the task, then across tasks.
"""

import asyncio
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from iobench.engine.layout import Layout, Worker, overlap

_COMBINE: dict[str, Callable[[Any, Any], Any]] = {
    "max": max,
    # The earliest of the first values, and the latest of each of the others.
    "widest": lambda first, second: (min(first[0], second[0]), *map(max, first[1:], second[1:])),
    # The union of the first values, and the latest of the second.
    "union": lambda first, second: (first[0] | second[0], max(first[1], second[1])),
}
# By name, the collectives beside the steps themselves that may come as often, and how their values are combined.
BARRIER, SLOWED = "", "slowed"
OF_EVERY_STEP = {BARRIER: "max", SLOWED: "widest"}


class Contribution(NamedTuple):
    """What some lanes of a process group of GPUs bring to a collective."""

    key: Hashable
    process_group: range
    how: str
    value: Any
    lanes: int

    def plus(self, other: "Contribution | None") -> "Contribution":
        if other is None:
            return self
        value = _COMBINE[self.how](self.value, other.value)
        return Contribution(self.key, self.process_group, self.how, value, self.lanes + other.lanes)


class _Collective:
    __slots__ = ("gathered", "has_ended", "here", "is_only_here", "listeners", "value", "waiting")

    def __init__(self, here: int, is_only_here: bool) -> None:
        # The lanes of this worker that come to it, and whether there are no others.
        self.here = self.listeners = here
        self.is_only_here = is_only_here
        self.gathered: Contribution | None = None
        self.has_ended = False
        self.value: Any = None
        self.waiting: asyncio.Future[None] | None = None


class Collectives:
    """One worker's side of the collectives. `send` passes on a contribution that lanes elsewhere must add to."""

    def __init__(self, layout: Layout, worker: Worker, send: Callable[[Contribution], None]) -> None:
        self._layout = layout
        self._gpus = worker.gpus
        self._send = send
        self._collectives: dict[tuple[Hashable, range], _Collective] = {}
        self._process_groups: dict[range, tuple[int, bool]] = {}

    def bring(self, contribution: Contribution) -> None:
        collective = self._collective(contribution.key, contribution.process_group)
        if collective.gathered:
            contribution = contribution.plus(collective.gathered)
        if contribution.lanes < collective.here:
            collective.gathered = contribution
        elif collective.is_only_here:
            _end(collective, contribution.value)
        else:
            self._send(contribution)

    def conclude(self, contribution: Contribution) -> None:
        _end(self._collective(contribution.key, contribution.process_group), contribution.value)

    async def outcome(self, key: Hashable, process_group: range) -> Any:
        """Every lane of the process group must ask exactly once."""
        collective = self._collective(key, process_group)
        if not collective.has_ended:
            collective.waiting = collective.waiting or asyncio.get_running_loop().create_future()
            await collective.waiting
        return self.outcome_now(key, process_group)

    def outcome_now(self, key: Hashable, process_group: range) -> Any:
        """Like `outcome` where the collective has ended. Otherwise it gives None, and does not count as asking."""
        collective = self._collectives.get((key, process_group))
        if collective is None or not collective.has_ended:
            return None
        collective.listeners -= 1
        if not collective.listeners:
            del self._collectives[key, process_group]
        return collective.value

    def _collective(self, key: Hashable, process_group: range) -> _Collective:
        collective = self._collectives.get((key, process_group))
        if collective is None:
            collective = self._collectives[key, process_group] = _Collective(
                *(self._process_groups.get(process_group) or self._note_process_group(process_group))
            )
        return collective

    def _note_process_group(self, process_group: range) -> tuple[int, bool]:
        here = len(overlap(process_group, self._gpus))
        self._process_groups[process_group] = (here, here == self._layout.lanes(process_group))
        return self._process_groups[process_group]


def _end(collective: _Collective, value: Any) -> None:
    collective.has_ended, collective.value = True, value
    if collective.waiting and not collective.waiting.done():
        collective.waiting.set_result(None)
