"""`checkpoint`: compute, then save, over and over; then restore from each tier."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import Field, PrivateAttr, model_validator

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.finding import Finding
from iobench.analysis.hooks import Advises, OffersChanges, Rule
from iobench.analysis.job.facts import DescribesJob, JobFacts
from iobench.analysis.job.needs import Need
from iobench.analysis.job.spec import JobSpec
from iobench.analysis.models.spec import ModelSpec
from iobench.analysis.run import Run
from iobench.base.section import Count, TimeOrZero
from iobench.engine.gpu import Gpu
from iobench.engine.io.target import Target
from iobench.patterns.abilities import HasProbes, NeedTest, StatesNeeds, Variant
from iobench.patterns.checkpoint.analysis import findings, metrics, remedies, report
from iobench.patterns.checkpoint.assumptions import assumptions
from iobench.patterns.checkpoint.code_checkpointer import checkpointer_for, saving_process
from iobench.patterns.checkpoint.keys import CheckpointKeys, TierSpec
from iobench.patterns.checkpoint.need_tests import saves_test
from iobench.patterns.checkpoint.saves import Saves
from iobench.patterns.code import report as of_code
from iobench.patterns.code.pattern import ASSUMPTION, PatternWithCode
from iobench.patterns.pattern import Pattern, TargetUse
from iobench.patterns.plan import Plan
from iobench.results.code import CodeFacts
from iobench.results.document import ReportSection


class Checkpoint(CheckpointKeys, PatternWithCode, HasProbes, StatesNeeds, Advises, OffersChanges, DescribesJob):
    metric_definitions = metrics.DEFINITIONS

    count: Annotated[Count, Field(le=100_000)] = 3
    interval: TimeOrZero = 5.0
    # Gives a probe's objects names of their own.
    _prefix: str = PrivateAttr("")

    @classmethod
    def with_defaults(cls, values: dict[str, object]) -> dict[str, object]:
        try:
            model, job = ModelSpec.model_validate(values["model"]), JobSpec.model_validate(values.get("job") or {})
        except (KeyError, ValueError):
            return values
        return {"gpus": min(model.job_gpus(1), model.job_gpus(1, job.gpus))} | values

    @model_validator(mode="after")
    def _check_count(self) -> Self:
        self.check_tiers_reached(self.count)
        self.check_for(self.gpus, self.target)
        return self

    @cached_property
    def _saves(self) -> Saves:
        return Saves(self, self.gpus, self.target, "target", self.job, self._prefix, self._measured)

    def as_measured(self, code: CodeFacts) -> Self:
        copy = super().as_measured(code)
        copy.__dict__.pop("_saves", None)
        return copy

    def functions(self) -> dict[str, str]:
        return {f"code.{key}": name for key, name in self.code.functions.items()} if self.code else {}

    def named_targets(self) -> dict[str, TargetUse]:
        return self._saves.named_targets()

    def most_parts(self) -> int:
        return 1 if self.library or self.code else self.writers

    def check_hosts(self, hosts: int) -> None:
        self._saves.check_hosts(hosts)

    def plan(self, targets: Mapping[str, Target]) -> Plan:
        plan = Plan(seconds=self.count * self.interval, facts={"interval": self.interval})
        plan.most_in_flight = None if self.library else self.writers
        read_bytes = plan_saves(self._saves, plan, targets, self.count, self.verify)
        plan.metrics |= {} if self.code else {"read.bytes": read_bytes}
        return plan

    def job_facts(self, job: JobSpec) -> JobFacts:
        return self._saves.job_facts(job)

    def need_tests(self, keys: dict[str, Any], gpus: int, need: Need) -> list[NeedTest]:
        return [saves_test(self._saves, keys, gpus, need)]

    def probe_variants(self, case: Case, change: Mapping[str, Any], rooms: Mapping[str, int]) -> dict[str, Variant]:
        return save_variants(self, self._saves, case, rooms)

    async def run(self, gpu: Gpu) -> None:
        async with saving_process(gpu, self._saves, {}) as process:
            async with asyncio.TaskGroup() as background:
                checkpointer = await checkpointer_for(gpu, self._saves, process, background)
                for _ in range(self.count):
                    await gpu.compute_without_input(self.interval)
                    await checkpointer.after_step(self.interval)
                    await checkpointer.save()
                checkpointer.stop()
            await checkpointer.restore()

    def own_metrics(self, run: Run) -> Mapping[str, float]:
        return metrics.metrics(run)

    def own_rules(self) -> Sequence[Rule]:
        return findings.rules(self)

    def advise(self, finding: Finding, case: Case) -> Finding:
        return findings.advice(finding, case, self._saves)

    def offer_changes(self, case: Case) -> None:
        findings.offer_change(case, self._saves)

    def own_headline(self, run: Run, general: list[str]) -> list[str]:
        # Where the job has an interval of its own, the share of time that these GPUs were busy says nothing of it.
        has_own_interval = self.job and (self.job.interval or self.job.time_to_failure(self.gpus))
        return ([] if has_own_interval else general) + report.headline(run) + of_code.grade(run, self.library)

    def own_sections(self, run: Run) -> Sequence[ReportSection]:
        return of_code.sections(run) + report.sections(run)


def plan_saves(saves: Saves, plan: Plan, targets: Mapping[str, Target], count: int, verify: str) -> int:
    """Add `count` saves to a plan. Returns the bytes that the drains and restores read."""
    read_bytes = saves.plan(plan, targets, count, verify)
    is_said = not saves.keys.code or ASSUMPTION in plan.assumptions
    plan.assumptions += [*([] if is_said else [ASSUMPTION]), *assumptions(saves)]
    return read_bytes


def save_variants(
    pattern: Pattern, saves: Saves, case: Case, rooms: Mapping[str, int], prefix: str = ""
) -> dict[str, Variant]:
    """Probes that each make one of a pattern's saves, to its first tier."""
    if saves.keys.code:
        return {}
    tier = saves.tiers[0]
    keys = {key: getattr(saves.keys, key) for key in CheckpointKeys.model_fields}
    keys |= {key: getattr(pattern, key) for key in ("gpus", "job", "seed", "verify")}
    keys |= {"pattern": "checkpoint", "count": 1, "interval": 0.0, "restore": False, "restore_gpus": None}
    keys["tiers"] = [TierSpec(name=tier.name, target=tier.target)]
    found = {}
    for name, trial in remedies.trials(case, saves, rooms, prefix).items():
        # The keys were checked with all their tiers, and one of those alone might not pass.
        variant = Checkpoint.model_construct(**(keys | trial.changed))
        variant._prefix = f"{name}-"
        found[name] = Variant(trial.setting, variant, trial.seconds, writes_to=tier.name)
    return found
