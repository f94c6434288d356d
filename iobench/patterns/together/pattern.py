"""`together`: several patterns at once, each as a job with its own GPUs, steps and metrics."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from iobench.analysis.hooks import Rule
from iobench.analysis.metrics.catalogue import Catalogue
from iobench.analysis.run import Run
from iobench.base.section import KeyProblem
from iobench.engine.io.connection import Connection
from iobench.engine.io.target import Target
from iobench.patterns.abilities import Cautions, HasInputFiles, Inspects, input_files_of
from iobench.patterns.composite import Composite, Member
from iobench.patterns.plan import Plan
from iobench.patterns.together import metrics, report
from iobench.patterns.together.findings import noisy_neighbour
from iobench.patterns.together.jobs import ConcurrentJobs, scope_alone, scope_of
from iobench.patterns.together.keys import JobEntry
from iobench.results.document import ReportSection
from iobench.results.workload import Workload

# Each job has worker processes of its own, and a column in the report.
_MOST_JOBS = 16


class Together(Composite, Inspects, HasInputFiles, Cautions):
    members_key = "jobs"
    metric_definitions = metrics.DEFINITIONS

    jobs: Annotated[list[JobEntry], Field(min_length=1, max_length=_MOST_JOBS)]
    alone: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        names = [job.name.lower() for job in self.jobs]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise KeyProblem("jobs", f"two jobs are named '{twice}'. Give each a name of its own")
        if self.job:
            raise KeyProblem("job", "each of the jobs has its own price and size. Move this into a job's `run`")
        # The class is frozen, and this key follows from the jobs.
        self.__dict__["gpus"] = sum(job.run.gpus for job in self.jobs)
        return self

    def _member(self, job: JobEntry, scope: str, start: float, own_clauses: dict[str, str]) -> Member:
        whole, known = Catalogue(self.metric_definitions), Catalogue(job.run.metric_definitions)
        clauses = dict(own_clauses)
        for name, text in self.require.items():
            within, inner = whole.split(name)
            if within == scope and known.get(inner):
                clauses[inner] = text
        return Member(job.name, scope, job.run.model_copy(update={"name": job.name, "require": clauses}), start)

    def at_once(self) -> list[Member]:
        return [self._member(job, scope_of(job.name), job.start, job.run.require) for job in self.jobs]

    def afterwards(self) -> list[Member]:
        # Not before, so that no cache that they have warmed can hide what they do to each other.
        return [self._member(job, scope_alone(job.name), 0.0, {}) for job in self.jobs if self.alone]

    def gpus_per_group(self) -> int:
        """The fewest GPUs that keep the jobs' proportions."""
        return self.gpus // math.gcd(*(job.run.gpus // job.run.gpus_per_group() for job in self.jobs))

    @property
    def _leaves_its_target_unused(self) -> bool:
        is_given = "target" in self.model_fields_set
        return is_given and all(place.target.url != self.target.url for place in self.named_targets().values())

    def caution(self) -> str | None:
        if not self._leaves_its_target_unused:
            return None
        return f"does not use {self.target.label}, since each of its jobs names a target of its own"

    def input_files(self) -> dict[str, Path]:
        return {
            f"jobs.{index}.run.{key}": path
            for index, job in enumerate(self.jobs)
            for key, path in input_files_of(job.run).items()
        }

    async def inspect(self, connections: Mapping[str, Connection]) -> Self:
        jobs = []
        for job in self.jobs:
            own = {
                name: connections[key]
                for name in job.run.named_targets()
                if (key := f"{job.name}.{name}") in connections
            }
            run = await job.run.inspect(own) if isinstance(job.run, Inspects) else job.run
            jobs.append(job.model_copy(update={"run": run}))
        return self.model_copy(update={"jobs": jobs})

    def plan(self, targets: Mapping[str, Target]) -> Plan:
        plan = Plan(workload=Workload(varies_load=True, has_unlike_gpus=True))
        if len(self.jobs) > 2:
            plan.assumptions.append(
                "Where several jobs ran beside one that slowed, its loss is split by their bytes a second."
            )
        if self.alone:
            plan.assumptions.append(
                "Each job runs alone afterwards, on data that is written anew. An existing or kept dataset is read "
                "twice, and a server's cache that holds it by then overstates what the others cost."
            )
        if self._leaves_its_target_unused:
            plan.assumptions.append(f"Every job names a target of its own, so {self.target.label} is not used.")
        return plan

    def _concurrent(self, run: Run) -> ConcurrentJobs:
        return ConcurrentJobs(run, {job.name: job.start for job in self.jobs})

    def rules_for_member(self, scope: str, whole: Run) -> Sequence[Rule]:
        concurrent = self._concurrent(whole)
        return [partial(noisy_neighbour, concurrent, name) for name in concurrent.jobs if scope_of(name) == scope]

    def own_metrics(self, run: Run) -> Mapping[str, float]:
        return metrics.of(self._concurrent(run))

    def own_headline(self, run: Run, general: list[str]) -> list[str]:
        return report.headline(self._concurrent(run))

    def own_sections(self, run: Run) -> Sequence[ReportSection]:
        return report.sections(self._concurrent(run))
