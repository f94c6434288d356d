"""`training-read`: GPUs step together, each fed by a prefetching loader."""

import asyncio
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from itertools import count, repeat
from typing import Annotated, Any, Literal, Self

from pydantic import PrivateAttr, model_validator

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.finding import Finding
from iobench.analysis.hooks import Advises, OffersChanges, Rule
from iobench.analysis.job.facts import UNLISTED, DescribesJob, JobFacts
from iobench.analysis.job.needs import Need
from iobench.analysis.job.spec import JobSpec
from iobench.analysis.run import Run
from iobench.base.errors import InputError
from iobench.base.section import Count, CountOrZero, KeyProblem, Size, Time, TimeOrZero, choice, plain_key
from iobench.base.units import MIB, ceil_div
from iobench.base.urls import scheme_of
from iobench.engine.gpu import Gpu
from iobench.engine.io.connection import Connection
from iobench.engine.io.payload import derive_seed
from iobench.engine.io.target import Target
from iobench.engine.permutation import normal
from iobench.engine.shared_bytes import SharedBytes
from iobench.patterns.abilities import HasLoader, HasProbes, NeedTest, ReadsExistingData, StatesNeeds, Variant
from iobench.patterns.checkpoint.analysis import findings as save_findings
from iobench.patterns.checkpoint.analysis import metrics as save_metrics
from iobench.patterns.checkpoint.analysis import report as save_report
from iobench.patterns.checkpoint.code_checkpointer import checkpointer_for, saving_process
from iobench.patterns.checkpoint.keys import CheckpointInTraining
from iobench.patterns.checkpoint.need_tests import saves_test
from iobench.patterns.checkpoint.pattern import plan_saves, save_variants
from iobench.patterns.checkpoint.saves import Saves
from iobench.patterns.code import report as of_code
from iobench.patterns.code.keys import SavingCode, TrainingCode, names
from iobench.patterns.code.pattern import PatternWithCode
from iobench.patterns.code.process import CodeProcess
from iobench.patterns.datasets import existing
from iobench.patterns.datasets.generated import GeneratedShards
from iobench.patterns.datasets.index import ExistingShards
from iobench.patterns.datasets.locations import target_for
from iobench.patterns.datasets.shards import Shards
from iobench.patterns.datasets.spec import DatasetSpec
from iobench.patterns.pattern import BasePattern, GeneratedData, InFlight, Pattern, TargetUse
from iobench.patterns.plan import Plan, Survey
from iobench.patterns.training_read.analysis import findings, probes, too_short
from iobench.patterns.training_read.analysis import mlperf as mlperf_rules
from iobench.patterns.training_read.analysis.advice import advice
from iobench.patterns.training_read.analysis.cache_thrash import cache_thrash
from iobench.patterns.training_read.analysis.changes import offer_changes
from iobench.patterns.training_read.imitation import Imitation
from iobench.patterns.training_read.libraries import AnyLibrary
from iobench.patterns.training_read.loader import Schedule
from iobench.patterns.training_read.need_tests import keys_of_saves, reading_tests
from iobench.patterns.training_read.prefetcher import Loading
from iobench.patterns.training_read.simulation import SimulatedLoader
from iobench.patterns.training_read.traffic import LoaderTraffic
from iobench.results.document import ReportSection
from iobench.results.workload import Loader, Workload

Order = Annotated[
    Literal["sequential", "shuffled-shards", "random-samples"],
    choice("sequential", "shuffled-shards", "random-samples"),
]
# Times that are added up may fall this far short of a round total.
ROUNDING = 1e-9
_REQUEST_SIZE = 8 * MIB
# What stands before the checkpoint's keys in `--set`.
OF_SAVES = "checkpoint."


class TrainingRead(
    PatternWithCode, ReadsExistingData, HasLoader, HasProbes, StatesNeeds, Advises, OffersChanges, DescribesJob
):
    metric_definitions = save_metrics.DEFINITIONS | mlperf_rules.DEFINITIONS | findings.DEFINITIONS

    dataset: DatasetSpec
    order: Order = "shuffled-shards"
    library: AnyLibrary | None = None
    code: TrainingCode | None = None
    request_size: Size = _REQUEST_SIZE
    decode_time: TimeOrZero = 0.0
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
    _existing: ExistingShards | None = PrivateAttr(None)
    _survey: Survey | None = PrivateAttr(None)
    # Gives a probe's shards names that no cache has seen.
    _prefix: str = PrivateAttr("")

    @classmethod
    def kind_for(cls, keys: Mapping[str, Any]) -> type[BasePattern]:
        # It builds on this class.
        from iobench.patterns.training_read.with_code import TrainingReadWithCode

        return TrainingReadWithCode if cls is TrainingRead and names("loader", keys) else cls

    @classmethod
    def with_defaults(cls, values: dict[str, object]) -> dict[str, object]:
        code, checkpoint = values.get("code"), values.get("checkpoint")
        if isinstance(code, dict) and isinstance(checkpoint, dict) and checkpoint and not names("save", checkpoint):
            # The functions of saves may stand beside the loader's, or among the checkpoint's keys.
            of_saves = {key: name for key, name in code.items() if plain_key(key) in SavingCode.model_fields}
            rest = {key: name for key, name in code.items() if key not in of_saves}
            return (
                values | {"code": rest or None, "checkpoint": checkpoint | {"code": of_saves}} if of_saves else values
            )
        return values | {"checkpoint": None} if checkpoint == {} else values

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = [key for key in ("epochs", "steps", "duration") if getattr(self, key)]
        if len(given) > 1:
            raise KeyProblem(given[1], f"{given[0]} sets the run's length already; remove one of the two")
        self._check_code()
        if self.library and self._reads_a_folder and not self.library.reads_folders:
            raise KeyProblem("library", f"{self.library.name} cannot read a folder; give an s3:// target or dataset")
        self._check_data()
        if self.checkpoint and any(tier.name == "target" for tier in self.checkpoint.tiers):
            raise KeyProblem("checkpoint", "the name 'target' is the dataset's; give the tier another")
        if self.checkpoint:
            try:
                self.checkpoint.check_for(self.gpus, self.checkpoint.target or self.target)
            except KeyProblem as error:
                raise KeyProblem("checkpoint", f"{error.key}: {error}") from None
        self._check_saves_happen()
        # A copy with other values must work it out anew.
        self.__dict__.pop("loading", None)
        return self

    def _check_code(self) -> None:
        if self.code and self.code.save and self.checkpoint:
            raise KeyProblem("code", "checkpoint.code names the functions of saves already; remove one of the two")
        if self.code and self.code.save:
            raise KeyProblem("code", "say how often to save, as with `checkpoint: {every: 100}`")

    def functions(self) -> dict[str, str]:
        sections = filter(None, [self.code, self.checkpoint.code if self.checkpoint else None])
        return {f"code.{key}": name for section in sections for key, name in section.functions.items()}

    def _check_saves_happen(self) -> None:
        most = math.ceil(self.duration / self.step_time) if self.duration and self.step_time else None
        if self.checkpoint and (steps := self._steps() or most):
            self.checkpoint.check_reached(steps // self.checkpoint.every, steps)

    def _check_data(self) -> None:
        if (data := self._data()) is None:
            return
        if data.samples < self.gpus * self.batch_size:
            raise KeyProblem(
                "dataset",
                f"the dataset has {data.samples:,} samples, but one step of {self.gpus:,} GPUs takes "
                f"{self.gpus * self.batch_size:,}; use more samples, or lower batch_size or gpus",
            )
        if self.library and (problem := self.library.problem(self.loading)):
            raise KeyProblem("library", problem)

    def _generated(self) -> GeneratedShards:
        spec = self.dataset.generated_as(self.library.generated_format) if self.library else self.dataset
        return GeneratedShards(spec, self.seed, self._prefix)

    def _data(self) -> Shards | None:
        return self._existing if self.dataset.url else self._generated()

    def _steps(self) -> int | None:
        return self.loading.steps if self._data() else self.steps

    @property
    def _reads_a_folder(self) -> bool:
        return scheme_of(self.dataset.url or self.target.url) == "file"

    def _saves(self) -> Saves | None:
        if self.checkpoint is None:
            return None
        return Saves(
            self.checkpoint,
            self.gpus,
            self.checkpoint.target or self.target,
            "checkpoint",
            self.job,
            measured=self._measured,
        )

    @cached_property
    def loading(self) -> Loading:
        data, restarts = self._data(), not (self.steps or self.duration)
        assert data
        loading = Loading(
            data,
            self.gpus,
            self.order,
            self.seed,
            self.batch_size,
            self.readers,
            self.prefetch,
            self.batch_size * self.decode_time,
            self._reads_a_folder,
            restarts=restarts,
        )
        full_steps = data.samples // (self.gpus * self.batch_size)
        per_epoch = self.library.steps_per_epoch(loading) if self.library else full_steps
        return replace(
            loading, steps_per_epoch=per_epoch, steps=(self.epochs or 1) * per_epoch if restarts else self.steps
        )

    @property
    def _schedule(self) -> Schedule | Imitation:
        return Imitation(self.loading, self.library) if self.library else Schedule(self.loading, self.request_size)

    def named_targets(self) -> dict[str, TargetUse]:
        source = TargetUse(self.target, "dataset")
        if self.dataset.url:
            source = TargetUse(target_for(self.dataset.url, self.target), "read-only")
        return {"target": source} | (saves.named_targets() if (saves := self._saves()) else {})

    def generated_data(self) -> GeneratedData | None:
        return None if self.dataset.url else self._generated()

    def existing_data(self) -> Shards | None:
        return self._existing

    def most_parts(self) -> int:
        return 1 if self.functions() else self.readers

    def check_hosts(self, hosts: int) -> None:
        if saves := self._saves():
            saves.check_hosts(hosts)

    async def inspect(self, connections: Mapping[str, Connection]) -> Self:
        if not self.dataset.url:
            return self
        found = self.changed({})
        found._existing, found._survey = await existing.index(self.dataset, connections["target"])
        if found._existing.groups and not self._streams:
            raise InputError("Parquet is read by row group, not by sample; set order to shuffled-shards")
        try:
            found._check_data()
            found._check_saves_happen()
        except KeyProblem as error:
            raise InputError(f"{error.key}: {error}") from None
        return found

    def shared_bytes(self) -> SharedBytes | None:
        return self._existing.shared if self._existing else None

    @property
    def bare_loader(self) -> Loader:
        """What is known of it without the dataset."""
        release, decode_time = self.library.release if self.library else None, self.batch_size * self.decode_time
        return Loader(self.step_time, self.readers, self.prefetch, library=release, decode_time=decode_time)

    def traffic(self, steps: int) -> LoaderTraffic:
        return self._schedule.traffic(steps)

    def plan(self, targets: Mapping[str, Target]) -> Plan:
        loader = self.bare_loader
        plan = Plan(facts={"order": self.order, "request_size": self.request_size}, survey=self._survey)
        plan.reads_at_random = not self._streams
        if self._data() is None:
            plan.assumptions.append("An existing dataset's size and demand are known only after a look: add --inspect.")
        else:
            loader = self._plan_reads(plan, loader, targets["target"])
        plan.workload = Workload(loader, in_flight=self.readers * loader.requests_at_once)
        plan.facts |= asdict(loader) | {"mlperf": self.mlperf}
        self._plan_saves(plan, targets)
        return plan

    def _plan_saves(self, plan: Plan, targets: Mapping[str, Target]) -> None:
        if self.checkpoint and (saves := self._saves()):
            plan_saves(saves, plan, targets, int(plan.metrics.get("steps", 0)) // self.checkpoint.every, self.verify)

    @property
    def _streams(self) -> bool:
        return self.order != "random-samples"

    def _plan_reads(self, plan: Plan, loader: Loader, target: Target) -> Loader:
        loading, data = self.loading, self.loading.data
        by_clock = math.ceil(self.duration / self.step_time - ROUNDING) if self.duration and self.step_time else 0
        steps = loading.steps or by_clock
        traffic = self.traffic(steps)
        plan.metrics |= {"dataset.bytes": data.total_bytes, "dataset.samples": data.samples}
        plan.work = loading.steps and loading.steps * self.gpus
        if self.step_time:
            plan.metrics["read.demand_per_gpu"] = traffic.batch_bytes / self.step_time
        if steps:
            plan.metrics |= {"steps": steps, "read.bytes": traffic.read_bytes, "read.requests": traffic.requests}
        if traffic.amplification:
            plan.metrics["read.amplification"] = traffic.amplification
        plan.seconds = self.duration or steps * self.step_time
        plan.buffer_bytes_per_gpu = self.readers * traffic.memory(target, self.verify)
        plan.assumptions += self._assumptions(traffic, target)
        if not self.dataset.url:
            plan.stored["target"] = data.total_bytes
        return traffic.described(loader, loading)

    def _assumptions(self, traffic: LoaderTraffic, target: Target) -> list[str]:
        found = [*self.loading.data.assumptions, *self._schedule.assumptions()]
        if self.library and self.request_size != _REQUEST_SIZE:
            found.append("`request_size` has no effect, since the library decides that.")
        if traffic.streams and target.stores_bytes and (target.spec.cache or not target.streams):
            found.append("This target cannot hand over a response as it arrives, so each shard is read in pieces.")
        if self.decode_time:
            found.append("Decoding is a wait of `decode_time`, as if each reader had a core to itself.")
        if self.mlperf:
            found.append("This follows an MLPerf Storage workload, but is not an official MLPerf result.")
        return found

    def changed(self, changes: dict[str, Any], prefix: str = "") -> Self:
        """A copy with other values. The names of its generated shards begin with `prefix`."""
        copy = self.model_copy(update=changes)
        copy._prefix = prefix
        copy.__dict__.pop("loading", None)
        return copy

    def job_facts(self, job: JobSpec) -> JobFacts:
        data, saves = self._data(), self._saves()
        facts = saves.job_facts(job) if saves else JobFacts(job, job.gpus or self.gpus)
        if not self.step_time:
            return facts
        if data is None:
            return replace(facts, loader=UNLISTED, dataset_bytes=job.dataset_size)
        loader = SimulatedLoader(self, job.gpus_per_node)
        return replace(facts, loader=loader, dataset_bytes=job.dataset_size or data.total_bytes)

    def without_barrier(self, workload: Workload) -> Pattern:
        assert workload.loader
        # With a whole epoch to fetch ahead, no reader waits for a step.
        prefetch = max(self.prefetch, ceil_div(workload.loader.steps_per_epoch, self.readers))
        flat_out = {"step_time": 0.0, "step_time_stdev": 0.0, "checkpoint": None, "mlperf": False, "job": None}
        return self.changed(flat_out | {"prefetch": prefetch})

    def need_tests(self, keys: dict[str, Any], gpus: int, need: Need) -> list[NeedTest]:
        own_steps = self.loading.steps or math.ceil((self.duration or 0) / self.step_time)
        tests = reading_tests(keys, gpus, own_steps, need)
        if self.checkpoint and (saves := self._saves()):
            tests.append(saves_test(saves, keys_of_saves(keys, self.checkpoint, self.step_time), gpus, need))
        return tests

    def probe_variants(self, case: Case, change: Mapping[str, Any], rooms: Mapping[str, int]) -> dict[str, Variant]:
        of_loader, saves = probes.variants(self, self.loading, change, rooms["target"]), self._saves()
        return of_loader | (save_variants(self, saves, case, rooms, OF_SAVES) if saves else {})

    def _step_times(self) -> Iterator[float]:
        if not self.step_time_stdev:
            return repeat(self.step_time)
        seed = derive_seed(self.seed, "steps")
        return (max(0.0, self.step_time + self.step_time_stdev * normal(seed, step)) for step in count())

    def _arguments(self, gpu: Gpu) -> dict[str, Any]:
        """For the user's functions."""
        found: dict[str, Any] = {"batch_size": self.batch_size, "readers": self.readers, "prefetch": self.prefetch}
        return found | {"data": self.dataset.url or gpu.storage_for().url_of()} if self.dataset else found

    async def run(self, gpu: Gpu) -> None:
        async with saving_process(gpu, self._saves(), self._arguments(gpu)) as process:
            await self._train(gpu, process)

    async def _train(self, gpu: Gpu, process: CodeProcess | None) -> None:
        loading, saves, loader = self.loading, self._saves(), self._schedule.prefetcher(gpu)
        end, work_a_step = (self.duration or math.inf) - ROUNDING, 1 / gpu.parts
        await loader.get_ready()
        async with asyncio.TaskGroup() as background:
            checkpointer = saves and await checkpointer_for(gpu, saves, process, background)
            async with gpu.phase() as phase, asyncio.TaskGroup() as readers:
                loader.start(readers)
                for step, seconds in enumerate(self._step_times()):
                    pause = await loader.ask_for(step)
                    phase.paused += pause
                    await gpu.compute_prefetched(seconds, step // loading.steps_per_epoch, pause, loader.is_in_threads)
                    gpu.advance(work_a_step)
                    if checkpointer and self.checkpoint:
                        await checkpointer.after_step(seconds)
                        if (step + 1) % self.checkpoint.every == 0:
                            await checkpointer.save()
                    if step + 1 == loading.steps or gpu.stepping_time >= end:
                        break
                loader.stop()
            if checkpointer:
                checkpointer.stop()
        if checkpointer:
            await checkpointer.restore()

    def own_metrics(self, run: Run) -> Mapping[str, float]:
        return save_metrics.metrics(run) | (mlperf_rules.metrics(run) if self.mlperf else {})

    def own_rules(self) -> Sequence[Rule]:
        of_saves = save_findings.rules(self.checkpoint) if self.checkpoint else ()
        of_loader = (findings.decode_bound, findings.read_amplification(self._against_amplification))
        return (*of_loader, too_short.short_epochs, too_short.head_start, *of_saves, cache_thrash, too_short.few_steps)

    def _against_amplification(self, case: Case) -> str:
        assert self.library and case.run.workload.loader
        return self.library.against_amplification(case.run.gpus, case.run.workload.loader, self._reads_a_folder)

    def advise(self, finding: Finding, case: Case) -> Finding:
        if saves := self._saves():
            finding = save_findings.advice(finding, case, saves, OF_SAVES)
        return advice(finding, case, self.library.against_waiting if self.library else None)

    def offer_changes(self, case: Case) -> None:
        if saves := self._saves():
            save_findings.offer_change(case, saves, OF_SAVES)
        can_grow = self._streams and self.dataset.format != "parquet"
        if self._data():
            offer_changes(case, self, self.request_size if can_grow else None)

    def own_headline(self, run: Run, general: list[str]) -> list[str]:
        return general + save_report.headline(run) + mlperf_rules.headline(run) + of_code.grade(run, self.library)

    def own_sections(self, run: Run) -> Sequence[ReportSection]:
        return of_code.sections(run) + save_report.sections(run)
