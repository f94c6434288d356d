"""`model-load`: every replica streams the same weights at once, as at a cold start of inference."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

from pydantic import model_validator

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.finding import Finding
from iobench.analysis.diagnosis.kinds import LatencyBound
from iobench.analysis.hooks import Advises
from iobench.analysis.job.spec import GPUS_PER_NODE
from iobench.analysis.models.spec import ModelSpec
from iobench.analysis.run import Run
from iobench.base.section import Count, KeyProblem, PositiveShare, Size
from iobench.base.units import GIB, MIB, ceil_div, counted, format_rate, format_size, format_time
from iobench.base.urls import scheme_of
from iobench.engine.gpu import Gpu
from iobench.engine.io.reader import Range
from iobench.engine.io.target import Target
from iobench.engine.layout import portion
from iobench.patterns.code import report as of_code
from iobench.patterns.code.keys import LoadingCode, names
from iobench.patterns.code.pattern import PatternWithCode
from iobench.patterns.datasets.objects import PlainObjects
from iobench.patterns.imitation import reads, tensors
from iobench.patterns.imitation.cpu import Cpu
from iobench.patterns.imitation.storage_kinds import is_folder, is_imitated
from iobench.patterns.model_load.libraries import AnyLibrary
from iobench.patterns.model_load.library import LoadContext, WeightsLibrary
from iobench.patterns.model_load.library_weights import LibraryWeights
from iobench.patterns.pattern import BasePattern, GeneratedData, InFlight
from iobench.patterns.plan import Plan
from iobench.patterns.transfers import read_in_parallel, stretch_of
from iobench.results.metric import Metric, Timing
from iobench.results.workload import Workload

# Weights ship as files of about this size.
_FILE_SIZE = 4 * GIB
LOADING = "model-load"
_METRICS = {
    "model_load.time": Metric("seconds", "lower", title="Model load", timing=Timing((LOADING,))),
    "model_load.full_size_time": Metric("seconds", "lower", headline=False, source="modelled"),
}


class ModelLoad(PatternWithCode, Advises):
    metric_definitions = _METRICS

    model: ModelSpec | None = None
    size: Size | None = None
    scale: PositiveShare = 1.0
    library: AnyLibrary | None = None
    code: LoadingCode | None = None
    gpus_per_replica: Count = 1
    request_size: Size = 16 * MIB
    readers: InFlight = 4

    @classmethod
    def kind_for(cls, keys: Mapping[str, Any]) -> type[BasePattern]:
        # It builds on this class.
        from iobench.patterns.model_load.with_code import ModelLoadWithCode

        return ModelLoadWithCode if cls is ModelLoad and names("load", keys) else cls

    def functions(self) -> dict[str, str]:
        return {f"code.{key}": name for key, name in self.code.functions.items()} if self.code else {}

    def _check_weights(self) -> None:
        if bool(self.model) == bool(self.size):
            raise ValueError("give either a model, such as llama3-70b, or a size, such as 16GiB")
        if self.library:
            self._check_library(self.library)

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_weights()
        if self.gpus % self.gpus_per_replica:
            raise KeyProblem("gpus_per_replica", f"{self.gpus} GPUs do not make whole replicas; change one of the two")
        return self

    def _check_library(self, library: WeightsLibrary) -> None:
        tensors.check_size(self.model, self._full_size // self.gpus_per_replica)
        if not is_imitated(self.target):
            raise KeyProblem("library", f"{library.name} is imitated only on S3 and folders; give one of those")
        if not library.reads_s3 and scheme_of(self.target.url) == "s3":
            raise KeyProblem("library", f"{library.name} maps a local file; give a folder, or choose runai-streamer")

    @property
    def _full_size(self) -> int:
        return self.model.weight_bytes if self.model else self.size or 0

    @cached_property
    def _weights(self) -> PlainObjects | LibraryWeights:
        size = max(self.gpus_per_replica, round(self._full_size * self.scale))
        if self.library is None:
            return PlainObjects("weights", size, _FILE_SIZE, self.seed)
        if self.model:
            own = tensors.weights(self.model, tensors.Cut(None, 1 / self.gpus_per_replica, self.scale))
        else:
            own = tensors.assumed(size // self.gpus_per_replica)
        return LibraryWeights(self.library, own, self.gpus_per_replica, self.seed)

    def generated_data(self) -> GeneratedData | None:
        return self._weights

    def most_parts(self) -> int:
        return 1 if self.library else self.readers

    def gpus_per_group(self) -> int:
        return self.gpus_per_replica

    def plan(self, targets: Mapping[str, Target]) -> Plan:
        weights, target = self._weights, targets["target"]
        size = weights.total_bytes
        plan = Plan({"dataset.bytes": size, "read.bytes": size * self.gpus // self.gpus_per_replica}, {"target": size})
        if self.scale != 1:
            plan.assumptions.append(
                f"The weights are scaled by {self.scale:g}. Measured times are those of the smaller size, and that "
                "at full size takes the load to grow in step with it."
            )
        if self.library and isinstance(weights, LibraryWeights):
            self._plan_library(plan, self.library, weights, target)
        else:
            plan.metrics["read.requests"] = self.gpus * ceil_div(size, self.gpus_per_replica * self.request_size)
            plan.buffer_bytes_per_gpu = min(size, self.readers * target.memory_of_read(self.request_size, self.verify))
            plan.workload = Workload(in_flight=self.readers)
            plan.assumptions.append(
                f"With no `library`, each GPU reads with {counted(self.readers, 'request')} at once."
            )
        plan.workload = replace(plan.workload, is_shrunk=self.scale != 1)
        plan.facts["concurrency"] = plan.workload.in_flight
        if target.page_cached and self.gpus > self.gpus_per_replica:
            plan.assumptions.append("Replicas on one host share its page cache, so the storage sends each byte once.")
        return plan

    def _plan_library(self, plan: Plan, library: WeightsLibrary, weights: LibraryWeights, target: Target) -> None:
        place = LoadContext(is_folder(self.target), min(self.gpus, GPUS_PER_NODE))
        rounds = weights.rounds(0, place)
        plan.metrics["read.requests"] = self.gpus * sum(1 for _ in reads.fetches(rounds))
        plan.buffer_bytes_per_gpu = reads.memory_for(rounds, target.drops_bytes(self.verify))
        in_flight = max(min(one.at_once, len(one.streams)) for one in rounds)
        plan.workload = Workload(in_flight=in_flight, library=library.release)
        start = f"{format_time(self._start_time)} to start, and " if self._start_time else ""
        plan.assumptions.append(
            f"The load imitates {library.release}. Its CPU time is a wait: {start}{format_rate(library.load_rate)}."
        )
        if self.model is None:
            size = format_size(tensors.ASSUMED_TENSOR)
            plan.assumptions.append(f"With no model, the weights are taken to be equal tensors of up to {size}.")
        if self.gpus_per_replica > 1:
            plan.assumptions.append("Each GPU of a replica has files of its own, with its part of every tensor.")
        plan.assumptions += library.assumptions(place, target.aligns_reads)

    @property
    def _start_time(self) -> float:
        """It goes into making an S3 client, and so does not shrink with `scale`."""
        return self.library.start_time if self.library and not is_folder(self.target) else 0.0

    def _requests(self, gpu: Gpu, reader: int) -> Iterator[Range]:
        wanted = portion(self._weights.total_bytes, gpu.rank % self.gpus_per_replica, self.gpus_per_replica)
        for start, length in stretch_of(reader, self.readers, wanted, self.request_size):
            for file in range(start // _FILE_SIZE, (start + length - 1) // _FILE_SIZE + 1):
                first, stop = max(0, start - file * _FILE_SIZE), min(_FILE_SIZE, start + length - file * _FILE_SIZE)
                yield self._weights.blob(file), first, stop - first

    async def run(self, gpu: Gpu) -> None:
        weights, new_storage = self._weights, partial(gpu.storage_for, LOADING)
        await gpu.evict(new_storage(), weights.count, weights.blob)
        if isinstance(weights, PlainObjects):
            async with gpu.span(LOADING):
                await read_in_parallel(gpu, new_storage, self.readers, partial(self._requests, gpu))
            return
        rounds = weights.rounds(gpu.rank, LoadContext(is_folder(self.target), len(gpu.on_host)))
        cpu = Cpu(new_storage().target.runtime)
        async with gpu.span(LOADING):
            await gpu.think(self._start_time)
            await reads.carry_out(rounds, new_storage, cpu)

    def own_metrics(self, run: Run) -> Mapping[str, float]:
        times = run.phase_times(LOADING)
        if not times:
            return {}
        found = {"model_load.time": times[0]}
        if self.scale != 1:
            found["model_load.full_size_time"] = self._start_time + (times[0] - self._start_time) / self.scale
        return found

    def advise(self, finding: Finding, case: Case) -> Finding:
        if self.library and isinstance(finding, LatencyBound):
            return replace(finding, remedy=self.library.against_waiting)
        return finding

    def own_headline(self, run: Run, general: list[str]) -> list[str]:
        if "model_load.time" not in run.metrics:
            return general
        text = f"The slowest GPU had its weights after {run.shown('model_load.time')}."
        if "model_load.full_size_time" in run.metrics:
            text += f" Modelled at full size, that is {run.shown('model_load.full_size_time')}."
        return [text, *general, *of_code.grade(run, self.library)]
