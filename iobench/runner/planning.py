"""What a pattern needs, worked out without touching any storage, and whether a host has it."""

import math
import os
import platform
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import psutil

from iobench.analysis.checks import parse_requirement
from iobench.analysis.job.needs import Goal
from iobench.analysis.metrics.catalogue import Catalogue
from iobench.base.errors import RunError
from iobench.base.open_files import file_limit, too_many
from iobench.base.units import ceil_div, format_size
from iobench.engine.io.target_registry import make_target
from iobench.engine.runtime import Runtime
from iobench.host import cgroups
from iobench.patterns.pattern import Pattern, Plan, TargetUse
from iobench.patterns.registry import definitions_for
from iobench.results.parts import TargetFacts
from iobench.runner import memory, preparation


def make_plan(pattern: Pattern, places: Mapping[str, TargetUse] | None = None) -> Plan:
    """`places` are the pattern's, with what was found out about them."""
    places = places or pattern.named_targets()
    targets = {name: make_target(place.target, Runtime()) for name, place in places.items()}
    plan = pattern.plan(targets)
    if pattern.members():
        return _with_members(plan, pattern)
    if (data := pattern.generated_data()) and "target" not in plan.stored:
        plan.stored["target"] = data.total_bytes
    plan.stored = {name: size for name, size in plan.stored.items() if targets[name].stores_bytes}
    if not any(target.stores_bytes for target in targets.values()):
        plan.buffer_bytes_per_gpu = 0
    plan.client_bytes = max(target.client_bytes for target in targets.values())
    if data and targets["target"].stores_bytes:
        plan.preparing_bytes = preparation.buffer_bytes(data, targets["target"])
        plan.prepared_objects = data.count
    if (objects := pattern.read_data()) and "target" in places:
        plan.assumptions += places["target"].target.notes_on_reading(objects.total_bytes / max(1, objects.count))
    readers = plan.workload.loader.readers if plan.workload.loader else 1
    for place in places.values():
        if place.target.cache:
            plan.buffer_bytes_per_gpu += readers * place.target.cache.block_size
    plan.metrics |= {
        "plan.space": sum(plan.stored.values()),
        "plan.memory": _peak_memory(pattern, plan),
        "plan.time": plan.seconds,
    }
    return plan


def _with_members(plan: Plan, pattern: Pattern) -> Plan:
    """The first line-up is taken to need the most space and memory."""
    rounds = [{member.scope: (member, make_plan(member.pattern)) for member in one} for one in pattern.stages()]
    first = rounds[0].values()
    for member, own in first:
        plan.stored |= {f"{member.name}.{place}": size for place, size in own.stored.items()}
        plan.metrics |= {f"{member.scope}.{name}": value for name, value in own.metrics.items()}
    for name in ("read.bytes", "write.bytes"):
        if all(own.metrics.keys() & {"read.bytes", "write.bytes"} for _, own in first):
            plan.metrics[name] = sum(own.metrics.get(name, 0) for _, own in first)
    plan.seconds = sum(max(member.start + own.seconds for member, own in one.values()) for one in rounds)
    sharers = len(first)
    peaks = [_peak_memory(member.pattern, own, sharers) for member, own in first]
    plan.metrics |= {
        "plan.space": sum(plan.stored.values()),
        "plan.memory": memory.side_by_side(peaks),
        "plan.time": plan.seconds,
    }
    return plan


def _peak_memory(pattern: Pattern, plan: Plan, sharers: int = 1) -> int:
    workers = min(processes_for(pattern, 1, sharers), pattern.gpus * pattern.most_parts())
    return memory.peak(plan, pattern.gpus, pattern.gpus, workers)


def metrics_in_turn(plans: Mapping[str, Plan]) -> dict[str, float]:
    """Of named runs that follow each other."""
    joined: dict[str, Callable[[list[float]], float]] = {"plan.space": max, "plan.memory": max, "plan.time": sum}
    in_all = {name: join([plan.metrics[name] for plan in plans.values()]) for name, join in joined.items()}
    return in_all | {
        f"tests.{test}.{name}": value for test, plan in plans.items() for name, value in plan.metrics.items()
    }


def goal_of(pattern: Pattern) -> Goal:
    catalogue = Catalogue(definitions_for(pattern, pattern.require))
    return Goal.required_by(parse_requirement(name, text, catalogue) for name, text in pattern.require.items())


def processes_for(pattern: Pattern, tasks_on_host: int, sharers: int = 1) -> int:
    """For one task. `sharers` patterns, this one among them, run on its host at once."""
    if pattern.processes != "auto":
        return ceil_div(pattern.processes, tasks_on_host)
    # A launcher may have given each task its own cores already.
    own = len(os.sched_getaffinity(0))
    return max(1, min(own, int(_core_limit()) // tasks_on_host) // sharers)


def _core_limit() -> float:
    return max(1.0, min(os.cpu_count() or 1, cgroups.limits().cores or math.inf))


def available_memory() -> int:
    available = int(psutil.virtual_memory().available)
    return min(available, cgroups.limits().memory or available)


def describe_host() -> dict[str, Any]:
    return {
        "cores": len(os.sched_getaffinity(0)),
        "memory": psutil.virtual_memory().total,
        "kernel": platform.release(),
        "machine": platform.machine(),
    }


def check_room(needs: Sequence[tuple[TargetFacts, int]], peak: int) -> None:
    """`needs` pairs a target's facts with the bytes to be written there. Folders on one device add up."""
    by_device: Counter[object] = Counter()
    for facts, size in needs:
        if facts.free_bytes is None:
            continue
        device = id(facts) if facts.device is None else facts.device
        by_device[device] += size
        if by_device[device] > facts.free_bytes:
            raise RunError(
                f"the run needs {format_size(by_device[device])} of space on {facts.url}, which has "
                f"{format_size(facts.free_bytes)} free; make the pattern smaller, or choose another target"
            )
    in_ram = sum(size for facts, size in needs if facts.in_ram)
    if peak + in_ram > (available := available_memory()):
        raise RunError(
            f"the run needs {format_size(peak + in_ram)} of memory on this host, which has {format_size(available)}; "
            "lower gpus, readers or request_size, or use more hosts"
        )


def check_open_files(plan: Plan, gpus_of_worker: int) -> None:
    """The plain loader's readers all start at once, each with a file or a connection."""
    loader, limit = plan.workload.loader, file_limit()
    if loader and not loader.library and (readers := gpus_of_worker * loader.readers) > limit:
        raise RunError(f"one worker would have {readers:,} readers, and so {too_many()}, or use more hosts")
