"""`checkpoint`: compute, then save, over and over; then restore from each tier."""

import asyncio
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Self

from pydantic import Field, model_validator

from iobench.core.context import Gpu
from iobench.core.models import ModelSpec
from iobench.core.pattern import Pattern, PlaceSpec, Plan
from iobench.core.section import Count, TimeOrZero
from iobench.core.target import Target
from iobench.patterns.checkpoint_spec import CheckpointKeys, Saves
from iobench.patterns.checkpointer import Checkpointer


class Checkpoint(CheckpointKeys, Pattern):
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
        plan.metrics["read.bytes"] = drained + self.restore * len(self._saves.tiers) * self._saves.total
        return plan

    async def run(self, gpu: Gpu) -> None:
        async with asyncio.TaskGroup() as background:
            checkpointer = Checkpointer(gpu, self._saves, background)
            for _ in range(self.count):
                await gpu.compute(self.interval)
                await checkpointer.save()
            checkpointer.stop()
        await checkpointer.restore()
