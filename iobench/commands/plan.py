"""`iobench plan`."""

from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from iobench.commands.given import Given
from iobench.config.patterns import PatternSource
from iobench.patterns.abilities import Inspects
from iobench.patterns.pattern import BasePattern
from iobench.results.summary import FORMAT
from iobench.runner.planning import PlannedRun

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
    return of_groups or [PlannedRun.of(built(source, inspect), source.notes)]


def metrics_of(runs: list[PlannedRun]) -> dict[str, float]:
    if len(runs) == 1:
        return runs[0].plan.metrics
    joined: dict[str, Callable[[list[float]], float]] = {"plan.space": max, "plan.memory": max, "plan.time": sum}
    in_all = {name: join([run.plan.metrics[name] for run in runs]) for name, join in joined.items()}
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
