"""Completes the meetings whose lanes are in more than one worker: in this task, or else at task 0."""

from collections.abc import Callable, Hashable

from iobench.cluster.hosts import Hosts
from iobench.core.group import Share
from iobench.core.layout import Layout, overlap


class Hub:
    def __init__(self, job: int, layout: Layout, hosts: Hosts, tell_worker: Callable[[int, Share], None]) -> None:
        self._job, self._layout, self._hosts, self._tell_worker = job, layout, hosts, tell_worker
        self._gpus = layout.task_gpus.get(hosts.rank, range(0))
        self._workers = layout.workers_of(hosts.rank)
        self._of_workers: dict[tuple[Hashable, range], Share] = {}
        self._of_tasks: dict[tuple[Hashable, range], Share] = {}
        hosts.handlers |= {"share": self._from_task, "concluded": self._concluded}

    def from_worker(self, share: Share) -> None:
        share = share.plus(self._of_workers.pop((share.key, share.team), None))
        if share.lanes == self._layout.lanes(share.team):
            self._concluded(self._job, share)
        elif share.lanes == self._layout.lanes(overlap(share.team, self._gpus)):
            self._hosts.send(0, "share", self._job, share)
        else:
            self._of_workers[share.key, share.team] = share

    def _from_task(self, job: int, share: Share) -> None:
        if job != self._job:
            return
        share = share.plus(self._of_tasks.pop((share.key, share.team), None))
        if share.lanes < self._layout.lanes(share.team):
            self._of_tasks[share.key, share.team] = share
            return
        for task, gpus in self._layout.task_gpus.items():
            if overlap(gpus, share.team):
                self._hosts.send(task, "concluded", job, share)

    def _concluded(self, job: int, share: Share) -> None:
        for worker in self._workers if job == self._job else ():
            if overlap(worker.gpus, share.team):
                self._tell_worker(worker.slot, share)
