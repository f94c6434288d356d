"""`iobench explain`: measures a recipe, a job, and the rungs between them, which differ by one change each."""

from collections.abc import Generator, Iterator

from iobench.analysis.compare.gap import add_losses
from iobench.base.errors import InputError, IobenchError, RunError
from iobench.commands.given import Given
from iobench.config.explaining import Pair, load_pair
from iobench.patterns.abilities import HasLoader, PlainLoad
from iobench.patterns.load_changes import JobShape, LoadChanges
from iobench.results.files.result import Result
from iobench.results.summary import ExplainedRung, ExplanationSummary, RunSummary
from iobench.results.workload import Workload
from iobench.runner.output.files import slug
from iobench.runner.output.provenance import Provenance
from iobench.runner.planning import PlannedRun
from iobench.runner.series.driver import Step
from iobench.runner.series.in_subfolders import SeriesInSubfolders, run_series
from iobench.runner.session import Session

# In seconds: the least that a rung lasts, where the recipe sets no time.
_SHORTEST_RUNG = 2.0
# In their order in the result. The job is measured second, since the rungs before it need its shape.
_RECIPE, _LIBRARY, _JOB = "recipe", "library", "step_barrier"
_JUST_WRITTEN = (
    "Each step is one run, on data that was written just before it, which a server may still have in its cache. "
    "Each run's own report has its assumptions."
)


def _operation_of(workload: Workload) -> str | None:
    if workload.loader:
        return "read"
    return "write" if workload.saving else None


def _planned_job(pair: Pair) -> PlannedRun:
    job = PlannedRun.of(pair.job, pair.job_notes)
    workload = job.plan.workload
    if workload.code:
        raise InputError(
            f"{pair.job.name} runs your own code, whose requests are not seen, so no step can imitate them. "
            "Remove `code`, and name a `library`"
        )
    if workload.varies_load:
        raise InputError(f"{pair.job.name} has no steady load to explain. Give a job, such as `quickstart`")
    if not workload.loader and workload.saving and len(workload.saving.tiers) > 1:
        raise InputError(f"{pair.job.name} saves to several tiers, and a recipe tests one. Give a job with one tier")
    return job


def _shape(job: PlannedRun, run: RunSummary) -> JobShape:
    pattern = job.pattern
    operation = _operation_of(run.workload) or max(("read", "write"), key=lambda one: run.metrics[f"{one}.bytes"])
    size, requests = run.metrics[f"{operation}.bytes"], run.metrics[f"{operation}.requests"]
    if not size:
        raise RunError(f"{pattern.name} moved no bytes, so there is nothing to explain")
    stored = round(run.metrics.get("dataset.bytes", size))
    # Where the job does not say, Little's law gives about how many it had.
    under_way = run.metrics[f"{operation}.requests_per_second"] * run.metrics[f"{operation}.latency_p50"]
    in_flight = job.plan.most_in_flight or run.workload.in_flight or max(1, round(under_way / pattern.gpus))
    request_size = max(1, round(size / requests))
    is_random = job.plan.reads_at_random
    return JobShape(operation, pattern.gpus, pattern.hosts, in_flight, request_size, is_random, stored, pattern.target)


class Rungs(SeriesInSubfolders):
    def __init__(self, pair: Pair, provenance: Provenance) -> None:
        super().__init__(provenance)
        self._job = _planned_job(pair)
        self._operation = _operation_of(self._job.plan.workload)
        self._group = pair.recipe_for(self._operation)
        self.recipe = PlannedRun.of(*pair.recipes[self._group])
        self._rungs: list[ExplainedRung] = []
        # The job's own, which stands last.
        self._last: ExplainedRung | None = None
        self._job_run: RunSummary | None = None
        self._begun = 0

    def _measure(self, name: str, title: str, change: str, planned: PlannedRun) -> Generator[Step, None, ExplainedRung]:
        self._begun += 1
        folder = f"{self._begun:02d}-{slug(name)}"
        yield Step(name, f"Run {self._begun}: {title.lower()}, {change}", folder, planned, needs_new_data=True)
        if not self.has_finished(folder):
            raise RunError(f"the run for '{title}' did not finish")
        run = self.runs[folder]
        notable = (finding.id for finding in run.findings if finding.severity != "info" or finding.doubts)
        findings = list(dict.fromkeys(notable))
        return ExplainedRung(
            name=name, title=title, change=change, folder=folder, metrics=run.metrics, findings=findings
        )

    def all_steps(self) -> Iterator[Step]:
        recipe, job = self.recipe.pattern, self._job.pattern
        assert isinstance(recipe, PlainLoad)
        self._rungs.append((yield from self._measure(_RECIPE, "The recipe", "as it is", self.recipe)))
        self._last = last = yield from self._measure(_JOB, "The step barrier", "the job as it is", self._job)
        self._job_run = self.runs[last.folder or ""]
        shape = _shape(self._job, self._job_run)
        self._operation = shape.operation
        seconds = recipe.length() or max(_SHORTEST_RUNG, self._rungs[0].metrics["elapsed"])
        yield from self._make_changes(recipe.changes_towards(shape, seconds))
        title = "The library's shape"
        if isinstance(job, HasLoader):
            flat_out = PlannedRun.of(job.without_barrier(self._job_run.workload))
            self._rungs.append((yield from self._measure(_LIBRARY, title, "the job's requests, flat out", flat_out)))
        else:
            self._rungs.append(last.model_copy(update={"name": _LIBRARY, "title": title}))
            self._last = ExplainedRung(name=last.name, title=last.title)

    def _rate(self) -> float:
        metrics = next(rung.metrics for rung in reversed(self._rungs) if rung.folder)
        return sum(metrics.get(f"{operation}.throughput", 0.0) for operation in ("read", "write"))

    def _make_changes(self, changes: LoadChanges) -> Iterator[Step]:
        for name, title, make in changes.changes():
            change = make()
            if change is None:
                self._rungs.append(ExplainedRung(name=name, title=title))
                continue
            rung = yield from self._measure(name, title, change, PlannedRun.of(changes.pattern(self._rate())))
            if changes.ran_out(rung.metrics["elapsed"], rung.metrics["read.bytes"]):
                with_more_data = PlannedRun.of(changes.pattern(rung.metrics["read.throughput"]))
                rung = yield from self._measure(name, title, change, with_more_data)
            self._rungs.append(rung)

    def summary(self, reason: IobenchError | None) -> ExplanationSummary:
        summary = ExplanationSummary(
            name=self._job.pattern.name,
            status="complete",
            recipe=": ".join(filter(None, [self.recipe.pattern.name, self._group])),
            rungs=[rung.model_copy() for rung in (*self._rungs, self._last) if rung],
            pattern=self._job.pattern.model_dump(mode="json", exclude_none=True),
            assumptions=[_JUST_WRITTEN, *self.recipe.notes],
            **self.provenance,
        )
        self.add_what_runs_share(summary)
        summary.end_with(reason)
        add_losses(summary, self._operation, self._job_run)
        return summary


async def explain(
    session: Session, recipe: Given, job: Given, only: str | None, duration: float | None, out: str | None
) -> Result | None:
    """`job` has the target, and the recipe's settings too."""

    def load() -> Rungs:
        return Rungs(load_pair(recipe.pattern(), job.pattern(), only, duration), session.provenance)

    series = await session.hosts.call_on_root(load)
    await session.open_folder(series.so_far(), out)
    for note in series.recipe.notes:
        session.progress.note(note)
    return await run_series(session, series)
