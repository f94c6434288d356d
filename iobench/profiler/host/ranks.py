"""Which rank each of a host's processes belongs to."""

from collections.abc import Collection
from typing import NamedTuple

from iobench.profiler.tracing.job_state import Process

# The best evidence first, and whether it counts over the whole job.
_VARIABLES = {"RANK": True, "LOCAL_RANK": False, "MPI_RANK": True}


class Ranks(NamedTuple):
    # The job's own number for each rank. Here they are counted from 0.
    numbers: list[int]
    # By process: its own number for its rank, where it has one, and the rank that it is counted with.
    given: dict[int, int | None]
    places: dict[int, int]
    are_the_jobs: bool


def find_ranks(processes: Collection[Process], stepping: Collection[int], task: int | None) -> Ranks:
    """`task` is this copy's number, if a launcher started several. A process without a rank goes with the first."""
    # A launcher's own RANK counts the hosts, as under Kubeflow.
    launched = {process.number for process in processes if process.variable("LOCAL_RANK") is not None}
    of_ranks = launched | set(stepping) if launched else {process.number for process in processes}
    given: dict[int, int | None]
    for name, are_the_jobs in _VARIABLES.items():
        given = {one.number: one.variable(name) if one.number in of_ranks else None for one in processes}
        if numbers := sorted({rank for rank in given.values() if rank is not None}):
            places = {number: 0 if rank is None else numbers.index(rank) for number, rank in given.items()}
            return Ranks(numbers, given, places, are_the_jobs)
    # Each process that takes steps then stands for a GPU.
    order = {number: index for index, number in enumerate(sorted(stepping))}
    places = {
        process.number: next((order[one.number] for one in process.lineage if one.number in order), 0)
        for process in processes
    }
    if task is not None and len(order) <= 1:
        return Ranks([task], given, places, True)
    return Ranks(list(range(max(1, len(order)))), given, places, False)
