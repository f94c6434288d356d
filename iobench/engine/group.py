"""Collective steps between lanes: barriers, maxima and gathers.

A meeting has a key instead of a place in a fixed order, so that a loader, a save and a drain can each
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
# By name, the meetings beside the steps themselves that may come as often, and how their values are combined.
BARRIER, SLOWED = "", "slowed"
OF_EVERY_STEP = {BARRIER: "max", SLOWED: "widest"}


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


class _Meeting:
    __slots__ = ("gathered", "has_ended", "here", "is_only_here", "listeners", "value", "waiting")

    def __init__(self, here: int, is_only_here: bool) -> None:
        # The lanes of this worker that come to it, and whether there are no others.
        self.here = self.listeners = here
        self.is_only_here = is_only_here
        self.gathered: Contribution | None = None
        self.has_ended = False
        self.value: Any = None
        self.waiting: asyncio.Future[None] | None = None


class Group:
    """One worker's side of the meetings. `send` passes on a contribution that lanes elsewhere must add to."""

    def __init__(self, layout: Layout, worker: Worker, send: Callable[[Contribution], None]) -> None:
        self._layout = layout
        self._gpus = worker.gpus
        self._send = send
        self._meetings: dict[tuple[Hashable, range], _Meeting] = {}
        self._teams: dict[range, tuple[int, bool]] = {}

    def bring(self, contribution: Contribution) -> None:
        meeting = self._meeting(contribution.key, contribution.team)
        if meeting.gathered:
            contribution = contribution.plus(meeting.gathered)
        if contribution.lanes < meeting.here:
            meeting.gathered = contribution
        elif meeting.is_only_here:
            _end(meeting, contribution.value)
        else:
            self._send(contribution)

    def conclude(self, contribution: Contribution) -> None:
        _end(self._meeting(contribution.key, contribution.team), contribution.value)

    async def outcome(self, key: Hashable, team: range) -> Any:
        """Every lane of the team must ask exactly once."""
        meeting = self._meeting(key, team)
        if not meeting.has_ended:
            meeting.waiting = meeting.waiting or asyncio.get_running_loop().create_future()
            await meeting.waiting
        return self.outcome_now(key, team)

    def outcome_now(self, key: Hashable, team: range) -> Any:
        """Like `outcome` where the meeting has ended. Otherwise it gives None, and does not count as asking."""
        meeting = self._meetings.get((key, team))
        if meeting is None or not meeting.has_ended:
            return None
        meeting.listeners -= 1
        if not meeting.listeners:
            del self._meetings[key, team]
        return meeting.value

    def _meeting(self, key: Hashable, team: range) -> _Meeting:
        meeting = self._meetings.get((key, team))
        if meeting is None:
            meeting = self._meetings[key, team] = _Meeting(*(self._teams.get(team) or self._note_team(team)))
        return meeting

    def _note_team(self, team: range) -> tuple[int, bool]:
        here = len(overlap(team, self._gpus))
        self._teams[team] = (here, here == self._layout.lanes(team))
        return self._teams[team]


def _end(meeting: _Meeting, value: Any) -> None:
    meeting.has_ended, meeting.value = True, value
    if meeting.waiting and not meeting.waiting.done():
        meeting.waiting.set_result(None)
