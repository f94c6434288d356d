"""`training-read`: GPUs step together, each fed by a prefetching loader."""

import asyncio
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from itertools import count
from typing import Annotated, Any, Literal, Self

from pydantic import PrivateAttr, model_validator

from iobench.analysis.case import Case, Finding
from iobench.analysis.meaning import Rule
from iobench.analysis.run import Run
from iobench.base.errors import InputError
from iobench.base.section import Count, CountOrZero, KeyProblem, Size, Time, TimeOrZero, choice
from iobench.base.units import MIB, ceil_div, counted
from iobench.engine.connection import Connection
from iobench.engine.gpu import Gpu
from iobench.engine.payload import derive_seed
from iobench.engine.permutation import normal
from iobench.engine.target import Target
from iobench.patterns.checkpoint import findings as save_findings
from iobench.patterns.checkpoint import metrics as save_metrics
from iobench.patterns.checkpoint import report as save_report
from iobench.patterns.checkpoint.checkpointer import Checkpointer
from iobench.patterns.checkpoint.keys import CheckpointInTraining, Saves
from iobench.patterns.datasets import existing
from iobench.patterns.datasets.generated import GeneratedShards
from iobench.patterns.datasets.shards import Shards
from iobench.patterns.datasets.spec import DatasetSpec
from iobench.patterns.pattern import GeneratedData, InFlight, Pattern, PlaceSpec, Plan, Variant
from iobench.patterns.training_read import brevity, probes
from iobench.patterns.training_read import mlperf as mlperf_rules
from iobench.patterns.training_read.advice import advice
from iobench.patterns.training_read.cache_thrash import cache_thrash
from iobench.patterns.training_read.changes import offer_changes
from iobench.patterns.training_read.loader import Prefetcher, Schedule
from iobench.results.document import ReportSection
from iobench.results.workload import Loader, Workload

Order = Annotated[
    Literal["sequential", "shuffled-shards", "random-samples"],
    choice("sequential", "shuffled-shards", "random-samples"),
]
# Times that are added up may fall this far short of a round total.
_ROUNDING = 1e-9


class TrainingRead(Pattern):
    metric_definitions = save_metrics.DEFINITIONS | mlperf_rules.DEFINITIONS

    dataset: DatasetSpec
    order: Order = "shuffled-shards"
    request_size: Size = 8 * MIB
    batch_size: Count = 32
    step_time: TimeOrZero = 0.1
    step_time_stdev: TimeOrZero = 0.0
    readers: InFlight = 4
    prefetch: CountOrZero = 2
    epochs: Count | None = None
    steps: Count | None = None
    duration: Time | None = None
    checkpoint: CheckpointInTraining | None = None
    mlperf: bool = False
    _existing: Shards | None = PrivateAttr(None)
    # Gives a probe's shards names that no cache has seen.
    _prefix: str = PrivateAttr("")

    @classmethod
    def with_defaults(cls, values: dict[str, object]) -> dict[str, object]:
        return values | {"checkpoint": None} if values.get("checkpoint") == {} else values

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = [key for key in ("epochs", "steps", "duration") if getattr(self, key)]
        if len(given) > 1:
            raise KeyProblem(given[1], f"{given[0]} sets the run's length already; remove one of the two")
        if not self.dataset.url and (problem := self._too_few_samples()):
            raise KeyProblem("dataset", problem)
        if self.checkpoint and any(tier.name == "target" for tier in self.checkpoint.tiers):
            raise KeyProblem("checkpoint", "the name 'target' is the dataset's; give the tier another")
        self._check_saves_happen()
        return self

    def _check_saves_happen(self) -> None:
        most = math.ceil(self.duration / self.step_time) if self.duration and self.step_time else None
        if self.checkpoint and (steps := self._steps() or most):
            self.checkpoint.check_reached(steps // self.checkpoint.every, steps)

    def _too_few_samples(self) -> str | None:
        data = self._data()
        if data is None or data.samples >= self.gpus * self.batch_size:
            return None
        return (
            f"the dataset has {data.samples:,} samples, but one step of {self.gpus:,} GPUs takes "
            f"{self.gpus * self.batch_size:,}; use more samples, or lower batch_size or gpus"
        )

    def _data(self) -> Shards | None:
        return self._existing if self.dataset.url else GeneratedShards(self.dataset, self.seed, self._prefix)

    def _steps(self) -> int | None:
        if self.steps or self.duration or (data := self._data()) is None:
            return self.steps
        return (self.epochs or 1) * (data.samples // (self.gpus * self.batch_size))

    def _saves(self) -> Saves | None:
        if self.checkpoint is None:
            return None
        return Saves(self.checkpoint, self.gpus, self.checkpoint.target or self.target, "checkpoint")

    @cached_property
    def _schedule(self) -> Schedule:
        data = self._data()
        assert data
        return Schedule(
            data,
            self.order,
            self.seed,
            self.batch_size,
            self.request_size,
            self.readers,
            self.prefetch,
            steps_per_epoch=data.samples // (self.gpus * self.batch_size),
            steps=self._steps(),
            restarts=not (self.steps or self.duration),
        )

    def places(self) -> dict[str, PlaceSpec]:
        source = PlaceSpec(self.target, "dataset")
        if self.dataset.url:
            source = PlaceSpec(existing.target_for(self.dataset.url, self.target), "read-only")
        return {"target": source} | (saves.places() if (saves := self._saves()) else {})

    def generated_data(self) -> GeneratedData | None:
        return None if self.dataset.url else GeneratedShards(self.dataset, self.seed, self._prefix)

    def read_data(self) -> Shards | None:
        return self._data()

    def most_parts(self) -> int:
        return self.readers

    def check_hosts(self, hosts: int) -> None:
        if saves := self._saves():
            saves.check_hosts(hosts)

    async def inspect(self, connections: Mapping[str, Connection]) -> Pattern:
        if not self.dataset.url:
            return self
        found = self.model_copy()
        found._existing = await existing.index(self.dataset, connections["target"], self.order)
        if problem := found._too_few_samples():
            raise InputError(problem)
        try:
            found._check_saves_happen()
        except KeyProblem as error:
            raise InputError(f"{error.key}: {error}") from None
        return found

    def plan(self, targets: Mapping[str, Target]) -> Plan:
        loader = Loader(self.step_time, self.readers, self.prefetch)
        plan = Plan(facts={"order": self.order, "request_size": self.request_size})
        if (data := self._data()) is None:
            plan.assumptions.append("An existing dataset's size and demand are known only once a run has listed it.")
        else:
            loader = self._loader_of(data)
            self._plan_reads(plan, data, loader)
        plan.workload = Workload(loader, in_flight=self.readers)
        plan.facts |= asdict(loader) | {"mlperf": self.mlperf}
        if self.checkpoint and (saves := self._saves()):
            saves.plan(plan, targets, int(plan.metrics.get("steps", 0)) // self.checkpoint.every)
        return plan

    @property
    def _streams(self) -> bool:
        return self.order != "random-samples"

    def _largest_request(self, data: Shards) -> int:
        largest_shard = data.largest_sample * ceil_div(data.samples, data.count)
        return min(self.request_size, largest_shard) if self._streams else data.largest_sample

    def _loader_of(self, data: Shards) -> Loader:
        batch_bytes, shard_bytes = self.batch_size * data.sample_bytes, data.total_bytes / data.count
        steps_per_epoch = self._schedule.steps_per_epoch
        # A request that holds several batches brings them all, whatever the prefetch depth.
        fetched_at_once = max(self._largest_request(data), data.largest_group if self._streams else 0)
        whole_request = min(self.request_size, shard_bytes) if self._streams and not data.groups else 0
        return Loader(
            self.step_time,
            self.readers,
            self.prefetch,
            batch_bytes=batch_bytes,
            shard_bytes=shard_bytes,
            steps_per_epoch=steps_per_epoch,
            restarts=self._schedule.restarts,
            batches_ahead=self.readers * max(1, self.prefetch, math.ceil(fetched_at_once / batch_bytes)),
            batches_a_request=max(1.0, min(whole_request / batch_bytes, steps_per_epoch / self.readers)),
        )

    def _plan_reads(self, plan: Plan, data: Shards, loader: Loader) -> None:
        plan.metrics |= {"dataset.bytes": data.total_bytes, "dataset.samples": data.samples}
        steps = self._steps()
        plan.work = steps and steps * self.gpus
        if self.step_time:
            plan.metrics["read.demand_per_gpu"] = loader.batch_bytes / self.step_time
            steps = steps or math.ceil((self.duration or 0) / self.step_time - _ROUNDING)
        if steps:
            samples = steps * self.gpus * self.batch_size
            plan.metrics |= {
                "steps": steps,
                "read.bytes": round(samples * (data.streamed_bytes if self._streams else data.sample_bytes)),
                "read.requests": self._schedule.streamed_requests(self.gpus, steps) if self._streams else samples,
            }
        plan.seconds = self.duration or (steps or 0) * self.step_time
        plan.buffer_bytes_per_gpu = self.readers * self._largest_request(data)
        plan.assumptions += data.assumptions
        if self._streams and 0 < data.groups < self.gpus * self.readers:
            plan.assumptions.append(
                f"{self.gpus * self.readers:,} readers share {counted(data.groups, 'row group')}. Each is fetched "
                "once, by the reader that has its first row, so some fetch nothing and the GPUs' figures are uneven."
            )
        if self.mlperf:
            plan.assumptions.append("This follows an MLPerf Storage workload, but is not an official MLPerf result.")
        if not self.dataset.url:
            plan.stored["target"] = data.total_bytes

    def changed(self, changes: dict[str, Any], prefix: str = "") -> Self:
        """A copy with other values. The names of its generated shards begin with `prefix`."""
        copy = self.model_copy(update=changes)
        copy._prefix = prefix
        copy.__dict__.pop("_schedule", None)
        return copy

    def probe_variants(self, change: Mapping[str, Any], room: int) -> dict[str, Variant]:
        return probes.variants(self, self._schedule, change, room)

    def _step_seconds(self, step: int) -> float:
        if not self.step_time_stdev:
            return self.step_time
        return max(0.0, self.step_time + self.step_time_stdev * normal(derive_seed(self.seed, "steps"), step))

    async def run(self, gpu: Gpu) -> None:
        schedule, saves = self._schedule, self._saves()
        loader = Prefetcher(gpu, schedule)
        await loader.evict(epoch=0)
        async with asyncio.TaskGroup() as background:
            checkpointer = saves and Checkpointer(gpu, saves, background)
            async with gpu.phase() as phase, asyncio.TaskGroup() as readers:
                loader.start(readers)
                for step in count():
                    pause = await loader.ask_for(step)
                    phase.paused += pause
                    await gpu.compute_prefetched(self._step_seconds(step), step // schedule.steps_per_epoch, pause)
                    gpu.advance(1 / gpu.parts)
                    if checkpointer and self.checkpoint and (step + 1) % self.checkpoint.every == 0:
                        await checkpointer.save()
                    if step + 1 == schedule.steps or gpu.stepping_time >= (self.duration or math.inf) - _ROUNDING:
                        break
                loader.stop()
            if checkpointer:
                checkpointer.stop()
        if checkpointer:
            await checkpointer.restore()

    def own_metrics(self, run: Run) -> Mapping[str, float]:
        return save_metrics.metrics(run) | (mlperf_rules.metrics(run) if self.mlperf else {})

    def own_rules(self) -> Sequence[Rule]:
        of_saves = save_findings.RULES if self.checkpoint else ()
        return (brevity.short_epochs, brevity.head_start, *of_saves, cache_thrash, brevity.few_steps)

    def own_advice(self, finding: Finding, case: Case) -> Finding:
        if self.checkpoint:
            finding = save_findings.advice(finding, case, self.checkpoint)
        return advice(finding, case)

    def own_changes(self, case: Case) -> None:
        if self.checkpoint:
            save_findings.offer_background_saves(case, self.checkpoint, "checkpoint.mode")
        can_grow = self._streams and self.dataset.format != "parquet"
        offer_changes(case, self.request_size if can_grow else None)

    def own_headline(self, run: Run, general: list[str]) -> list[str]:
        return general + save_report.headline(run) + mlperf_rules.headline(run)

    def own_sections(self, run: Run) -> Sequence[ReportSection]:
        return save_report.sections(run)
