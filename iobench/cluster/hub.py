"""Completes the meetings whose lanes are in more than one worker: in this task, in a series, or else at task 0."""

from collections.abc import Callable, Hashable
from functools import partial

from iobench.cluster.hosts import Hosts
from iobench.cluster.series import SERIES, Series, turn_of
from iobench.engine.group import Contribution
from iobench.engine.layout import Layout, overlap


class Hub:
    def __init__(
        self,
        assignment: int,
        layout: Layout,
        hosts: Hosts,
        tell_worker: Callable[[int, Contribution], None],
        crew: int = 0,
    ) -> None:
        """Each of the crews that work at once has a hub. There is one set of series, which the first crew has."""
        self._assignment, self._layout, self._hosts, self._tell_worker = assignment, layout, hosts, tell_worker
        self._gpus = layout.task_gpus.get(hosts.rank, range(0))
        self._workers = layout.workers_of(hosts.rank)
        self._of_workers: dict[tuple[Hashable, range], Contribution] = {}
        self._of_tasks: dict[tuple[Hashable, range], Contribution] = {}
        conclude = partial(self._concluded, assignment) if self._gpus else None
        link = hosts.link if len(layout.task_gpus) > 1 and crew == 0 else None
        self._series = [Series(link, index, conclude) for index in range(SERIES)] if link else []
        self._to_task_0, self._to_team = f"contribution/{crew}", f"concluded/{crew}"
        hosts.handlers |= {self._to_task_0: self._from_task, self._to_team: self._concluded}

    def from_worker(self, contribution: Contribution) -> None:
        contribution = contribution.plus(self._of_workers.pop((contribution.key, contribution.team), None))
        if contribution.lanes == self._layout.lanes(contribution.team):
            self._concluded(self._assignment, contribution)
        elif contribution.lanes < self._layout.lanes(overlap(contribution.team, self._gpus)):
            self._of_workers[contribution.key, contribution.team] = contribution
        elif self._series and (turn := turn_of(contribution, self._layout.gpus)):
            self._series[turn.series].bring(turn.number, contribution)
        else:
            self._hosts.send(0, self._to_task_0, self._assignment, contribution)

    async def close(self) -> None:
        """All tasks call it, when their workers are done. Some may have come to meetings that others never did."""
        if not self._series:
            return
        for series in self._series:
            series.close()
        begun = await self._hosts.gather([series.begun for series in self._series])
        for series, counts in zip(self._series, zip(*begun.values(), strict=True), strict=True):
            series.catch_up(max(counts))

    def _from_task(self, assignment: int, contribution: Contribution) -> None:
        if assignment != self._assignment:
            return
        contribution = contribution.plus(self._of_tasks.pop((contribution.key, contribution.team), None))
        if contribution.lanes < self._layout.lanes(contribution.team):
            self._of_tasks[contribution.key, contribution.team] = contribution
            return
        for task, gpus in self._layout.task_gpus.items():
            if overlap(gpus, contribution.team):
                self._hosts.send(task, self._to_team, assignment, contribution)

    def _concluded(self, assignment: int, contribution: Contribution) -> None:
        if assignment != self._assignment:
            return
        for worker in self._workers:
            if overlap(worker.gpus, contribution.team):
                self._tell_worker(worker.slot, contribution)
