"""What a pattern needs, worked out without touching any storage."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from iobench.analysis.checks import Requirement, parse_requirement
from iobench.analysis.metrics.catalogue import Catalogue
from iobench.base.units import ceil_div
from iobench.engine.io.target import Target
from iobench.engine.io.target_registry import make_target
from iobench.engine.runtime import Runtime
from iobench.host.resources import core_limit
from iobench.patterns.abilities import data_read_by
from iobench.patterns.composite import Composite, members_of
from iobench.patterns.pattern import BasePattern, Pattern, TargetUse
from iobench.patterns.plan import Plan
from iobench.patterns.registry import definitions_for
from iobench.results.storage_model import ProbedStorage
from iobench.runner import memory, preparation


class PlannedRun(NamedTuple):
    """A command plans each pattern once, before anything runs, and hands this down."""

    pattern: BasePattern
    plan: Plan
    # What the user should know about how its file was read.
    notes: Sequence[str] = ()
    # What an earlier repeat's probes got from the storage.
    probed: Sequence[ProbedStorage] = ()

    @classmethod
    def of(cls, pattern: BasePattern, notes: Sequence[str] = ()) -> "PlannedRun":
        return cls(pattern, make_plan(pattern), notes)


def make_plan(pattern: BasePattern, places: Mapping[str, TargetUse] | None = None) -> Plan:
    """`places` are the pattern's named targets, with what was found out about them."""
    places = places or pattern.named_targets()
    targets = {name: make_target(place.target, Runtime()) for name, place in places.items()}
    plan = pattern.plan(targets)
    if isinstance(pattern, Composite):
        return _with_members(plan, pattern, targets)
    assert isinstance(pattern, Pattern)
    if (data := pattern.generated_data()) and "target" not in plan.stored:
        plan.stored["target"] = data.total_bytes
    plan.stored = {name: size for name, size in plan.stored.items() if targets[name].stores_bytes}
    prepared = data.total_bytes if data else 0
    plan.written = {
        name: _written(plan, name, places, prepared)
        for name, place in places.items()
        if place.role != "read-only" and targets[name].stores_bytes
    }
    if not any(target.stores_bytes for target in targets.values()):
        plan.buffer_bytes_per_gpu = 0
    plan.client_bytes = max(target.client_bytes for target in targets.values())
    if data and targets["target"].stores_bytes:
        plan.preparing_bytes = preparation.buffer_bytes(data, targets["target"])
        plan.prepared_objects = data.count
    if (objects := data_read_by(pattern)) and "target" in places:
        plan.assumptions += places["target"].target.notes_on_reading(objects.total_bytes / max(1, objects.count))
    readers = plan.workload.loader.readers if plan.workload.loader else 1
    for place in places.values():
        if place.target.cache:
            plan.buffer_bytes_per_gpu += readers * place.target.cache.block_size
    if pattern.job and pattern.job.model:
        plan.metrics = pattern.job.model.metrics | plan.metrics
    plan.metrics |= {
        "plan.space": sum(plan.stored.values()),
        "plan.memory": _peak_memory(pattern, plan),
        "plan.time": plan.seconds,
    }
    _add_space_with_versions(plan, targets)
    return plan


def _written(plan: Plan, name: str, places: Mapping[str, TargetUse], prepared: int) -> float:
    stored = plan.stored.get(name, 0)
    if places[name].role == "dataset":
        return stored
    if name in plan.written:
        return max(stored, plan.written[name])
    if "write.bytes" not in plan.metrics or sum(place.role == "work" for place in places.values()) > 1:
        return math.inf
    return max(stored, plan.metrics["write.bytes"] + (prepared if name == "target" else 0))


def may_keep_versions(target: Target) -> bool:
    return target.stores_bytes and not target.process_local and target.spec.scheme != "file"


def _add_space_with_versions(plan: Plan, targets: Mapping[str, Target]) -> None:
    """Where it is not known how much a run writes, versions are removed while it runs."""
    counted = {
        name: size for name, size in plan.written.items() if size < math.inf and may_keep_versions(targets[name])
    }
    if (space := sum(({**plan.stored, **counted}).values())) > plan.metrics["plan.space"]:
        plan.metrics["plan.space_with_versions"] = space


def _with_members(plan: Plan, pattern: Composite, targets: Mapping[str, Target]) -> Plan:
    """Those that run at once are taken to need the most space and memory."""
    plan.members = {member.scope: make_plan(member.pattern) for member in members_of(pattern)}
    at_once = [(member, plan.members[member.scope]) for member in pattern.at_once()]
    for member, own in at_once:
        plan.stored |= {f"{member.name}.{place}": size for place, size in own.stored.items()}
        plan.written |= {f"{member.name}.{place}": size for place, size in own.written.items()}
        plan.metrics |= {f"{member.scope}.{name}": value for name, value in own.metrics.items()}
    for name in ("read.bytes", "write.bytes"):
        if all(own.metrics.keys() & {"read.bytes", "write.bytes"} for _, own in at_once):
            plan.metrics[name] = sum(own.metrics.get(name, 0) for _, own in at_once)
    plan.seconds = max(member.start + own.seconds for member, own in at_once)
    plan.seconds += sum(plan.members[member.scope].seconds for member in pattern.afterwards())
    peaks = [_peak_memory(member.pattern, own, sharers=len(at_once)) for member, own in at_once]
    plan.metrics |= {
        "plan.space": sum(plan.stored.values()),
        "plan.memory": memory.side_by_side(peaks),
        "plan.time": plan.seconds,
    }
    _add_space_with_versions(plan, targets)
    return plan


def _peak_memory(pattern: Pattern, plan: Plan, sharers: int = 1) -> int:
    workers = min(processes_for(pattern, 1, sharers), pattern.gpus * pattern.most_parts())
    return memory.peak(plan, pattern.gpus, pattern.gpus, workers)


def requirements_of(pattern: BasePattern) -> list[Requirement]:
    catalogue = Catalogue(definitions_for(pattern, pattern.require))
    return [parse_requirement(name, text, catalogue) for name, text in pattern.require.items()]


def processes_for(pattern: Pattern, tasks_on_host: int, sharers: int = 1) -> int:
    """For one task. `sharers` patterns, this one among them, run on its host at once."""
    if pattern.processes != "auto":
        return ceil_div(pattern.processes, tasks_on_host)
    return max(1, own_cores(tasks_on_host) // sharers)


def own_cores(tasks_on_host: int) -> int:
    """A launcher may have given each task its own already."""
    return max(1, min(len(os.sched_getaffinity(0)), int(core_limit()) // tasks_on_host))
