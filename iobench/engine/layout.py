"""Which worker process, on which host, does the work of which GPU.

A lane is one GPU's portion of one worker. A worker has a lane for each of several GPUs, or, where workers
outnumber GPUs, a single lane that is one part of a GPU. A task is one iobench process, which starts workers.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple


def portion(total: int, index: int, count: int) -> range:
    """The `index`th of `count` near-equal stretches of range(total). The longer ones come first."""
    each, extra = divmod(total, count)
    start = index * each + min(index, extra)
    return range(start, start + each + (index < extra))


def apportion(total: int, weights: Sequence[int]) -> list[int]:
    """Whole numbers of at least 1 that add up to `total`, as nearly in proportion to the weights as can be."""
    exact = [total * weight / sum(weights) for weight in weights]
    counts = [max(1, int(share)) for share in exact]
    places = range(len(weights))
    while sum(counts) < total:
        counts[max(places, key=lambda at: exact[at] - counts[at])] += 1
    while sum(counts) > total:
        counts[max((at for at in places if counts[at] > 1), key=lambda at: counts[at] - exact[at])] -= 1
    return counts


def overlap(first: range, second: range) -> range:
    return range(max(first.start, second.start), min(first.stop, second.stop))


class Task(NamedTuple):
    host: str
    # Zero for a task that sits this run out.
    processes: int


@dataclass(frozen=True)
class Worker:
    task: int
    # Its place among the workers of its task.
    slot: int
    host: str
    gpus: range
    part: int = 0
    parts: int = 1


class Layout:
    def __init__(self, gpus: int, tasks: Sequence[Task], most_parts: int = 1) -> None:
        self.gpus = gpus
        self.workers: list[Worker] = []
        self.task_gpus: dict[int, range] = {}
        self.host_gpus: dict[str, range] = {}
        hosts = list(dict.fromkeys(task.host for task in tasks))
        working = [index for index, task in enumerate(tasks) if task.processes]
        by_host = sorted(working, key=lambda index: hosts.index(tasks[index].host))
        for position, index in enumerate(by_host):
            if own := portion(gpus, position, len(working)):
                host = tasks[index].host
                self.task_gpus[index] = own
                self.host_gpus[host] = range(self.host_gpus.get(host, own).start, own.stop)
                self._add_workers(index, host, own, min(tasks[index].processes, len(own) * most_parts))
        parts = [1] * gpus
        for worker in self.workers:
            parts[worker.gpus.start] = worker.parts
        self._lanes_before = [0, *accumulate(parts)]
        self._hosts = list(self.host_gpus)
        self._host_starts = [own.start for own in self.host_gpus.values()]

    def _add_workers(self, task: int, host: str, gpus: range, processes: int) -> None:
        if processes <= len(gpus):
            for slot in range(processes):
                own = portion(len(gpus), slot, processes)
                self.workers.append(Worker(task, slot, host, gpus[own.start : own.stop]))
            return
        # Every GPU gets as many workers as the next, so that none is slower for iobench's sake.
        parts = processes // len(gpus)
        for slot in range(parts * len(gpus)):
            gpu, part = divmod(slot, parts)
            self.workers.append(Worker(task, slot, host, gpus[gpu : gpu + 1], part, parts))

    def lanes(self, gpus: range) -> int:
        return self._lanes_before[gpus.stop] - self._lanes_before[gpus.start] if gpus else 0

    def host_of(self, gpu: int) -> str:
        return self._hosts[bisect_right(self._host_starts, gpu) - 1]

    def workers_of(self, task: int) -> list[Worker]:
        return [worker for worker in self.workers if worker.task == task]

    @property
    def stride(self) -> int:
        """Add this to a rank, going round, to reach a GPU on another host where there is one."""
        if len(self.host_gpus) == 1:
            return max(1, self.gpus // 2)
        return max(map(len, self.host_gpus.values()))
