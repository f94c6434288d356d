"""`iobench plan`."""

import math
from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, NamedTuple

from iobench.base.errors import StorageError
from iobench.base.units import format_size
from iobench.commands.given import Given
from iobench.commands.hosts_needed import with_hosts_needed
from iobench.config.patterns import PatternSource
from iobench.engine.io.target_registry import make_target
from iobench.engine.io.target_spec import TargetSpec
from iobench.engine.runtime import Runtime
from iobench.patterns.abilities import Inspects
from iobench.patterns.composite import Composite
from iobench.patterns.pattern import BasePattern
from iobench.results.summary import FORMAT
from iobench.runner.planning import PlannedRun, may_keep_versions

if TYPE_CHECKING:
    from iobench.runner.session import Session


def built(source: PatternSource, inspect: bool) -> BasePattern:
    """With `inspect`, after the look at existing data that a run begins with. Nothing is written."""
    pattern = source.build()
    if not (inspect and isinstance(pattern, Inspects)):
        return pattern
    # It takes a moment to import, which a plain plan need not wait for.
    from iobench.runner.event_loop import in_session

    existing = {name: use.target for name, use in pattern.named_targets().items() if use.role == "read-only"}

    async def look(session: "Session") -> BasePattern:
        return await pattern.inspect({name: await session.open_targets.connection(at) for name, at in existing.items()})

    return in_session(lambda session: session.hosts.on_root(lambda: look(session)))


def plan(given: Given, inspect: bool = False) -> list[PlannedRun]:
    """One for each of a recipe's groups, which run one after another. Any other source has one."""
    source = given.pattern()
    groups = source.groups().items()
    of_groups = [PlannedRun.of(group.build().model_copy(update={"name": name}), group.notes) for name, group in groups]
    runs = of_groups or [PlannedRun.of(built(source, inspect), source.notes)]
    runs = list(map(with_hosts_needed, runs))
    return [_with_stores_asked(run) if inspect else _with_stores_unasked(run) for run in runs]


class _Bucket(NamedTuple):
    """A target whose store may keep what the run deletes."""

    spec: TargetSpec
    # The names of the places that lie in it.
    places: list[str]


def _buckets(run: PlannedRun) -> list[_Bucket]:
    found: dict[tuple[str, str], _Bucket] = {}
    for name in run.plan.written:
        spec = run.pattern.named_targets()[name].target
        if may_keep_versions(make_target(spec, Runtime())):
            found.setdefault((spec.url, spec.server), _Bucket(spec, [])).places.append(name)
    return list(found.values())


def _written_in_all(run: PlannedRun, name: str) -> float:
    """A member that also runs alone writes all once more."""
    alone = run.pattern.afterwards() if isinstance(run.pattern, Composite) else []
    again = (
        (f"{one.name}.{place}", size) for one in alone for place, size in run.plan.members[one.scope].written.items()
    )
    return run.plan.written[name] + sum(size for place, size in again if place == name)


def _with_stores_unasked(run: PlannedRun) -> PlannedRun:
    notes = list(run.notes)
    for spec, places in _buckets(run):
        label, size = spec.label, sum(_written_in_all(run, name) for name in places)
        amount = "which only the run can count" if size == math.inf else format_size(size)
        if size == math.inf:
            notes.append(f"If {label} is versioned, what the run replaces takes space for about a second longer.")
        notes.append(
            f"If {label} keeps deleted objects and iobench may not remove them, all that the run writes stays: "
            f"{amount}. With --inspect, the store is asked."
        )
    return run._replace(notes=notes)


def _with_stores_asked(run: PlannedRun) -> PlannedRun:
    if not (buckets := _buckets(run)):
        return run
    from iobench.runner.event_loop import in_session

    return in_session(lambda session: session.hosts.on_root(lambda: _ask_stores(session, run, buckets)))


async def _ask_stores(session: "Session", run: PlannedRun, buckets: list[_Bucket]) -> PlannedRun:
    """The space becomes what the run will really take there."""
    from iobench.runner.storage.retention import look_up

    found, notes, are_all_known = run.plan, list(run.notes), True
    retained: list[float] = []
    for spec, places in buckets:
        try:
            keeping = await look_up(await session.open_targets.connection(spec))
        except StorageError as error:
            notes.append(f"It is not known whether {spec.label} keeps what is deleted: {error}.")
            are_all_known = False
            continue
        written = {name: _written_in_all(run, name) if keeping.retention else found.written[name] for name in places}
        stored = sum(found.stored.get(name, 0) for name in places)
        notes += filter(None, [keeping.note(spec.label, sum(written.values()), stored)])
        if keeping.retention and not keeping.retention.is_certain:
            are_all_known = False
        elif keeping.retention or keeping.versions:
            found.stored |= {name: round(size) for name, size in written.items() if size < math.inf}
            retained += written.values() if keeping.retention else []
    found.metrics["plan.space"] = sum(found.stored.values())
    if are_all_known:
        found.metrics.pop("plan.space_with_versions", None)
    if retained and sum(retained) < math.inf:
        found.metrics["plan.retained_bytes"] = sum(retained)
    return run._replace(notes=notes)


def metrics_of(runs: list[PlannedRun]) -> dict[str, float]:
    if len(runs) == 1:
        return runs[0].plan.metrics
    joined: dict[str, Callable[[list[float]], float]] = {"plan.space": max, "plan.memory": max, "plan.time": sum}
    joined |= {"plan.space_with_versions": max, "plan.retained_bytes": sum, "plan.hosts": max}
    values = {name: [run.plan.metrics[name] for run in runs if name in run.plan.metrics] for name in joined}
    in_all = {name: joined[name](of_runs) for name, of_runs in values.items() if of_runs}
    if "plan.space_with_versions" in in_all:
        in_all["plan.space_with_versions"] = max(in_all["plan.space_with_versions"], in_all["plan.space"])
    return in_all | {
        f"tests.{run.pattern.name}.{name}": value for run in runs for name, value in run.plan.metrics.items()
    }


def _as_json(run: PlannedRun) -> dict[str, Any]:
    pattern, found = run.pattern.model_dump(mode="json", exclude_none=True), run.plan
    dataset = {"dataset": asdict(found.survey)} if found.survey else {}
    return {"metrics": found.metrics, "assumptions": [*found.assumptions, *run.notes], "pattern": pattern} | dataset


def as_json(runs: list[PlannedRun]) -> dict[str, Any]:
    if len(runs) == 1:
        return {"format": FORMAT} | _as_json(runs[0])
    tests = [{"name": run.pattern.name} | _as_json(run) for run in runs]
    return {"format": FORMAT, "metrics": metrics_of(runs), "tests": tests}
