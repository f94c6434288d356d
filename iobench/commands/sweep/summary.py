"""What a sweep's points say together: its knees, how the storage scales, and the most GPUs that it feeds."""

from iobench.analysis.job import scaling
from iobench.analysis.job.needs import guarantee_for
from iobench.analysis.job.spec import JobSpec
from iobench.base.section import plain_key
from iobench.base.units import counted, format_rate
from iobench.patterns.pattern import BasePattern
from iobench.results.parts import Check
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
            summary.headline.append(f"The knee is at {where}, with {format_rate(found.metrics[metric])}.")


def checks_of(points: list[Point]) -> list[Check]:
    return [check.model_copy(update={"test": point.folder}) for point in points for check in point.checks]


def add_scaling(summary: SweepSummary, base: BasePattern, largest: RunSummary) -> None:
    job, workload, goal = base.job or JobSpec(), largest.workload, planning.goal_of(base)
    job_gpus = job.gpus or (workload.saving.job_gpus if workload.saving else None)
    guarantee = guarantee_for(job, job_gpus or largest.gpus or 1, workload, goal)
    summary.costs = largest.costs
    summary.scaling = scaling.project(
        summary.points, summary.plotted or "", workload, job_gpus, len(summary.hosts), guarantee
    )
    if summary.scaling:
        summary.headline.append(summary.scaling.text.strip())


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
