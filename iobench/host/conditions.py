"""What will spoil a trial before it begins: limits on a host, and hosts that differ."""

import os
import platform
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import metadata
from typing import NamedTuple

import psutil

from iobench.base.open_files import file_limit
from iobench.base.units import counted, format_size, some_of
from iobench.engine.runtime import MOST_IN_FLIGHT
from iobench.host import cgroups
from iobench.results.parts import TargetFacts

# A worker needs a file for each request in flight, and keeps half of its limit free.
_ENOUGH_FILES = 2 * MOST_IN_FLIGHT
# A limit above this share of the host's memory or cores only sets some aside for the system.
_NEARLY_ALL = 0.9
# These options name the client or its server, and differ between hosts that are set up alike.
_OF_ONE_HOST = {"addr", "clientaddr", "mountaddr", "mountport", "port", "localports", "user_id", "group_id", "fd"}
_OF_ONE_HOST |= {"size", "nr_inodes", "lowerdir", "upperdir", "workdir"}


class Conditions(NamedTuple):
    """Of one task."""

    cores: frozenset[int]
    host_cores: int
    host_memory: int
    limits: cgroups.CgroupLimits
    open_files: int
    version: str
    # By target: the kind of its mount, and its options.
    mounts: Mapping[str, frozenset[str]]


def _mount_of(target: TargetFacts) -> frozenset[str]:
    options = (target.mount_options or {}).items()
    named = (f"{name}={value}" if value else name for name, value in options if name not in _OF_ONE_HOST)
    return frozenset([f"type={target.kind}", *named])


def here(targets: Iterable[TargetFacts]) -> Conditions:
    return Conditions(
        frozenset(os.sched_getaffinity(0)),
        os.cpu_count() or 1,
        psutil.virtual_memory().total,
        cgroups.limits(),
        file_limit(),
        f"iobench {metadata.version('iobench')} on Python {'.'.join(platform.python_version_tuple()[:2])}",
        {target.url: _mount_of(target) for target in targets if target.mount_point},
    )


def _of_host(tasks: Sequence[Conditions]) -> Iterator[str]:
    first, cores = tasks[0], frozenset[int]().union(*(task.cores for task in tasks))
    if len(cores) < _NEARLY_ALL * first.host_cores:
        yield (
            f"iobench is bound to {len(cores)} of {counted(first.host_cores, 'core')}, and may be the limit. "
            "Start it with `mpirun --bind-to none` or `srun --cpu-bind=none --exclusive`."
        )
    quota = min((task.limits.cores for task in tasks if task.limits.cores), default=None)
    if quota and quota < _NEARLY_ALL * len(cores):
        yield (
            f"a cgroup limits iobench to the time of {quota:.3g} of {counted(len(cores), 'core')}, and its pauses "
            "look like slow storage. Raise the container's or the job's CPU limit."
        )
    memory = min((task.limits.memory for task in tasks if task.limits.memory), default=None)
    if memory and memory < _NEARLY_ALL * first.host_memory:
        yield (
            f"a cgroup limits memory to {format_size(memory)} of {format_size(first.host_memory)}, page cache "
            "included. Raise that limit to what your job will have."
        )
    if (files := min(task.open_files for task in tasks)) < _ENOUGH_FILES:
        yield (
            f"the hard limit of {files:,} open files may be too low for many readers. "
            f"Raise `ulimit -Hn` to {_ENOUGH_FILES:,} or more."
        )


def _hosts_by_text(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    hosts = defaultdict(list)
    for host, text in dict.fromkeys(pairs):
        hosts[text].append(host)
    return hosts


def _differences(pairs: Iterable[tuple[str, str]]) -> str | None:
    alike = _hosts_by_text(pairs)
    return "; ".join(f"{text} on {some_of(hosts)}" for text, hosts in alike.items()) if len(alike) > 1 else None


def warnings(tasks: Sequence[tuple[str, Conditions]]) -> list[str]:
    """`tasks` pairs each one's host with its conditions. Hosts that are alike share a warning."""
    by_host = defaultdict(list)
    for host, task in tasks:
        by_host[host].append(task)
    of_hosts = _hosts_by_text((host, text) for host, own in by_host.items() for text in _of_host(own))
    found = [f"On {some_of(hosts)}, {text}" for text, hosts in of_hosts.items()]
    if versions := _differences((host, task.version) for host, task in tasks):
        found.append(f"The hosts differ in version: {versions}. Install the same on all.")
    for url in tasks[0][1].mounts:
        mounts = [(host, task.mounts[url]) for host, task in tasks if url in task.mounts]
        common = frozenset.intersection(*(options for _, options in mounts))
        if odd := _differences((host, ",".join(sorted(own - common)) or "none of these") for host, own in mounts):
            found.append(f"The hosts differ in the mount options of {url}: {odd}. Mount it alike on all.")
    return found
