"""`checkpoint`: compute, then save, over and over; then restore from each tier."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Self

from pydantic import Field, model_validator

from iobench.analysis.case import Case, Finding
from iobench.analysis.meaning import Rule
from iobench.analysis.models import ModelSpec
from iobench.analysis.run import Run
from iobench.base.section import Count, TimeOrZero
from iobench.engine.gpu import Gpu
from iobench.engine.target import Target
from iobench.patterns.checkpoint import findings, metrics, report
from iobench.patterns.checkpoint.checkpointer import Checkpointer
from iobench.patterns.checkpoint.keys import CheckpointKeys, Saves
from iobench.patterns.pattern import Pattern, PlaceSpec, Plan
from iobench.results.document import ReportSection


class Checkpoint(CheckpointKeys, Pattern):
    metric_definitions = metrics.DEFINITIONS

    count: Annotated[Count, Field(le=100_000)] = 3
    interval: TimeOrZero = 5.0

    @classmethod
    def with_defaults(cls, values: dict[str, object]) -> dict[str, object]:
        try:
            return {"gpus": ModelSpec.model_validate(values["model"]).job_gpus(1)} | values
        except (KeyError, ValueError):
            return values

    @model_validator(mode="after")
    def _check_count(self) -> Self:
        self.check_tiers_reached(self.count)
        return self

    @cached_property
    def _saves(self) -> Saves:
        return Saves(self, self.gpus, self.target, "target")

    def places(self) -> dict[str, PlaceSpec]:
        return self._saves.places()

    def most_parts(self) -> int:
        return self.writers

    def check_hosts(self, hosts: int) -> None:
        self._saves.check_hosts(hosts)

    def plan(self, targets: Mapping[str, Target]) -> Plan:
        plan = Plan(seconds=self.count * self.interval, facts={"interval": self.interval})
        self._saves.plan(plan, targets, self.count)
        drained = plan.metrics["write.bytes"] - self.count * self._saves.total
        restored = len(self._saves.tiers) * self._saves.total if self.restore else 0
        plan.metrics["read.bytes"] = drained + restored
        return plan

    async def run(self, gpu: Gpu) -> None:
        async with asyncio.TaskGroup() as background:
            checkpointer = Checkpointer(gpu, self._saves, background)
            for _ in range(self.count):
                await gpu.compute_without_input(self.interval)
                await checkpointer.save()
            checkpointer.stop()
        await checkpointer.restore()

    def own_metrics(self, run: Run) -> Mapping[str, float]:
        return metrics.metrics(run)

    def own_rules(self) -> Sequence[Rule]:
        return findings.RULES

    def own_advice(self, finding: Finding, case: Case) -> Finding:
        return findings.advice(finding, case, self)

    def own_changes(self, case: Case) -> None:
        findings.offer_background_saves(case, self, "mode")

    def own_headline(self, run: Run, general: list[str]) -> list[str]:
        return general + report.headline(run)

    def own_sections(self, run: Run) -> Sequence[ReportSection]:
        return report.sections(run)
