"""Collective steps between lanes: barriers, maxima and gathers.

A meeting has a key instead of a place in a fixed order, so that a loader, a save and a drain can each
hold theirs at once. Values are combined in the worker first, then in the task, then across tasks.
"""

import asyncio
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

from iobench.engine.layout import Layout, Worker, overlap

_COMBINE: dict[str, Callable[[Any, Any], Any]] = {
    "max": max,
    # The earliest of the first values, and the latest of each of the others.
    "widest": lambda first, second: (min(first[0], second[0]), *map(max, first[1:], second[1:])),
    # The union of the first values, and the latest of the second.
    "union": lambda first, second: (first[0] | second[0], max(first[1], second[1])),
}


class Contribution(NamedTuple):
    """What some lanes of a team of GPUs bring to a meeting."""

    key: Hashable
    team: range
    how: str
    value: Any
    lanes: int

    def plus(self, other: "Contribution | None") -> "Contribution":
        if other is None:
            return self
        value = _COMBINE[self.how](self.value, other.value)
        return Contribution(self.key, self.team, self.how, value, self.lanes + other.lanes)


@dataclass(slots=True)
class _Meeting:
    outcome: asyncio.Future[Any]
    listeners: int
    gathered: Contribution | None = None


class Group:
    """One worker's side of the meetings. `send` passes on a contribution that lanes elsewhere must add to."""

    def __init__(self, layout: Layout, worker: Worker, send: Callable[[Contribution], None]) -> None:
        self._layout = layout
        self._gpus = worker.gpus
        self._send = send
        self._meetings: dict[tuple[Hashable, range], _Meeting] = {}

    def bring(self, contribution: Contribution) -> None:
        meeting = self._meeting(contribution.key, contribution.team)
        contribution = contribution.plus(meeting.gathered)
        meeting.gathered = contribution
        here = len(overlap(contribution.team, self._gpus))
        if contribution.lanes >= here:
            is_whole_team = here == self._layout.lanes(contribution.team)
            if is_whole_team:
                self.conclude(contribution)
            else:
                self._send(contribution)

    def conclude(self, contribution: Contribution) -> None:
        outcome = self._meeting(contribution.key, contribution.team).outcome
        if not outcome.done():
            outcome.set_result(contribution.value)

    async def outcome(self, key: Hashable, team: range) -> Any:
        """Every lane of the team must ask exactly once."""
        meeting = self._meeting(key, team)
        value = await meeting.outcome
        meeting.listeners -= 1
        if not meeting.listeners:
            del self._meetings[key, team]
        return value

    def _meeting(self, key: Hashable, team: range) -> _Meeting:
        meeting = self._meetings.get((key, team))
        if meeting is None:
            future = asyncio.get_running_loop().create_future()
            meeting = self._meetings[key, team] = _Meeting(future, len(overlap(team, self._gpus)))
        return meeting
