"""Completes the collectives whose lanes are in more than one worker: in this task, in a sequence, or else at task 0."""

from collections.abc import Callable, Hashable
from functools import partial

from iobench.cluster.all_reduce import SEQUENCES, AllReduceSequence, position_of
from iobench.cluster.hosts import Hosts
from iobench.engine.collectives import Contribution
from iobench.engine.layout import Layout, overlap


class Hub:
    def __init__(
        self,
        assignment: int,
        layout: Layout,
        hosts: Hosts,
        tell_worker: Callable[[int, Contribution], None],
        worker_group: int = 0,
        has_sequences: bool = True,
    ) -> None:
        """Each of the worker groups that run at once has a hub. Only one may have the all-reduce sequences."""
        self._assignment, self._layout, self._hosts, self._tell_worker = assignment, layout, hosts, tell_worker
        self._gpus = layout.task_gpus.get(hosts.rank, range(0))
        self._workers = layout.workers_of(hosts.rank)
        self._of_workers: dict[tuple[Hashable, range], Contribution] = {}
        self._of_tasks: dict[tuple[Hashable, range], Contribution] = {}
        conclude = partial(self._concluded, assignment) if self._gpus else None
        link = hosts.link if len(layout.task_gpus) > 1 and has_sequences else None
        self._sequences = [AllReduceSequence(link, index, conclude) for index in range(SEQUENCES)] if link else []
        self._to_task_0, self._to_process_group = f"contribution/{worker_group}", f"concluded/{worker_group}"
        hosts.handlers |= {self._to_task_0: self._from_task, self._to_process_group: self._concluded}

    def from_worker(self, contribution: Contribution) -> None:
        contribution = contribution.plus(self._of_workers.pop((contribution.key, contribution.process_group), None))
        if contribution.lanes == self._layout.lanes(contribution.process_group):
            self._concluded(self._assignment, contribution)
        elif contribution.lanes < self._layout.lanes(overlap(contribution.process_group, self._gpus)):
            self._of_workers[contribution.key, contribution.process_group] = contribution
        elif self._sequences and (turn := position_of(contribution, self._layout.gpus)):
            self._sequences[turn.sequence].bring(turn.number, contribution)
        else:
            self._hosts.send(0, self._to_task_0, self._assignment, contribution)

    async def close(self) -> None:
        """All tasks call it, when their workers are done. Some may have come to collectives that others never did."""
        if not self._sequences:
            return
        for sequence in self._sequences:
            sequence.close()
        begun = await self._hosts.gather([sequence.begun for sequence in self._sequences])
        for sequence, counts in zip(self._sequences, zip(*begun.values(), strict=True), strict=True):
            sequence.catch_up(max(counts))

    def _from_task(self, assignment: int, contribution: Contribution) -> None:
        if assignment != self._assignment:
            return
        contribution = contribution.plus(self._of_tasks.pop((contribution.key, contribution.process_group), None))
        if contribution.lanes < self._layout.lanes(contribution.process_group):
            self._of_tasks[contribution.key, contribution.process_group] = contribution
            return
        for task, gpus in self._layout.task_gpus.items():
            if overlap(gpus, contribution.process_group):
                self._hosts.send(task, self._to_process_group, assignment, contribution)

    def _concluded(self, assignment: int, contribution: Contribution) -> None:
        if assignment != self._assignment:
            return
        for worker in self._workers:
            if overlap(worker.gpus, contribution.process_group):
                self._tell_worker(worker.slot, contribution)
