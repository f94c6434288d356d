"""Runs one pattern over a grid of settings, or over as many GPUs as it takes to find the most."""

from collections.abc import Iterator
from itertools import count

from iobench.analysis.job import scaling
from iobench.base.errors import IobenchError
from iobench.base.section import plain_key
from iobench.commands.given import Given
from iobench.commands.sweep.points import PlannedPoint, Sweep, Vary
from iobench.commands.sweep.summary import add_most_gpus, add_scaling, checks_of, mark_knees, needs_of, point_of
from iobench.results.files.result import SWEEP_FILE, Result
from iobench.results.summary import SweepSummary
from iobench.runner.output.files import slug
from iobench.runner.output.provenance import Provenance
from iobench.runner.series import endpoints
from iobench.runner.series.driver import Step
from iobench.runner.series.in_subfolders import SeriesInSubfolders, run_series
from iobench.runner.series.resuming import Earlier, resume_series
from iobench.runner.series.saving import copy_input_files, save_keys
from iobench.runner.session import Session

_COMMENT = "The sweep's points, for `iobench sweep --resume`."


class SweepRuns(SeriesInSubfolders):
    def __init__(self, sweep: Sweep, provenance: Provenance) -> None:
        super().__init__(provenance)
        self.sweep, self._base = sweep, sweep.points[0].run.pattern
        # By folder, the points so far.
        self._points: dict[str, PlannedPoint] = {}
        # In a search: the most that are known to pass.
        self._passing = 0

    def _step(self, number: int, point: PlannedPoint) -> Step:
        label = ", ".join(f"{key}={text}" for key, text in point.settings.items())
        folder = f"{number:02d}-{slug(label)}"
        self._points[folder] = point
        return Step(folder, f"Point {number}: {label}", folder, point.run)

    def all_steps(self) -> Iterator[Step]:
        if self.sweep.is_search:
            return self._search()
        return (self._step(number, point) for number, point in enumerate(self.sweep.points, 1))

    def _search(self) -> Iterator[Step]:
        """Tries the pattern's own number first, and then halves the range."""
        group, gpus, numbers = self._base.gpus_per_group(), self._base.gpus, count(1)
        self._passing, failing = 0, gpus + group
        while failing - self._passing > group:
            step = self._step(next(numbers), self.sweep.with_gpus(gpus))
            yield step
            if not self.has_finished(step.folder):
                return
            if all(check.verdict == "pass" for check in self.runs[step.folder].checks):
                self._passing = gpus
            else:
                failing = gpus
            gpus = (self._passing + failing) // (2 * group) * group

    def summary(self, reason: IobenchError | None) -> SweepSummary:
        first, runs = self.sweep.points[0], list(self.runs.values())
        points = [
            point_of(point.settings, name, self.runs[name]) for name, point in self._points.items() if name in self.runs
        ]
        if self.sweep.is_search:
            points.sort(key=lambda point: point.gpus)
        metric = scaling.plotted_metric(points, first.run.plan.workload)
        summary = SweepSummary(
            name=self._base.name,
            status="complete",
            pattern=self._base.model_dump(mode="json", exclude_none=True),
            definitions={name: definition for run in runs for name, definition in run.definitions.items()},
            varied=list(first.settings) or ["gpus"],
            plotted=metric,
            points=points,
            checks=checks_of(points),
            metrics=needs_of(points),
            resumed=self.resumed,
            resolved=self.resolved,
            earlier_attempts=self.earlier_attempts,
            **self.provenance,
        )
        self.add_what_runs_share(summary)
        mark_knees(summary, metric)
        if runs and list(map(plain_key, summary.varied)) == ["gpus"]:
            largest = max(self.runs, key=lambda folder: (self.runs[folder].is_complete, self.runs[folder].gpus or 0))
            add_scaling(summary, self._points[largest].run.pattern, self.runs[largest])
        if self.sweep.is_search:
            add_most_gpus(summary, None if reason else self._passing)
        summary.end_with(reason)
        return summary


async def sweep(session: Session, given: Given, vary: Vary, out: str | None) -> Result | None:
    """With nothing to vary, it searches for the most GPUs."""
    series = await session.hosts.call_on_root(lambda: SweepRuns(Sweep.of(given.pattern(), vary), session.provenance))
    await session.check_code(point.run.pattern for point in series.sweep.points)
    series.resolved = await endpoints.resolved(point.run.pattern for point in series.sweep.points)
    await session.open_folder(series.so_far(), out)
    if folder := session.folder:
        files = copy_input_files(folder, (point.run.pattern for point in series.sweep.points))
        save_keys(folder, SWEEP_FILE, series.sweep.written_out(files), _COMMENT, session.progress)
    return await run_series(session, series)


def _reopened(path: str) -> tuple[SweepRuns, Earlier]:
    earlier = Earlier.open(path, SweepSummary, "sweep", SWEEP_FILE)
    series = SweepRuns(Sweep.load(earlier.file), earlier.provenance)
    for number, step in enumerate(series.all_steps(), 1):
        earlier.load_run(series, step.folder, step.run.pattern, f"point {number}")
    earlier.check_keeps_all_runs(series)
    return series, earlier


async def resume(session: Session, folder: str) -> Result | None:
    series, earlier = await session.hosts.call_on_root(lambda: _reopened(folder))
    return await resume_series(session, series, earlier, [point.run.pattern for point in series.sweep.points])
