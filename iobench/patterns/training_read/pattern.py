"""`training-read`: GPUs step together, each fed by a prefetching loader."""

import asyncio
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count, repeat
from typing import Any

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.finding import Finding
from iobench.analysis.diagnosis.kinds import PageFaults
from iobench.analysis.hooks import Advises, OffersChanges, Rule
from iobench.analysis.job.facts import UNLISTED, DescribesJob, JobFacts, JobLoader
from iobench.analysis.job.needs import Need
from iobench.analysis.job.spec import Goal, JobSpec
from iobench.analysis.run import Run
from iobench.base.units import ceil_div
from iobench.engine.gpu import Gpu
from iobench.engine.io.payload import derive_seed
from iobench.engine.permutation import normal
from iobench.patterns.abilities import HasLoader, HasProbes, NeedTest, ReadsExistingData, StatesNeeds, Variant
from iobench.patterns.checkpoint.analysis import findings as save_findings
from iobench.patterns.checkpoint.analysis import metrics as save_metrics
from iobench.patterns.checkpoint.analysis import report as save_report
from iobench.patterns.checkpoint.code_checkpointer import checkpointer_for, saving_process
from iobench.patterns.checkpoint.need_tests import saves_test
from iobench.patterns.checkpoint.pattern import save_variants
from iobench.patterns.code import report as of_code
from iobench.patterns.code.keys import names
from iobench.patterns.code.process import CodeProcess
from iobench.patterns.pattern import BasePattern, Pattern
from iobench.patterns.training_read import mapped
from iobench.patterns.training_read.analysis import findings, probes, too_short
from iobench.patterns.training_read.analysis import mlperf as mlperf_rules
from iobench.patterns.training_read.analysis.advice import advice
from iobench.patterns.training_read.analysis.cache_thrash import cache_thrash
from iobench.patterns.training_read.analysis.changes import offer_changes
from iobench.patterns.training_read.keys import ROUNDING
from iobench.patterns.training_read.need_tests import keys_of_saves, reading_tests
from iobench.patterns.training_read.planning import PlannedTrainingRead
from iobench.patterns.training_read.simulation import SimulatedLoader
from iobench.results.document import ReportSection
from iobench.results.workload import Workload

# What stands before the checkpoint's keys in `--set`.
OF_SAVES = "checkpoint."


class TrainingRead(
    PlannedTrainingRead, ReadsExistingData, HasLoader, HasProbes, StatesNeeds, Advises, OffersChanges, DescribesJob
):
    metric_definitions = save_metrics.DEFINITIONS | mlperf_rules.DEFINITIONS | findings.DEFINITIONS

    @classmethod
    def kind_for(cls, keys: Mapping[str, Any]) -> type[BasePattern]:
        # It builds on this class.
        from iobench.patterns.training_read.with_code import TrainingReadWithCode

        return TrainingReadWithCode if cls is TrainingRead and names("loader", keys) else cls

    def job_facts(self, job: JobSpec) -> JobFacts:
        data, saves = self._data(), self._saves()
        facts = saves.job_facts(job) if saves else JobFacts(job, job.gpus or self.gpus)
        if not self.step_time:
            return facts
        if data is None:
            return replace(facts, loader=UNLISTED, dataset_bytes=job.dataset_size)
        loader: JobLoader = SimulatedLoader(self, job.gpus_per_node)
        if self.bare_loader.maps_at_random:
            loader = mapped.MappedLoader(loader, (job.goal or Goal()).read_ahead)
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
        if self.maps_files:
            of_loader = mapped.variants(self, case)
        return of_loader | (save_variants(self, saves, case, rooms, OF_SAVES) if saves else {})

    @property
    def _end(self) -> float:
        return (self.duration or math.inf) - ROUNDING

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
        end, work_a_step = self._end, 1 / gpu.parts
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
        if isinstance(finding, PageFaults) and case.pace:
            return mapped.advice(finding, case, self.library.name if self.library else None)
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
