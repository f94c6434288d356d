"""`iobench sweep`: one pattern over a grid of settings, or over as many GPUs as it takes to find the most."""

from dataclasses import dataclass
from itertools import product
from math import prod

from iobench.analysis.job import scaling
from iobench.analysis.job.needs import guarantee_for
from iobench.analysis.job.spec import JobSpec
from iobench.base.errors import InputError
from iobench.base.redact import redact_command
from iobench.base.section import plain_key
from iobench.base.units import counted, format_rate
from iobench.config.overrides import Setting, parse_value
from iobench.config.patterns import PatternSource
from iobench.patterns.pattern import Pattern
from iobench.results.files.result import Result
from iobench.results.parts import Check
from iobench.results.summary import Point, RunSummary, SweepSummary
from iobench.runner import planning
from iobench.runner.output import files as output
from iobench.runner.session import Session

MOST_POINTS = 1000
Settings = dict[str, str]


@dataclass(frozen=True)
class Sweep:
    source: PatternSource
    # The values of each varied key. Empty in a search for the most GPUs.
    vary: dict[str, list[str]]

    def pattern_at(self, settings: Settings) -> Pattern:
        changes = (Setting(key, parse_value(value), "--vary") for key, value in settings.items())
        return self.source.with_settings(*changes, Setting("probes", False, "sweep")).build()

    def grid(self) -> list[Settings]:
        if prod(map(len, self.vary.values())) > MOST_POINTS:
            raise InputError(f"--vary: a sweep has at most {MOST_POINTS:,} points; give fewer values")
        return [dict(zip(self.vary, values, strict=True)) for values in product(*self.vary.values())]

    def checked(self) -> "Sweep":
        """Every point must be a valid pattern before the first one runs."""
        for settings in self.grid():
            pattern = self.pattern_at(settings)
            planning.make_plan(pattern)
        if not self.vary and not pattern.require:
            raise InputError('--max-gpus needs a `require`; add one, as with --set "require.gpu.utilization=>= 90%"')
        return self


class _Runner:
    def __init__(self, session: Session, sweep: Sweep) -> None:
        self._session, self._sweep = session, sweep
        self.runs: list[RunSummary] = []
        self.points: list[Point] = []
        self._begun = 0

    async def run(self, settings: Settings) -> bool:
        """Whether the point met every requirement."""
        hosts = self._session.hosts
        pattern = await hosts.call_on_root(lambda: self._sweep.pattern_at(settings))
        words = redact_command([f"{key}={text}" for key, text in settings.items()])
        label = ", ".join(words)
        self._begun += 1
        self._session.progress.note(f"Point {self._begun}: {label}")
        inner = f"{self._begun:02d}-{output.slug(label)}"
        passed = False
        if run := await self._session.run(pattern, self._sweep.source.notes, inner):
            self.runs.append(run)
            self.points.append(point_of(dict(word.split("=", 1) for word in words), inner, run))
            passed = self.points[-1].passed is not False
        return bool((await hosts.gather(passed)).get(0))

    async def most_gpus(self, base: Pattern) -> int:
        """Tries the pattern's own number first, and then halves the range."""
        group, gpus = base.gpus_per_group(), base.gpus
        # The most GPUs known to pass, and the fewest known to fail.
        passing, failing = 0, base.gpus + group
        while failing - passing > group:
            if await self.run({"gpus": str(gpus)}):
                passing = gpus
            else:
                failing = gpus
            gpus = (passing + failing) // (2 * group) * group
        return passing


def point_of(settings: Settings, folder: str, run: RunSummary) -> Point:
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


async def run_sweep(session: Session, sweep: Sweep, out: str | None) -> Result | None:
    hosts = session.hosts
    base = await hosts.call_on_root(lambda: sweep.pattern_at(sweep.grid()[0]))
    await session.open_folder(SweepSummary, base.name, out)
    runner, most_gpus, is_whole = _Runner(session, sweep), None, False
    try:
        if sweep.vary:
            for settings in sweep.grid():
                await runner.run(settings)
        else:
            most_gpus = await runner.most_gpus(base)
        is_whole = not isinstance(hosts.reason, InputError) and all(run.is_complete for run in runner.runs)
    except Exception:
        if not hosts.reason:
            raise
    if not runner.points:
        return await session.finish(None)
    summary = _summary(session, sweep, base, runner)
    if not sweep.vary:
        _add_most_gpus(summary, most_gpus if is_whole else None)
    if not is_whole:
        summary.end_with(hosts.reason)
    return await session.finish(summary)


def _mark_knees(summary: SweepSummary, metric: str) -> None:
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


def _checks_of(points: list[Point]) -> list[Check]:
    return [check.model_copy(update={"test": point.folder}) for point in points for check in point.checks]


def _summary(session: Session, sweep: Sweep, base: Pattern, runner: _Runner) -> SweepSummary:
    points = runner.points if sweep.vary else sorted(runner.points, key=lambda point: point.gpus)
    workload = runner.runs[0].workload
    metric = scaling.plotted_metric(points, workload)
    summary = SweepSummary(
        name=base.name,
        status="complete",
        pattern=base.model_dump(mode="json", exclude_none=True),
        definitions={name: definition for run in runner.runs for name, definition in run.definitions.items()},
        varied=list(sweep.vary) or ["gpus"],
        plotted=metric,
        points=points,
        checks=_checks_of(points),
        **session.provenance,
    )
    output.gather_from(runner.runs, summary)
    _mark_knees(summary, metric)
    if list(map(plain_key, summary.varied)) == ["gpus"]:
        _add_scaling(summary, base, max(runner.runs, key=lambda run: (run.is_complete, run.gpus or 0)))
    return summary


def _add_scaling(summary: SweepSummary, base: Pattern, largest: RunSummary) -> None:
    job, workload, goal = base.job or JobSpec(), largest.workload, planning.goal_of(base)
    job_gpus = job.gpus or (workload.saving.job_gpus if workload.saving else None)
    guarantee = guarantee_for(job, job_gpus or largest.gpus or 1, workload, goal)
    summary.costs = largest.costs
    summary.scaling = scaling.project(
        summary.points, summary.plotted or "", workload, job_gpus, len(summary.hosts), guarantee
    )
    if summary.scaling:
        summary.headline.append(summary.scaling.text.strip())


def _add_most_gpus(summary: SweepSummary, most: int | None) -> None:
    """A search fails some points on purpose, so only its answer is judged."""
    summary.max_gpus = most
    summary.headline.insert(0, _most_gpus_text(most, summary.points))
    summary.checks = _checks_of([point for point in summary.points if point.gpus == most] or summary.points[:1])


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
