"""The legs of a sync: their times, which of them is longest, and what the wait costs."""

from statistics import fmean
from typing import NamedTuple

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.finding import NOTABLE, Finding
from iobench.analysis.diagnosis.kinds import TooLittleWork
from iobench.analysis.findings.too_short import FEWEST_STEPS, TOO_SHORT
from iobench.analysis.hooks import Turn, in_turn
from iobench.analysis.run import Run
from iobench.base.units import counted, format_share
from iobench.results.document import Cell, ReportSection, Table
from iobench.results.metric import Metric, Timing

# The names of the spans, and of the requests that are made in them.
PUBLISH, NOTICE, LOAD = "publish", "notice", "load"
_TIME = "sync.time"


class _Leg(NamedTuple):
    span: str
    title: str
    # The metric of its rate, if it moves bytes.
    rate: str | None
    remedy: str

    @property
    def metric(self) -> str:
        return f"sync.{self.span}_time"


_LEGS = (
    _Leg(PUBLISH, "Publishing", "write.throughput", "Raise `writers`, or get storage that writes faster."),
    _Leg(NOTICE, "Noticing", None, "Lower `poll_time`. On NFS, mount with `lookupcache=positive`."),
    _Leg(
        LOAD,
        "Loading",
        "read.throughput",
        "Raise `readers`, get storage that reads faster, or have one replica read and send the weights to the others.",
    ),
)
DEFINITIONS = {
    _TIME: Metric("seconds", "lower", title="Weight sync", timing=Timing((PUBLISH, NOTICE, LOAD))),
    **{leg.metric: Metric("seconds", "lower", headline=False, timing=Timing((leg.span,))) for leg in _LEGS},
}


def metrics(run: Run) -> dict[str, float]:
    """Means over the versions that reached the servers."""
    if not (syncs := len(run.phase_times(LOAD))):
        return {}
    found = {leg.metric: fmean(run.phase_times(leg.span)[:syncs]) for leg in _LEGS}
    return found | {_TIME: sum(found.values())}


def _longest(run: Run) -> _Leg:
    return max(_LEGS, key=lambda leg: run.metrics[leg.metric])


def _share(run: Run, leg: _Leg) -> str:
    return format_share(run.metrics[leg.metric] / (run.metrics[_TIME] or 1.0))


def _rate(run: Run, leg: _Leg) -> str:
    return run.shown(leg.rate) if leg.rate else ""


def headline(run: Run) -> list[str]:
    if _TIME not in run.metrics:
        return []
    leg = _longest(run)
    found = [
        f"The last server had the weights {run.shown(_TIME)} after a publish began. {leg.title} took "
        f"{_share(run, leg)} of that."
    ]
    if busy := run.metrics.get("gpu.utilization"):
        found.append(f"{counted(run.gpus, 'GPU')} waited for it {format_share(1 - busy)} of the time.")
    return found


def sections(run: Run) -> list[ReportSection]:
    if _TIME not in run.metrics:
        return []
    rows: list[list[Cell]] = [[leg.title, run.shown(leg.metric), _share(run, leg), _rate(run, leg)] for leg in _LEGS]
    note = "Each is a mean over the versions, until the last GPU was done with it."
    return [ReportSection("Where a sync's time went", [Table(["Leg", "Time", "Share", "Rate in all"], rows, note)])]


def slow_sync(case: Case) -> Finding | None:
    run = case.run
    if _TIME not in run.metrics or not case.paced or case.waiting < NOTABLE:
        return None
    leg = _longest(run)
    rate = f", at {rate} in all" if (rate := _rate(run, leg)) else ""
    evidence = f"A sync took {run.shown(_TIME)}. {leg.title} took {run.shown(leg.metric)} of that{rate}."
    return Finding("slow-sync", "GPUs wait for the weights to reach the servers", evidence, leg.remedy, case.waiting)


@in_turn(Turn.TOO_SHORT)
def few_syncs(case: Case) -> Finding | None:
    if (syncs := len(case.run.phase_times(LOAD))) >= FEWEST_STEPS:
        return None
    evidence = f"It had {counted(syncs, 'sync')}, so one slow request weighs much."
    return TooLittleWork(TOO_SHORT, evidence, f"Raise `count` to {FEWEST_STEPS}.")
