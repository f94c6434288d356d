"""`consistency`: whether one GPU sees at once what another has changed, and whether names and locks are exclusive."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Self

from pydantic import Field, model_validator

from iobench.analysis.hooks import Rule
from iobench.analysis.run import Run
from iobench.base.errors import InputError
from iobench.base.section import Count, KeyProblem, Time
from iobench.base.units import MIB
from iobench.engine.gpu import Gpu
from iobench.engine.io.target import Target
from iobench.patterns.consistency import report
from iobench.patterns.consistency.contests import hold_contests
from iobench.patterns.consistency.visibility import Visibility
from iobench.patterns.pattern import MOST_GPUS, Pattern
from iobench.patterns.plan import Plan
from iobench.results.document import ReportSection
from iobench.results.workload import Workload


class Consistency(Pattern):
    reads_others_writes = True
    metric_definitions = report.DEFINITIONS

    gpus: Annotated[Count, Field(le=MOST_GPUS)] = 2
    rounds: Count = 20
    duration: Time = 15.0
    # NFS keeps attributes for up to a minute.
    patience: Time = 65.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.gpus < 2:
            raise KeyProblem("gpus", "one GPU looks for another's changes, so it takes two. Raise it")
        if self.target.cache:
            raise KeyProblem("target", "iobench's own cache is not what is checked. Remove `cache`")
        return self

    def plan(self, targets: Mapping[str, Target]) -> Plan:
        if not targets["target"].stores_bytes:
            raise InputError(f"{self.target.label} keeps nothing that could be checked. Give a folder or a bucket")
        plan = Plan(stored={"target": self.gpus * MIB}, work=self.gpus * self.rounds, patience=self.patience)
        plan.workload = Workload(varies_load=True)
        plan.assumptions.append("A GPU first looks once all have made their change, so a briefer delay does not show.")
        return plan

    async def run(self, gpu: Gpu) -> None:
        visibility = Visibility(gpu, self.patience)
        has_paths = gpu.storage_for().target.local_path("") is not None
        async with gpu.phase() as phase:
            for number in range(self.rounds):
                await visibility.run_round(number)
                if has_paths:
                    await hold_contests(gpu, number)
                gpu.advance(1)
                if await gpu.anyone("done", gpu.is_past(phase.after(self.duration))):
                    return

    def own_metrics(self, run: Run) -> Mapping[str, float]:
        return report.metrics(run)

    def own_rules(self) -> Sequence[Rule]:
        return (report.inconsistent, report.on_one_host)

    def own_headline(self, run: Run, general: list[str]) -> list[str]:
        return report.headline(run)

    def own_sections(self, run: Run) -> Sequence[ReportSection]:
        return [report.section(run)]
