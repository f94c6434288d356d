"""`iobench explain`: measures a recipe, a job, and the rungs between them, which differ by one change each."""

from iobench.analysis.compare.gap import add_losses
from iobench.base.errors import InputError, IobenchError, RunError
from iobench.config.explaining import Pair
from iobench.patterns.load_changes import JobShape, LoadChanges
from iobench.patterns.pattern import Pattern
from iobench.results.files.result import Result
from iobench.results.summary import ExplainedRung, ExplanationSummary, RunSummary
from iobench.results.workload import Workload
from iobench.runner import planning
from iobench.runner.output import files as output
from iobench.runner.session import Session

# In seconds: the least that a rung lasts, where the recipe sets no time.
_SHORTEST_RUNG = 2.0
# In their order in the result. The job is measured second, since the rungs before it need its shape.
_RECIPE, _LIBRARY, _JOB = "recipe", "library", "step_barrier"
_JUST_WRITTEN = (
    "Each rung is one run, on data that was written just before it, which a server may still have in its cache. "
    "Each run's own report has its assumptions."
)


def _operation_of(workload: Workload) -> str | None:
    if workload.loader:
        return "read"
    return "write" if workload.saving else None


def checked(pair: Pair) -> Pair:
    """All must be able to run before the first does."""
    for recipe, _ in pair.recipes.values():
        planning.make_plan(recipe)
    workload = planning.make_plan(pair.job).workload
    if workload.varies_load:
        raise InputError(f"{pair.job.name} has no steady load to explain; give a job, such as `quickstart`")
    if not workload.loader and workload.saving and len(workload.saving.tiers) > 1:
        raise InputError(f"{pair.job.name} saves to several tiers, and a recipe tests one; give a job with one tier")
    return pair


class _Climb:
    """Only task 0 has the runs. It tells the others what to run next."""

    def __init__(self, session: Session, pair: Pair) -> None:
        self._session, self._hosts, self._pair = session, session.hosts, pair
        self.runs: dict[str, RunSummary] = {}
        self.rungs: list[ExplainedRung] = []
        self.operation = _operation_of(planning.make_plan(pair.job).workload)
        self.group = pair.recipe_for(self.operation)
        self._begun = 0

    async def _measure(self, name: str, title: str, change: str, pattern: Pattern, notes: list[str]) -> ExplainedRung:
        session = self._session
        self._begun += 1
        session.progress.note(f"Run {self._begun}: {title.lower()}, {change}")
        folder = f"{self._begun:02d}-{output.slug(name)}"
        # No rung may find in a cache what the one before it read.
        await session.drop_datasets()
        run = await session.run(pattern, notes, folder)

        def note() -> ExplainedRung:
            if not (run and run.is_complete):
                raise RunError(f"the run for '{title}' did not finish")
            self.runs[name] = run
            notable = (finding.id for finding in run.findings if finding.severity != "info" or finding.doubts)
            return ExplainedRung(
                name=name, title=title, change=change, folder=folder, metrics=run.metrics, findings=list(notable)
            )

        return await self._hosts.call_on_root(note)

    def _shape(self, job: Pattern) -> JobShape:
        run = self.runs[_JOB]
        operation = _operation_of(run.workload) or max(("read", "write"), key=lambda one: run.metrics[f"{one}.bytes"])
        size, requests = run.metrics[f"{operation}.bytes"], run.metrics[f"{operation}.requests"]
        if not size:
            raise RunError(f"{job.name} moved no bytes, so there is nothing to explain")
        stored = round(run.metrics.get("dataset.bytes", size))
        # Where the job does not say, Little's law gives about how many it had.
        under_way = run.metrics[f"{operation}.requests_per_second"] * run.metrics[f"{operation}.latency_p50"]
        in_flight = job.most_in_flight(operation) or run.workload.in_flight or max(1, round(under_way / job.gpus))
        request_size = max(1, round(size / requests))
        return JobShape(
            operation, job.gpus, job.hosts, in_flight, request_size, job.reads_at_random(), stored, job.target
        )

    async def run(self) -> None:
        pair, hosts = self._pair, self._hosts
        recipe, notes = pair.recipes[self.group]
        self.rungs.append(await self._measure(_RECIPE, "The recipe", "as it is", recipe, notes))
        last = await self._measure(_JOB, "The step barrier", "the job as it is", pair.job, pair.job_notes)
        try:
            shape = await hosts.call_on_root(lambda: self._shape(pair.job))
            self.operation = shape.operation
            seconds = recipe.length() or max(_SHORTEST_RUNG, self.rungs[0].metrics["elapsed"])
            await self._make_changes(recipe.changes_towards(shape, seconds))
            flat_out = await hosts.call_on_root(lambda: pair.job.without_barrier(self.runs[_JOB].workload))
            title = "The library's shape"
            if flat_out:
                self.rungs.append(await self._measure(_LIBRARY, title, "the job's requests, flat out", flat_out, []))
            else:
                self.rungs.append(last.model_copy(update={"name": _LIBRARY, "title": title}))
                last = ExplainedRung(name=last.name, title=last.title)
        finally:
            self.rungs.append(last)

    def _rate(self) -> float:
        metrics = next(rung.metrics for rung in reversed(self.rungs) if rung.folder)
        return sum(metrics.get(f"{operation}.throughput", 0.0) for operation in ("read", "write"))

    async def _make_changes(self, load_changes: LoadChanges) -> None:
        for name, title, make in load_changes.changes():
            change = make()
            if change is None:
                self.rungs.append(ExplainedRung(name=name, title=title))
                continue
            rung = await self._measure(name, title, change, load_changes.pattern(self._rate()), [])
            if load_changes.ran_out(rung.metrics["elapsed"], rung.metrics["read.bytes"]):
                rung = await self._measure(
                    name, title, change, load_changes.pattern(rung.metrics["read.throughput"]), []
                )
            self.rungs.append(rung)


async def explain_gap(session: Session, pair: Pair, out: str | None) -> Result | None:
    hosts = session.hosts
    await session.open_folder(ExplanationSummary, pair.job.name, out)
    climb, is_whole = _Climb(session, pair), False
    recipe, notes = pair.recipes[climb.group]
    for note in notes:
        session.progress.note(note)
    try:
        await climb.run()
        is_whole = True
    except IobenchError as error:
        hosts.stop(error)
    if not hosts.is_root or (not climb.runs and isinstance(hosts.reason, InputError)):
        return await session.finish(None)
    summary = ExplanationSummary(
        name=pair.job.name,
        status="complete",
        recipe=": ".join(filter(None, [recipe.name, climb.group])),
        rungs=climb.rungs,
        pattern=pair.job.model_dump(mode="json", exclude_none=True),
        assumptions=[_JUST_WRITTEN, *notes],
        **session.provenance,
    )
    output.gather_from(list(climb.runs.values()), summary)
    summary.end_with(None if is_whole else hosts.reason)
    add_losses(summary, climb.operation, climb.runs.get(_JOB))
    return await session.finish(summary)
