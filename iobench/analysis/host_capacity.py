"""What a host's cores can drive, and how many such hosts a load needs."""

import math
from typing import NamedTuple

from iobench.results.host_capacity import Driven, HostCapacity

# A host is counted on for this share of its figure, which is good to about a quarter.
USABLE_SHARE = 0.75


class CoreTimes(NamedTuple):
    """Seconds of one flat-out load, summed over the host's cores."""

    # Those that iobench's workers were charged with.
    own: float
    # Those beyond what the host uses at rest. They include the work of the kernel's and a mount's own threads.
    busy: float
    # Those that the workers could have had too.
    idle: float


def driven(requests: int, size: int, seconds: float, cores: CoreTimes) -> Driven:
    reached = requests / seconds
    possible = reached * (1 + max(0.0, cores.idle) / max(cores.own, cores.busy))
    return Driven(request_bytes=size / requests, reached=reached, possible=possible)


def throughput_of(capacity: HostCapacity, operation: str, request_bytes: float) -> float:
    """One host's bytes a second. A request costs a fixed time, and one for each of its bytes."""
    small = capacity.small_reads
    large = capacity.large_reads if operation == "read" else capacity.writes
    if request_bytes >= large.request_bytes:
        return large.possible_throughput
    if request_bytes <= small.request_bytes:
        return request_bytes * small.possible
    share = (request_bytes - small.request_bytes) / (large.request_bytes - small.request_bytes)
    return request_bytes / ((1 - share) / small.possible + share / large.possible)


def hosts_for(full_hosts: float) -> int:
    """Takes the load, as the number of hosts that it would keep wholly busy."""
    return max(1, math.ceil(full_hosts / USABLE_SHARE))
