"""`training-read` with `code.loader`: the GPUs take their batches from the user's own loader."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.finding import Finding
from iobench.analysis.hooks import Rule
from iobench.analysis.job.facts import JobFacts, UnknownLoader
from iobench.analysis.job.spec import JobSpec
from iobench.base.section import KeyProblem
from iobench.base.units import counted
from iobench.engine.gpu import Gpu
from iobench.engine.io.connection import Connection
from iobench.engine.io.target import Target
from iobench.patterns.abilities import Variant
from iobench.patterns.checkpoint.analysis import findings as save_findings
from iobench.patterns.checkpoint.checkpointer import Checkpointer
from iobench.patterns.checkpoint.code_checkpointer import checkpointer_for
from iobench.patterns.code.keys import as_the_code_sees, check_one_store, check_own_client, check_process_count
from iobench.patterns.code.pattern import ASSUMPTION
from iobench.patterns.code.process import CodeProcess
from iobench.patterns.datasets import existing
from iobench.patterns.datasets.shards import Shards
from iobench.patterns.datasets.spec import DatasetSpec
from iobench.patterns.imitation.storage_kinds import is_folder
from iobench.patterns.pattern import GeneratedData, TargetUse
from iobench.patterns.plan import Plan
from iobench.patterns.training_read import crowd
from iobench.patterns.training_read.analysis import of_code
from iobench.patterns.training_read.imitation import Imitation
from iobench.patterns.training_read.pattern import OF_SAVES, TrainingRead
from iobench.patterns.training_read.users_loader import UsersLoader
from iobench.results.code import CodeFacts, declared
from iobench.results.workload import Loader, Workload

# The place through which a crowd reads a folder. It goes past the page cache, and so fills none for the real GPUs.
_CROWD = "crowd"
_NOT_SEEN = "your loader's requests are not seen, so it cannot be simulated. Name a library that comes close to it"


class TrainingReadWithCode(TrainingRead):
    """What it inherits describes the `library`, if there is one."""

    dataset: DatasetSpec | None = None  # type: ignore[assignment]

    @property
    def _real(self) -> range:
        return range(self.code.gpus if self.code and self.code.gpus else self.gpus)

    @property
    def _crowd(self) -> range:
        return range(self._real.stop, self.gpus)

    def _check_code(self) -> None:
        super()._check_code()
        if len(self._real) > self.gpus:
            raise KeyProblem("code", f"gpus: the run has only {counted(self.gpus, 'GPU')}. Lower this, or raise gpus")
        if self._crowd and not self.library:
            raise KeyProblem("code", "gpus: the other GPUs send the requests of a `library`. Name one, or remove this")
        if self._crowd and self.checkpoint:
            raise KeyProblem("code", "gpus: a crowd only reads. Remove this or `checkpoint`")
        if self.library and not self.dataset:
            raise KeyProblem("library", "an imitation must know the data. Add `dataset: {url: PLACE}`")
        if self.mlperf:
            raise KeyProblem("mlperf", "MLPerf Storage has a loader of its own. Remove this key or `code`")
        check_own_client("code", self.target)
        if self.checkpoint and self.checkpoint.code:
            check_one_store("code", [place.target for place in self.named_targets().values()])

    def _check_data(self) -> None:
        if self.library:
            super()._check_data()

    def _data(self) -> Shards | None:
        return super()._data() if self.dataset else None

    def _steps(self) -> int | None:
        return self.steps

    def named_targets(self) -> dict[str, TargetUse]:
        saves = self._saves()
        source, role = super().named_targets()["target"] if self.dataset else TargetUse(self.target)
        found = {"target": TargetUse(as_the_code_sees(source), role)} | (saves.named_targets() if saves else {})
        if self._crowd and is_folder(source):
            found[_CROWD] = TargetUse(source.model_copy(update={"direct": True}), "read-only")
        return found

    def generated_data(self) -> GeneratedData | None:
        return super().generated_data() if self.dataset else None

    def check_hosts(self, hosts: int) -> None:
        check_process_count(len(self._real), self.gpus, hosts)
        super().check_hosts(hosts)

    async def inspect(self, connections: Mapping[str, Connection]) -> Self:
        if self.library or not (self.dataset and self.dataset.url):
            return await super().inspect(connections) if self.dataset else self
        # The code knows the format. iobench needs only the files, to evict them and to probe with them.
        found = self.changed({})
        found._existing = await existing.as_files(self.dataset.url, connections["target"])
        return found

    def plan(self, targets: Mapping[str, Target]) -> Plan:
        code, data = self._measured or CodeFacts(len(self._real), reads=True), self._data()
        plan = Plan(seconds=self.duration or (self.steps or 0) * self.step_time, assumptions=[ASSUMPTION])
        if self.library and data:
            imitated = super().plan(targets)
            plan.buffer_bytes_per_gpu, plan.survey = imitated.buffer_bytes_per_gpu, imitated.survey
        plan.work = self.steps and self.steps * len(self._real)
        plan.metrics |= {"steps": self.steps} if self.steps else {}
        plan.metrics |= {"dataset.bytes": data.total_bytes} if data else {}
        if code.batch_bytes and self.step_time:
            plan.metrics["read.demand_per_gpu"] = code.batch_bytes / self.step_time
        loader = Loader(self.step_time, self.readers, self.prefetch, code.batch_bytes, restarts=True)
        plan.workload = Workload(loader, in_flight=self.readers, code=code)
        plan.assumptions += self._assumptions_of_code(targets["target"])
        self._plan_saves(plan, targets)
        return plan

    def _assumptions_of_code(self, target: Target) -> list[str]:
        found = ["A GPU's demand is what its loader fetched for each step, with any batches that it fetched ahead."]
        if not self.dataset:
            found.append(f"With no `dataset`, your loader is taken to read the storage of {target.spec.label}.")
        if self._crowd:
            found.append(
                f"Your code runs on {len(self._real):,} of the GPUs, whose times the result gives. The others step "
                f"apart from them, and send the requests of `library`{', past the page cache' * target.page_cached}."
            )
        elif self.library:
            found.append("The imitation runs after your code, on the same data. Only `imitation.error` comes from it.")
        if self.decode_time and not self.library:
            found.append("`decode_time` has no effect, since your code does its own decoding.")
        return found

    def job_facts(self, job: JobSpec) -> JobFacts:
        saves, error = self._saves(), self._measured and self._measured.imitation_error
        if isinstance(error, float) and abs(error) <= of_code.FAR_OFF:
            return super().job_facts(job)
        facts = saves.job_facts(job) if saves else JobFacts(job, job.gpus or self.gpus)
        size = job.dataset_size or (data.total_bytes if (data := self._data()) else None)
        return replace(facts, loader=UnknownLoader(_NOT_SEEN) if self.step_time else None, dataset_bytes=size)

    def probe_variants(self, case: Case, change: Mapping[str, Any], rooms: Mapping[str, int]) -> dict[str, Variant]:
        if self._crowd or not (self.library and self.dataset):
            return of_code.variants(self, case, change)
        # The imitation need not run again, but it has chosen a generated dataset's format.
        dataset = self.dataset.generated_as(self.library.generated_format)
        return of_code.variants(self.changed({"library": None, "dataset": dataset}), case, change)

    async def run(self, gpu: Gpu) -> None:
        imitation = Imitation(self.loading, self.library) if self.library else None
        if imitation and gpu.rank in self._crowd:
            through = _CROWD if _CROWD in self.named_targets() else "target"
            await crowd.as_a_crowd(gpu, self._crowd, through, imitation, self._step_times())
            return
        gpu.steps_with = self._real
        functions = {key.removeprefix("code."): name for key, name in self.functions().items()}
        saves = self._saves()
        places = ["target", *(tier.name for tier in saves.tiers if saves.keys.code)] if saves else ["target"]
        process = CodeProcess(gpu, self._real, functions, places)
        async with process.running(self._arguments(gpu)):
            for argument in process.declared["loader"]:
                gpu.book(declared(argument), 1)
            await self._train(gpu, process)
        if imitation and not self._crowd:
            await crowd.afterwards(gpu, imitation, self._step_times(), self._end)

    async def _train(self, gpu: Gpu, process: CodeProcess | None) -> None:
        assert process
        epochs, saves = None if self.steps or self.duration else self.epochs or 1, self._saves()
        loader = UsersLoader(process, self._data(), epochs)
        await loader.get_ready()
        async with asyncio.TaskGroup() as background:
            checkpointer = saves and await checkpointer_for(gpu, saves, process, background)
            async with loader.meter.counting(), gpu.phase() as phase:
                for step, seconds in enumerate(self._step_times(), 1):
                    if not await loader.begin_step(seconds, phase):
                        break
                    gpu.advance(1)
                    if checkpointer:
                        await self._save_if_due(gpu, checkpointer, step, seconds)
                    if step == self.steps or gpu.stepping_time >= self._end:
                        break
                await gpu.sit_out_step()
            if checkpointer:
                checkpointer.stop()
        if checkpointer:
            await checkpointer.restore()

    async def _save_if_due(self, gpu: Gpu, checkpointer: Checkpointer, step: int, seconds: float) -> None:
        assert self.checkpoint
        await checkpointer.after_step(seconds)
        if step % self.checkpoint.every == 0:
            await gpu.sit_out_step()
            await checkpointer.save()

    def own_rules(self) -> Sequence[Rule]:
        of_saves = save_findings.rules(self.checkpoint) if self.checkpoint else ()
        return (*of_saves, of_code.imitation_is_off, of_code.not_evicted, of_code.head_start)

    def advise(self, finding: Finding, case: Case) -> Finding:
        if saves := self._saves():
            finding = save_findings.advice(finding, case, saves, OF_SAVES)
        return of_code.advice(finding, case)

    def offer_changes(self, case: Case) -> None:
        of_code.offer_tried_change(case)
