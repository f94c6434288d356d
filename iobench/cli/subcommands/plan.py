"""`iobench plan`."""

from collections import Counter
from collections.abc import Sequence

import click

from iobench.analysis.metrics.catalogue import Catalogue
from iobench.base.units import counted, format_rate, format_size
from iobench.cli import options
from iobench.cli.terminal import documents as terminal
from iobench.commands import plan as planning
from iobench.patterns.composite import Composite
from iobench.patterns.pattern import BasePattern
from iobench.patterns.plan import Plan

_WORKLOAD = {"dataset.bytes": "Dataset", "read.demand_per_gpu": "Demand per GPU", "steps": "Steps"}
_NEEDS = {
    "read.bytes": "Bytes to read",
    "read.requests": "Read requests, about",
    "write.bytes": "Bytes to write",
    "write.requests": "Write requests",
    "plan.memory": "Memory, on one host",
    "plan.hosts": "Hosts, at least",
    "plan.time": "Time, at least",
}
_KEPT = {"plan.space_with_versions": "Space, if buckets keep versions", "plan.retained_bytes": "Left in the store"}


@click.command("plan")
@click.argument("pattern")
@options.target
@options.gpus
@options.settings
@click.option("--inspect", is_flag=True, help="Look at an existing dataset, and ask whether a bucket keeps versions.")
@options.as_json
def command(
    pattern: str, target: str | None, gpus: str | None, settings: tuple[str, ...], inspect: bool, as_json: bool
) -> None:
    """Print the bytes, demand, requests, memory, hosts and time that PATTERN needs.

    No storage is touched, unless --inspect looks at it. Nothing is written even then.
    """
    runs = planning.plan(options.given(pattern, target, gpus, settings), inspect)
    if as_json:
        options.print_json(planning.as_json(runs))
        return
    for run in runs:
        _print(run.pattern, run.plan, run.notes)


def _print(built: BasePattern, plan: Plan, notes: Sequence[str] = ()) -> None:
    terminal.say(f"{built.name}: {built.pattern} on {counted(built.gpus, 'GPU')}", "bold")
    if plan.survey:
        terminal.say(str(plan.survey))
    catalogue = Catalogue(built.metric_definitions)
    if isinstance(built, Composite):
        for member in built.at_once():
            _print(member.pattern, plan.members[member.scope])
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
    rows += [[title, format_size(plan.metrics[name])] for name, title in _KEPT.items() if name in plan.metrics]
    terminal.table(rows)
    for note in (*plan.assumptions, *notes):
        terminal.say(note, "dim")
