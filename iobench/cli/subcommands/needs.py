"""`iobench needs`."""

import shlex
from collections.abc import Callable
from typing import Any

import click

from iobench.analysis.job.needs import totals
from iobench.base.units import above_zero, parse_count, parse_number, parse_rate, parse_share, parse_time
from iobench.cli import options
from iobench.cli.terminal import documents as terminal
from iobench.commands.needs import needs as work_out
from iobench.reports.outline.needs import assumptions, kind_of_storage, outline, working
from iobench.results.summary import FORMAT


def _positive(name: str, metavar: str, parse: Callable[[object], float], text: str) -> Callable[[Any], Any]:
    return click.option(name, metavar=metavar, callback=options.parsed(above_zero(parse)), help=text)


@click.command("needs")
@click.argument("patterns", metavar="PATTERN...", nargs=-1, required=True)
@_positive("--goodput", "SHARE", parse_share, "The goal for saves. Default: the pattern's `require`, or 94%.")
@_positive("--utilization", "SHARE", parse_share, "The goal for reads. Default: the pattern's `require`, or 95%.")
@_positive("--load-time", "TIME", parse_time, "The goal for a cold start. Default: the pattern's `require`.")
@_positive("--restore-ratio", "N", parse_number, "How many times as fast as a save a restore is. Default: 1.")
@_positive("--local-rate", "RATE", parse_rate, "What a node-local tier gives each GPU. Default: as shared storage.")
@_positive("--gpus", "N", parse_count, "The size of the contract's trial. Default: the pattern's `gpus`.")
@options.target
@options.settings
@click.option("--inspect", is_flag=True, help="Look at an existing dataset, to learn its size and demand.")
@click.option("--out", metavar="FILE", help="Write a contract that asks for the trial's share, to a new file.")
@options.as_json
def command(
    patterns: tuple[str, ...],
    gpus: int | None,
    target: str | None,
    settings: tuple[str, ...],
    inspect: bool,
    out: str | None,
    as_json: bool,
    **goal: float | None,
) -> None:
    """Work out the bandwidth, request rate and capacity that the job in `job:` needs for a goal.

    Several patterns run side by side, such as a loader and a checkpoint. No storage is touched, unless --inspect reads
    an existing dataset.
    """
    needs = work_out([options.given(name, target, None, settings) for name in patterns], goal, inspect, gpus, out)
    if as_json:
        steps = [{"name": one.name, "job_gpus": one.need.facts.gpus, "working": working(one.need)} for one in needs]
        notes = (
            kind_of_storage(needs)
            + assumptions([one.need for one in needs])
            + [note for need in needs for note in need.assumptions]
        )
        options.print_json({"format": FORMAT, "metrics": totals(needs), "patterns": steps, "assumptions": notes})
    else:
        terminal.show(outline(needs))
    if out is not None:
        click.echo(f"Wrote {out}. Next: iobench validate {shlex.quote(out)} --dry-run", err=True)
