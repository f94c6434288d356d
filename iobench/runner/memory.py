"""The memory that a run takes on one host at its peak: all its processes' resident pages together."""

from iobench.base.units import KIB, MIB
from iobench.patterns.plan import Plan

# Measured with Python 3.11 on x86-64, before any buffers.
WORKER = 56 * MIB
# It has Arrow loaded by the time it saves, and its fork server holds what a worker begins with.
_TASK = 150 * MIB + WORKER
# A GPU's tasks, tallies and timeline in its worker, and those of each request that it can have under way.
_GPU, _REQUEST = 12 * KIB, 4 * KIB
# Task 0 merges every GPU's timeline, of all hosts.
_GPU_IN_RESULT = 8 * KIB


def peak(plan: Plan, all_gpus: int, gpus: int, workers: int) -> int:
    """`gpus` and `workers` are this host's. Data is prepared before the run, so those buffers do not add up."""
    processes = _TASK + workers * WORKER + (1 + workers) * plan.client_bytes
    bookkeeping = all_gpus * _GPU_IN_RESULT + gpus * (_GPU + _REQUEST * (plan.workload.in_flight or 1))
    preparing = min(workers, plan.prepared_objects) * plan.preparing_bytes
    return processes + bookkeeping + max(gpus * plan.buffer_bytes_per_gpu, preparing)


def side_by_side(peaks: list[int]) -> int:
    """Of patterns that run at once. Each has its own workers, and all have the one task."""
    return sum(peaks) - (len(peaks) - 1) * _TASK
