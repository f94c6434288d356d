"""How much one job lost beside the others, and to which of them."""

from dataclasses import dataclass

import numpy as np

from iobench.analysis.compare.comparison import SMALLEST_CHANGE
from iobench.analysis.diagnosis.finding import NOTABLE
from iobench.analysis.findings.too_short import FEWEST_STEPS
from iobench.patterns.together.jobs import UTILIZATION, ConcurrentJobs, Job
from iobench.results.measured.timeline import Floats

# One time or rate differs by less from run to run, with no neighbour at all.
_BY_CHANCE = 0.1
# Without a run alone, a job's own undisturbed time stands for one, if it has enough steps and this many seconds.
_FEWEST_SECONDS = 1.0
# The other jobs are blamed only if this share of the loss fits into the time in which one of them was active.
_IN_COMPANY = 0.5
# Others that move less than this share of a job's bytes, and make fewer requests too, cannot have crowded it out.
_ENOUGH_TO_HURT = 0.1


@dataclass(frozen=True)
class Interference:
    """One of a job's key figures, beside what it is undisturbed."""

    metric: str
    title: str
    shared: float
    undisturbed: float
    # False if `undisturbed` is from the parts of the same run in which no other job was active.
    is_from_alone: bool
    # The share of its speed that the job lost. It is below 0 where the job was faster.
    slowdown: float
    is_beyond_chance: bool
    # By job, its share of the loss. Empty where none did enough when the time was lost.
    blame: dict[str, float]


def key_figures(job: Job) -> dict[str, str]:
    """By metric, the titles of the figures that say how well a job did."""
    run = job.run
    found = {UTILIZATION: "GPUs busy"} if job.has_steps else {}
    for name, metric in run.catalogue.own.items():
        if metric.title and metric.better and metric.headline and metric.source == "measured" and run.metrics.get(name):
            found[name] = metric.title
    rates = {"read.throughput": "Read throughput", "write.throughput": "Write throughput"}
    return found or {name: title for name, title in rates.items() if run.metrics.get(name)}


def _utilization_in_peace(concurrent: ConcurrentJobs, job: Job) -> float | None:
    disturbed = job.seconds_in(stretch for other in concurrent.beside(job) for stretch in other.active)
    in_peace = (job.stepping - disturbed).clip(min=0)
    times, seconds = job.run.step_times(), float(in_peace.sum())
    # A job's own saves come when they will, so no part of its run stands for the whole.
    if times.saving or seconds < max(_FEWEST_SECONDS, FEWEST_STEPS * times.compute / times.steps):
        return None
    return job.busy_share(in_peace)


def _exposure(job: Job, metric: str) -> Floats:
    """The seconds of each bin in which the figure could suffer."""
    run = job.run
    if metric == UTILIZATION:
        return job.stalled
    spans = run.catalogue.spans_of(metric, run.measurement.spans)
    return run.coverage(spans) if spans else job.seconds_in(job.active)


def _could_hurt(suspects: list[Job], job: Job) -> bool:
    moved, requests = sum(other.rate for other in suspects), sum(other.request_rate for other in suspects)
    return moved >= _ENOUGH_TO_HURT * job.rate or requests >= job.request_rate


def _blame(concurrent: ConcurrentJobs, job: Job, exposure: Floats, seconds_lost: float) -> dict[str, float]:
    """Jobs on the same storage come first. Only where none of those was active can it be one on another."""
    width, others = job.run.measurement.timeline.width, concurrent.beside(job)
    others = [other for other in others if not other.run.does_no_io and job.seconds_in(other.active) @ exposure > 0]
    for suspects in ([other for other in others if other.storages & job.storages], others):
        at_once = job.seconds_in(stretch for other in suspects for stretch in other.active) / width
        if not (suspects and _could_hurt(suspects, job)) or float(exposure @ at_once) < _IN_COMPANY * seconds_lost:
            continue
        # A job that only looks files up moves no bytes, and still counts where it is the only one.
        weights = np.array([job.seconds_in(other.active) * max(1.0, other.rate) for other in suspects])
        in_all = weights.sum(axis=0)
        charged = np.divide(weights, in_all, out=np.zeros_like(weights), where=in_all > 0) @ (exposure * at_once)
        found = {other.name: float(own / charged.sum()) for other, own in zip(suspects, charged, strict=True) if own}
        return dict(sorted(found.items(), key=lambda pair: -pair[1]))
    return {}


def _interference(concurrent: ConcurrentJobs, job: Job, name: str, title: str) -> Interference | None:
    metric, shared = job.run.catalogue.get(name), job.run.metrics[name]
    if job.alone:
        undisturbed = job.alone.metrics.get(name)
    else:
        undisturbed = _utilization_in_peace(concurrent, job) if name == UTILIZATION else None
    if metric is None or not undisturbed:
        return None
    slowdown = 1 - (shared / undisturbed if metric.better == "higher" else undisturbed / shared)
    exposure = _exposure(job, name)
    if name == UTILIZATION:
        is_beyond_chance, seconds_lost = slowdown >= NOTABLE, slowdown * job.run.step_times().total
    else:
        in_requests = job.run.total(job.run.measurement.traffic).seconds
        is_too_small = (shared - undisturbed if metric.timing else slowdown * in_requests) < SMALLEST_CHANGE
        is_beyond_chance, seconds_lost = slowdown >= _BY_CHANCE and not is_too_small, slowdown * float(exposure.sum())
    blame = _blame(concurrent, job, exposure, seconds_lost) if is_beyond_chance else {}
    return Interference(name, title, shared, undisturbed, job.alone is not None, slowdown, is_beyond_chance, blame)


def interferences(concurrent: ConcurrentJobs, job: Job) -> list[Interference]:
    """For each key figure whose undisturbed value is known."""
    return list(filter(None, (_interference(concurrent, job, name, title) for name, title in key_figures(job).items())))


def main_interference(concurrent: ConcurrentJobs, job: Job) -> Interference | None:
    """That of the first figure that suffered, or else of the first."""
    found = interferences(concurrent, job)
    return min(
        found, key=lambda interference: (not interference.blame, not interference.is_beyond_chance), default=None
    )
