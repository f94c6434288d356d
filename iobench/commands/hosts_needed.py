"""The part of `iobench plan` that says how many hosts can send a pattern's load."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from iobench.analysis.host_capacity import USABLE_SHARE, hosts_for, throughput_of
from iobench.base.units import counted, format_rate
from iobench.base.urls import scheme_of
from iobench.engine.io.target_registry import make_target
from iobench.engine.io.target_spec import TargetSpec
from iobench.engine.runtime import Runtime
from iobench.patterns.composite import Composite
from iobench.patterns.pattern import BasePattern
from iobench.patterns.plan import Plan
from iobench.results.files import host_capacity_files
from iobench.results.host_capacity import HostCapacity
from iobench.runner.planning import PlannedRun, requirements_of


class _Load(NamedTuple):
    spec: TargetSpec
    operation: str
    request_bytes: float
    # The bytes a second that the pattern sets or requires. 0 where it does neither.
    rate: float
    # Loads of different jobs run at once. Those of one job take turns, unless each has a pace.
    job: str
    is_paced: bool


def _required(pattern: BasePattern, plan: Plan, operation: str, request_bytes: float) -> Iterator[float]:
    bytes_each = {
        f"{operation}.throughput": 1,
        f"{operation}.throughput_per_gpu": pattern.gpus,
        f"{operation}.throughput_worst_gpu": pattern.gpus,
        f"{operation}.requests_per_second": request_bytes if request_bytes < math.inf else 0,
    }
    for clause in requirements_of(pattern):
        timed, size = plan.timed_transfers.get(clause.name, ("", 0))
        if clause.relation in (">", ">=") and clause.name in bytes_each:
            yield clause.limit * bytes_each[clause.name]
        elif clause.relation in ("<", "<=") and timed == operation and clause.limit > 0:
            yield size / clause.limit


def _loads(pattern: BasePattern, plan: Plan) -> Iterator[_Load]:
    if isinstance(pattern, Composite):
        for member in pattern.at_once():
            yield from (load._replace(job=member.scope) for load in _loads(member.pattern, plan.members[member.scope]))
        return
    if plan.workload.code:
        # What the user's code costs is not known.
        return
    spec, metrics = next(iter(pattern.named_targets().values())).target, plan.metrics
    paces = plan.paces or {"read": metrics.get("read.demand_per_gpu", 0) * pattern.gpus}
    for operation in ("read", "write"):
        size, requests = metrics.get(f"{operation}.bytes", 0), metrics.get(f"{operation}.requests")
        request_bytes = plan.request_bytes.get(operation) or (size / requests if size and requests else math.inf)
        pace = paces.get(operation, 0.0)
        if size or pace or operation in plan.request_bytes:
            rate = max([pace, *_required(pattern, plan, operation, request_bytes)])
            yield _Load(spec, operation, request_bytes, rate, "", is_paced=pace > 0)


def _checked_for(spec: TargetSpec, checks: Sequence[HostCapacity]) -> HostCapacity | None:
    """The target's own check, or else the latest with the same kind of storage and client."""
    client = make_target(spec, Runtime()).client
    alike = [check for check in checks if scheme_of(check.url) == spec.scheme and check.client == client]
    return next((check for check in alike if check.url == spec.label), next(iter(alike), None))


def _source(capacity: HostCapacity) -> str:
    cores = counted(capacity.cores, "core")
    return f"{capacity.host} ({cores}), as checked on {capacity.url} on {capacity.date.partition('T')[0]}"


def with_hosts_needed(run: PlannedRun) -> PlannedRun:
    """It adds `plan.hosts` where that is known, and a note in any case."""
    loads = [load for load in _loads(run.pattern, run.plan) if make_target(load.spec, Runtime()).stores_bytes]
    checks, notes = host_capacity_files.saved(), list[str]()
    # In hosts that are wholly busy: the loads with a pace, and by job the largest of the others.
    paced, in_turns = 0.0, dict[str, float]()
    for load in loads:
        if (capacity := _checked_for(load.spec, checks)) is None:
            note = "It is not known how many hosts can send this load. `iobench check` on the target finds out."
            return run._replace(notes=[*run.notes, note])
        of_a_host = throughput_of(capacity, load.operation, load.request_bytes)
        if load.is_paced:
            paced += load.rate / of_a_host
        else:
            in_turns[load.job] = max(in_turns.get(load.job, 0.0), load.rate / of_a_host)
        usable = format_rate(USABLE_SHARE * of_a_host)
        if load.rate:
            notes.append(f"The {load.operation}s must reach {format_rate(load.rate)}, and one host sends {usable}.")
        else:
            notes.append(f"The {load.operation}s have no set rate, so take a host for each {usable} that you expect.")
        notes.append(f"That is {USABLE_SHARE:.0%} of what the cores can drive on {_source(capacity)}.")
    if full_hosts := paced + sum(in_turns.values()):
        run.plan.metrics["plan.hosts"] = hosts_for(full_hosts)
    # A sentence that comes several times stands at its last place.
    said = " ".join(reversed(dict.fromkeys(reversed(notes))))
    return run._replace(notes=[*run.notes, said]) if said else run
