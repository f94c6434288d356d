"""`iobench plan`."""

from collections import Counter
from dataclasses import asdict
from typing import Any

import click

from iobench.analysis.metrics.catalogue import Catalogue
from iobench.base.units import counted, format_rate, format_size
from iobench.cli import options
from iobench.cli.terminal import documents as terminal
from iobench.patterns.pattern import Pattern, Plan
from iobench.results.summary import FORMAT
from iobench.runner.planning import make_plan, metrics_in_turn

_WORKLOAD = {"dataset.bytes": "Dataset", "read.demand_per_gpu": "Demand per GPU", "steps": "Steps"}
_NEEDS = {
    "read.bytes": "Bytes to read",
    "read.requests": "Read requests, about",
    "write.bytes": "Bytes to write",
    "write.requests": "Write requests",
    "plan.memory": "Memory, on one host",
    "plan.time": "Time, at least",
}


def inspected(pattern: Pattern) -> Pattern:
    # These take a moment to import, which a plain plan need not wait for.
    from iobench.commands.run import inspect_data
    from iobench.runner.session import in_session

    return in_session(lambda session: inspect_data(session, pattern))


@click.command("plan")
@click.argument("pattern")
@options.target
@options.gpus
@options.settings
@click.option("--inspect", is_flag=True, help="Look at an existing dataset: its format, shards and samples.")
@options.as_json
def command(
    pattern: str, target: str | None, gpus: str | None, settings: tuple[str, ...], inspect: bool, as_json: bool
) -> None:
    """Print the bytes, demand, requests, memory and time that PATTERN needs.

    No storage is touched, unless --inspect reads an existing dataset.
    """
    source = options.pattern_source(pattern, target, gpus, settings)
    groups = source.groups()
    patterns = {name: group.build().model_copy(update={"name": name}) for name, group in groups.items()}
    if not groups:
        built = inspected(source.build()) if inspect else source.build()
        groups, patterns = {built.name: source}, {built.name: built}
    plans = {name: make_plan(built) for name, built in patterns.items()}
    for name, plan in plans.items():
        plan.assumptions += groups[name].notes
    if not as_json:
        for name, plan in plans.items():
            _print(patterns[name], plan)
        return
    each = [_as_json(patterns[name], plan) for name, plan in plans.items()]
    tests = [{"name": name} | found for name, found in zip(plans, each, strict=True)]
    options.print_json(
        {"format": FORMAT} | ({"metrics": metrics_in_turn(plans), "tests": tests} if each[1:] else each[0])
    )


def _as_json(built: Pattern, plan: Plan) -> dict[str, Any]:
    resolved = built.model_dump(mode="json", exclude_none=True)
    found = {"dataset": asdict(plan.survey)} if plan.survey else {}
    return {"metrics": plan.metrics, "assumptions": plan.assumptions, "pattern": resolved} | found


def _print(built: Pattern, plan: Plan) -> None:
    terminal.say(f"{built.name}: {built.pattern} on {counted(built.gpus, 'GPU')}", "bold")
    if plan.survey:
        terminal.say(str(plan.survey))
    catalogue = Catalogue(built.metric_definitions)
    for member in next(iter(built.stages()), ()):
        _print(member.pattern, make_plan(member.pattern))
    if built.members():
        terminal.say("In all", "bold")
    titles = _WORKLOAD | {name: metric.title for name, metric in catalogue.own.items() if metric.title} | _NEEDS
    rows = [
        [title, catalogue.shown(name, plan.metrics[name])] for name, title in titles.items() if plan.metrics.get(name)
    ]
    if demand := plan.metrics.get("read.demand_per_gpu"):
        rows.insert(2, ["Demand in all", format_rate(demand * built.gpus)])
    space: Counter[str] = Counter()
    for name, size in plan.stored.items():
        space[built.named_targets()[name].target.label] += size
    rows += [["Space, at most", f"{format_size(size)} on {label}"] for label, size in space.items()]
    terminal.table(rows)
    for note in plan.assumptions:
        terminal.say(note, "dim")
