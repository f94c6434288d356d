"""What a sweep's points say together: its knees, how the storage scales, and the most GPUs that it feeds."""

from dataclasses import replace

from iobench.analysis.job import scaling
from iobench.analysis.job.model import JobModel
from iobench.analysis.job.needs import need_of
from iobench.analysis.job.spec import JobSpec
from iobench.analysis.metrics.catalogue import NEEDS
from iobench.base.section import plain_key
from iobench.base.units import counted, format_rate
from iobench.commands.of_a_result import job_model_of
from iobench.patterns.pattern import BasePattern
from iobench.results.parts import Check
from iobench.results.storage_model import ProbedStorage, StorageModel, probe_of
from iobench.results.summary import Point, RunSummary, SweepSummary
from iobench.runner import planning


def point_of(settings: dict[str, str], folder: str, run: RunSummary) -> Point:
    notable = (finding.id for finding in run.findings if finding.severity != "info")
    estimates = [run.metrics, *(finding.worst_case for finding in run.findings)]
    return Point(
        settings=settings,
        folder=folder,
        status=run.status,
        gpus=run.gpus or 0,
        metrics=run.metrics,
        checks=run.checks,
        passed=all(check.verdict == "pass" for check in run.checks) if run.checks else None,
        finding=next(notable, None),
        lasting_utilization=min((one["gpu.utilization"] for one in estimates if "gpu.utilization" in one), default=0),
    )


def mark_knees(summary: SweepSummary, metric: str) -> None:
    """There is a line of points for each combination of the keys after the first."""
    first, *others = summary.varied
    lines: dict[tuple[str, ...], list[Point]] = {}
    sizes = scaling.magnitudes(point.settings[first] for point in summary.points) or {}
    for point in sorted(summary.points, key=lambda point: sizes.get(point.settings[first], 0.0)):
        lines.setdefault(tuple(point.settings[key] for key in others), []).append(point)
    for line in lines.values():
        if found := scaling.knee(line, plain_key(first), metric):
            found.knee = True
            where = ", ".join(f"{key}={text}" for key, text in found.settings.items())
            beyond = "each GPU gets less" if plain_key(first) == "gpus" else "little more is gained"
            rate = format_rate(found.metrics[metric])
            summary.headline.append(f"The knee is at {where}, with {rate}. Beyond it, {beyond}.")


def checks_of(points: list[Point]) -> list[Check]:
    return [check.model_copy(update={"test": point.folder}) for point in points for check in point.checks]


def _with_read_limit(model: JobModel, rate: float) -> JobModel:
    """What a probe showed of the requests' waits still holds."""
    probed = model.trial.probed
    known = probe_of(probed, "target", "read")
    storage = replace(known.model if known else StorageModel(), bandwidth=rate)
    limit = ProbedStorage(place="target", operation="read", model=storage, is_full=True, unqueued_gpus=0)
    return replace(model, trial=replace(model.trial, probed=[limit, *probed]), stored=None)


def _limit_of(run: RunSummary, metric: str) -> float | None:
    """The total of the plotted metric, if the run's probes reached it."""
    saving = run.workload.saving
    place = saving.tiers[0].name if saving and not run.workload.loader else "target"
    probe = probe_of(run.probed_storage, place, metric.partition(".")[0])
    return probe.model.bandwidth if probe and probe.is_full else None


def add_scaling(summary: SweepSummary, pattern: BasePattern, largest: RunSummary) -> None:
    """`pattern` is that of the largest run."""
    model, metric = job_model_of(largest, pattern, pattern.job), summary.plotted or ""
    costs = largest.costs.trusted if largest.costs else None
    guarantee = costs.guarantee if costs else None
    if model and not guarantee:
        guarantee = need_of(model.facts, planning.requirements_of(pattern)).guarantee
    job_gpus = model.facts.gpus if model and model.is_larger else (pattern.job or JobSpec()).gpus

    limit = _limit_of(largest, metric)

    def busy_at(rate: float) -> float | None:
        if rate == limit and costs and costs.unscaled:
            return costs.unscaled.utilization
        on_it = _with_read_limit(model, rate).costs() if model else None
        breakdown = on_it and (on_it.unscaled if model and model.is_larger else on_it.scaled)
        return breakdown.utilization if breakdown else None

    scaled = scaling.project(
        summary.points, metric, largest.workload, job_gpus, len(summary.hosts), guarantee, limit, busy_at
    )
    if costs and costs.why_not_unscaled and model and model.facts.loader and scaled and scaled.ceiling and not limit:
        on_it = _with_read_limit(model, scaled.ceiling).costs()
        costs = costs.model_copy(update={"unscaled": on_it.unscaled, "why_not_unscaled": on_it.why_not_unscaled})
    summary.costs, summary.scaling = costs, scaled
    if scaled:
        summary.headline.append(scaled.text.strip())


def needs_of(points: list[Point]) -> dict[str, float]:
    """Those that all its points have alike."""
    of_first = {name: value for name, value in points[0].metrics.items() if name in NEEDS} if points else {}
    return {
        name: value for name, value in of_first.items() if all(one.metrics.get(name, value) == value for one in points)
    }


def add_most_gpus(summary: SweepSummary, most: int | None) -> None:
    """A search fails some points on purpose, so only its answer is judged."""
    summary.max_gpus = most
    summary.headline.insert(0, _most_gpus_text(most, summary.points))
    summary.checks = checks_of([point for point in summary.points if point.gpus == most] or summary.points[:1])


def _most_gpus_text(most: int | None, points: list[Point]) -> str:
    if most is None:
        return "The search did not finish."
    beyond = next((point for point in points if point.gpus > most), None)
    text = (
        f"The requirements hold for up to {counted(most, 'GPU')}" if most else "The requirements hold for no GPU count"
    )
    if beyond is None:
        return f"{text}, which is the most that was tried (`gpus`)."
    if all(check.verdict != "fail" for check in beyond.checks):
        reason = next(check.reason for check in beyond.checks if check.reason)
        return f"{text}. With {beyond.gpus:,} the result is inconclusive: {reason}."
    return f"{text}."
