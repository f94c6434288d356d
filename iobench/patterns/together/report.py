"""Who hurt whom, in words, tables and a chart."""

from collections import defaultdict
from itertools import pairwise

import numpy as np

from iobench.base.units import format_rate, format_share, format_time, some_of
from iobench.patterns.together.interference import Interference, interferences, key_figures, main_interference
from iobench.patterns.together.jobs import ConcurrentJobs, Job, scope_of, share_inside
from iobench.results.document import Block, Cell, LineChart, Link, ReportSection, Table
from iobench.results.measured.measurement import Stretch, length_of

# A smaller share of the blame is not worth a name.
_WORTH_NAMING = 0.1
# A set of active jobs that lasted for less of the run than this has too few requests for a row.
_WORTH_A_ROW = 0.02
_MOST_POINTS, _STEPS_A_POINT = 100, 4


def culprits(interference: Interference) -> str:
    named = {name: share for name, share in interference.blame.items() if share >= _WORTH_NAMING} or interference.blame
    if len(named) == 1:
        return next(iter(named))
    return " and ".join(f"{name} (about {share:.0%} of the loss)" for name, share in named.items())


def change_in_words(job: Job, interference: Interference) -> str:
    shared, undisturbed = (
        job.run.catalogue.shown(interference.metric, value) for value in (interference.shared, interference.undisturbed)
    )
    return (
        f"{shared}, against {undisturbed} {'alone' if interference.is_from_alone else 'while no other job was active'}"
    )


def _sentence(concurrent: ConcurrentJobs, job: Job) -> str:
    if job.run.measurement.cut_short:
        return f"{job.name} did not run to its end."
    interference = main_interference(concurrent, job)
    if interference is None:
        shown = (f"{title}: {job.run.shown(name)}." for name, title in key_figures(job).items())
        return f"{job.name} ran beside the others. {next(shown, 'It has no key figure.')}"
    figure = f"{interference.title}: {change_in_words(job, interference)}."
    if interference.blame:
        return (
            f"{job.name} lost {format_share(interference.slowdown)} of its speed to {culprits(interference)}. {figure}"
        )
    if interference.is_beyond_chance:
        return f"{job.name} was slower, but no other job did enough at the time to explain it. {figure}"
    return f"{job.name} lost nothing beyond chance. {figure}"


def headline(concurrent: ConcurrentJobs) -> list[str]:
    lines = [_sentence(concurrent, job) for job in concurrent.jobs.values()]
    ended = [job for job in concurrent.jobs.values() if not job.run.measurement.cut_short]
    if unknown := [job.name for job in ended if not job.alone and not main_interference(concurrent, job)]:
        lines.append(
            f"What the others cost {some_of(unknown)} is not known. A whole run with `alone: true` measures it."
        )
    return lines


def _jobs_table(concurrent: ConcurrentJobs) -> Table:
    rows: list[list[Cell]] = []
    for job in concurrent.jobs.values():
        known = {interference.metric: interference for interference in interferences(concurrent, job)}
        for name, title in key_figures(job).items():
            compared = ["–", "–", ""]
            if interference := known.get(name):
                lost = format_share(interference.slowdown) if interference.is_beyond_chance else "–"
                compared = [
                    job.run.catalogue.shown(name, interference.undisturbed),
                    lost,
                    culprits(interference) if interference.blame else "",
                ]
            rows.append([Link(job.name, scope_of(job.name)), title, job.run.shown(name), *compared])
    note = "Each job's own report is in the folder jobs.NAME. A loss that chance may explain is not shown."
    return Table(["Job", "Figure", "Together", "Undisturbed", "Speed lost", "To"], rows, note)


def _by_active_jobs(concurrent: ConcurrentJobs) -> dict[tuple[str, ...], list[Stretch]]:
    """The run's time, by the jobs that were active in it, in the order in which those sets first came."""
    edges = sorted({edge for job in concurrent.jobs.values() for stretch in job.active for edge in stretch})
    edges_of = {name: np.array(job.active).reshape(-1) for name, job in concurrent.jobs.items()}
    found = defaultdict(list)
    for start, end in pairwise(edges):
        # A job's starts and ends alternate, so an odd number of them before a moment means that it is active.
        active = tuple(name for name, own in edges_of.items() if np.searchsorted(own, start, side="right") % 2)
        found[active].append((start, end))
    return {names: own for names, own in found.items() if names and length_of(own) >= _WORTH_A_ROW * concurrent.end}


def _doing(job: Job, stretches: list[Stretch]) -> str:
    moved = share_inside(job.moved, job.seconds_in(stretches), job.seconds_in(job.active))
    rate = format_rate(moved / length_of(stretches))
    busy = job.busy_share(job.seconds_in(stretches)) if job.has_steps else None
    return rate if busy is None else f"{rate}, {busy:.0%} busy"


def _periods_table(concurrent: ConcurrentJobs) -> Table:
    rows: list[list[Cell]] = [
        [
            format_time(stretches[0][0]),
            format_time(length_of(stretches)),
            *(_doing(job, stretches) if name in names else "–" for name, job in concurrent.jobs.items()),
        ]
        for names, stretches in _by_active_jobs(concurrent).items()
    ]
    note = (
        "A row has all the time in which just these jobs were active, which may be in several pieces. A request's "
        "bytes are spread evenly over its time, so the rates are approximate. A loader's queue delays its stalls."
    )
    return Table(["First at", "Lasted", *concurrent.jobs], rows, note)


def _busy_chart(concurrent: ConcurrentJobs) -> list[Block]:
    stepping = [job for job in concurrent.jobs.values() if job.has_steps]
    if not stepping:
        return []
    # A point of less than a few steps would show only the rhythm of the batches.
    step = max(times.total / times.steps for times in (job.run.step_times() for job in stepping))
    points = int(np.clip(concurrent.end / (_STEPS_A_POINT * step), 2, _MOST_POINTS))
    windows = list(pairwise(np.linspace(0, concurrent.end, points + 1).tolist()))
    return [
        LineChart(
            "busy-over-time",
            "The share of time that each training job's GPUs computed. The bars show when each job was active.",
            "Time, seconds",
            [(start + end) / 2 for start, end in windows],
            "ratio",
            {
                f"{job.name}: GPUs busy": [job.busy_share(job.seconds_in([window])) for window in windows]
                for job in stepping
            },
            {f"{name} active": job.active for name, job in concurrent.jobs.items()},
        )
    ]


def sections(concurrent: ConcurrentJobs) -> list[ReportSection]:
    return [
        ReportSection("Who hurt whom", [_jobs_table(concurrent)]),
        ReportSection("Over time", [*_busy_chart(concurrent), _periods_table(concurrent)]),
    ]
