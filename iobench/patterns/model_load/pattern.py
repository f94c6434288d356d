"""`model-load`: every replica streams the same weights at once, as at a cold start of inference."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import PrivateAttr

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.finding import Finding
from iobench.analysis.diagnosis.kinds import LatencyBound, PageFaults
from iobench.analysis.hooks import Advises
from iobench.analysis.job.facts import DescribesJob, JobFacts, JobLoad
from iobench.analysis.job.needs import Need
from iobench.analysis.job.spec import JobSpec
from iobench.analysis.run import Run
from iobench.base.units import ceil_div, counted, format_rate, format_size, format_time
from iobench.engine.gpu import Gpu
from iobench.engine.io.reader import Range
from iobench.engine.io.target import Target
from iobench.engine.layout import portion
from iobench.patterns.abilities import HasProbes, NeedTest, StatesNeeds, Variant, data_read_by
from iobench.patterns.code import report as of_code
from iobench.patterns.code.keys import names
from iobench.patterns.imitation import reads, tensors
from iobench.patterns.imitation.cpu import Cpu
from iobench.patterns.imitation.reads import Round
from iobench.patterns.imitation.storage_kinds import is_folder
from iobench.patterns.model_load import prefetching
from iobench.patterns.model_load.keys import ModelLoadKeys
from iobench.patterns.model_load.library import LoadContext, WeightsLibrary
from iobench.patterns.model_load.slices import Split
from iobench.patterns.model_load.weights import Files, OwnFiles, for_node
from iobench.patterns.pattern import BasePattern
from iobench.patterns.plan import Plan
from iobench.patterns.transfers import across, read_in_parallel, stretch_of
from iobench.results.metric import Metric, Timing
from iobench.results.workload import Workload

LOADING = "model-load"
_TIME, _FULL_SIZE_TIME = "model_load.time", "model_load.full_size_time"
# The memory that each takes in a GPU's schedule.
_BYTES_OF_A_REQUEST = 250
_METRICS = {
    _TIME: Metric("seconds", "lower", title="Model load", timing=Timing((LOADING,))),
    _FULL_SIZE_TIME: Metric("seconds", "lower", headline=False, source="modelled"),
}


class ModelLoad(ModelLoadKeys, Advises, HasProbes, DescribesJob, StatesNeeds):
    metric_definitions = _METRICS

    # The share of the weights that a probe loads.
    _share: float = PrivateAttr(1.0)

    @classmethod
    def kind_for(cls, keys: Mapping[str, Any]) -> type[BasePattern]:
        # It builds on this class.
        from iobench.patterns.model_load.with_code import ModelLoadWithCode

        return ModelLoadWithCode if cls is ModelLoad and names("load", keys) else cls

    def most_parts(self) -> int:
        return 1 if self.library else self.readers

    def gpus_per_group(self) -> int:
        return self.gpus_per_replica

    def _reading_gpus(self, gpus: int, per_node: int) -> int:
        """Those whose bytes no other GPU of their node has fetched."""
        nodes, rest = divmod(gpus, per_node)
        return nodes * min(per_node, self.gpus_per_replica) + min(rest, self.gpus_per_replica)

    def plan(self, targets: Mapping[str, Target]) -> Plan:
        weights, target, plan = self._existing or self._generated, targets["target"], self._plan_weights()
        gpus = self._reading_gpus(self.gpus, self._gpus_per_node) if self._reads_past_the_cache else self.gpus
        size = weights.total_bytes if weights else self._full_size
        plan.metrics |= {"dataset.bytes": size, "read.bytes": size * gpus // self.gpus_per_replica}
        if self.library:
            self._plan_library(plan, self.library, gpus, target)
        else:
            plan.metrics["read.requests"] = gpus * ceil_div(size, self.gpus_per_replica * self.request_size)
            plan.buffer_bytes_per_gpu = min(size, self.readers * target.memory_of_read(self.request_size, self.verify))
            plan.workload = replace(plan.workload, in_flight=self.readers)
            plan.assumptions.append(
                f"With no `library`, each GPU reads with {counted(self.readers, 'request')} at once."
            )
        plan.timed_transfers["model_load.time"] = ("read", plan.metrics["read.bytes"])
        plan.facts["concurrency"] = plan.workload.in_flight
        return plan

    def _plan_weights(self) -> Plan:
        """Whoever loads them."""
        plan = Plan(workload=Workload(is_shrunk=self.scale != 1, keeps_nodes_apart=True))
        if self.model:
            plan.metrics, plan.assumptions = dict(self.model.metrics), list(self.model.assumptions)
        if self.weights:
            plan.assumptions.append(f"The weights are your own files in {self._source.label}, which are only read.")
        if self.scale != 1:
            plan.assumptions.append(
                f"The weights are scaled by {self.scale:g}. Measured times are those of the smaller size, and that "
                "at full size takes the load to grow in step with it."
            )
        if self._is_shared_on_a_node and self.gpus > self.gpus_per_replica:
            plan.assumptions.append(self._of_nodes())
        return plan

    def _of_nodes(self) -> str:
        note = f"The GPUs of a node share its cache, and a node has {self._gpus_per_node:,} (job.gpus_per_node)."
        if (nodes := self._nodes_on_a_host) == 1:
            return note
        how = "Each reads a copy of its own, which a server's cache cannot share."
        if self.weights:
            how = "Each reads the files once, with O_DIRECT, which rules out a mapping."
        return f"{note} One host stands for {nodes:,} nodes. {how}"

    def _plan_library(self, plan: Plan, library: WeightsLibrary, gpus: int, target: Target) -> None:
        start = f"{format_time(self._start_time)} to start, and " if self._start_time else ""
        plan.assumptions.append(
            f"The load imitates {library.release}. Its CPU time is a wait: {start}{format_rate(library.load_rate)}."
        )
        plan.workload = replace(plan.workload, library=library.release)
        on_node = min(self.gpus, self._gpus_per_node)
        if self._existing or self._generated:
            rounds = self._rounds(library, 0, 0, on_node)
            lengths = [fetch.length for fetch in reads.fetches(rounds)]
            plan.metrics |= {"read.requests": gpus * len(lengths), "read.bytes": gpus * sum(lengths)}
            buffers = reads.memory_for(rounds, target.drops_bytes(self.verify))
            plan.buffer_bytes_per_gpu = buffers + _BYTES_OF_A_REQUEST * len(lengths)
            plan.workload = replace(plan.workload, in_flight=max(min(one.at_once, len(one.streams)) for one in rounds))
        if self.size:
            size = format_size(tensors.ASSUMED_TENSOR)
            plan.assumptions.append(f"With no model, the weights are taken to be equal tensors of up to {size}.")
        if self.gpus_per_replica > 1 and isinstance(self._generated, OwnFiles):
            plan.assumptions.append("Each GPU of a replica has files of its own, with its part of every tensor.")
        if library.maps_files and is_folder(target.spec) and not target.maps_files:
            plan.assumptions.append("This target does not map files, so reads stand for the library's page faults.")
        plan.assumptions += library.assumptions(self._context(0, 0, on_node), target.aligns_reads)

    @property
    def _start_time(self) -> float:
        """It goes into making an S3 client, and so does not shrink with `scale`."""
        return self.library.start_time if self.library and not is_folder(self._source) else 0.0

    def _context(self, rank: int, on_node: int, gpus_on_node: int) -> LoadContext:
        experts = self.model.routed_experts if self.model and (self.model.expert_parallel or 1) > 1 else None
        gpus = 1 if isinstance(self._generated, OwnFiles) else self.gpus_per_replica
        split = Split(rank % gpus, gpus, experts)
        return LoadContext(is_folder(self._source), on_node, gpus_on_node, split)

    def _rounds(self, library: WeightsLibrary, rank: int, on_host: int, gpus_on_host: int) -> list[Round]:
        weights, per_node = self._existing or self._generated, self._gpus_per_node
        assert isinstance(weights, Files)
        files = weights.of_gpu(rank) if isinstance(weights, OwnFiles) else weights.files
        copy = [file._replace(blob=for_node(file.blob, self._copy_for(on_host))) for file in files]
        node, on_node = divmod(on_host, per_node)
        place = self._context(rank, on_node, min(per_node, gpus_on_host - node * per_node))
        return library.rounds(prefetching.first_part(copy, self._share), place)

    def _copy_for(self, on_host: int) -> int:
        return 0 if self.weights else on_host // self._gpus_per_node % self._nodes_on_a_host

    async def _read_plainly(self, gpu: Gpu, on_host: int) -> None:
        weights = self._existing or self._generated
        assert weights
        blobs = [for_node(weights.blob(index), self._copy_for(on_host)) for index in range(weights.count)]
        wanted = portion(weights.total_bytes, gpu.rank % self.gpus_per_replica, self.gpus_per_replica)

        def requests(reader: int) -> Iterator[Range]:
            return across(blobs, stretch_of(reader, self.readers, wanted, self.request_size))

        await read_in_parallel(gpu, partial(gpu.storage_for, LOADING), self.readers, requests)

    async def run(self, gpu: Gpu) -> None:
        data, new_storage, on_host = data_read_by(self), partial(gpu.storage_for, LOADING), gpu.on_host.index(gpu.rank)
        assert data
        rounds = self._rounds(self.library, gpu.rank, on_host, len(gpu.on_host)) if self.library else []
        await gpu.evict(new_storage(), data.count, data.blob)
        async with gpu.span(LOADING):
            if self._reads_past_the_cache and on_host % self._gpus_per_node >= self.gpus_per_replica:
                return
            if self.library:
                await gpu.think(self._start_time)
                await reads.carry_out(rounds, new_storage, Cpu(new_storage().target.runtime))
            else:
                await self._read_plainly(gpu, on_host)

    def job_facts(self, job: JobSpec) -> JobFacts:
        gpus, size = job.gpus or self.gpus, self._full_size
        if self.code:
            # What the user's own function fetches is not known before it runs.
            return JobFacts(job, gpus)
        each = size / self.gpus_per_replica
        fetched = each * (self._reading_gpus(gpus, job.gpus_per_node) if self._is_shared_on_a_node else gpus)
        own_time = each / self.library.load_rate if self.library else 0.0
        request_size = None if self.library else self.request_size
        load = JobLoad(fetched, request_size, self._start_time, own_time, (_TIME, _FULL_SIZE_TIME))
        return JobFacts(job, gpus, load=load, dataset_bytes=size)

    def need_tests(self, keys: dict[str, Any], gpus: int, need: Need) -> list[NeedTest]:
        run = {key: value for key, value in keys.items() if key not in ("weights", "scale")}
        description = f"{counted(gpus, 'GPU')} of the job load the weights, as all of them would at once."
        return [NeedTest("Cold start", description, run, {_TIME: f"<= {need.goal.load_time:.10g}s"})]

    def probe_variants(self, case: Case, change: Mapping[str, Any], rooms: Mapping[str, int]) -> dict[str, Variant]:
        def on_a_share(library: WeightsLibrary, share: float) -> "ModelLoad":
            copy = self.model_copy(update={"library": library})
            copy._share = share
            return copy

        return prefetching.variants(self.library, case.metrics.get(_TIME), on_a_share)

    def own_metrics(self, run: Run) -> Mapping[str, float]:
        times = run.phase_times(LOADING)
        if not times:
            return {}
        found = {_TIME: times[0]}
        if self.scale != 1:
            found[_FULL_SIZE_TIME] = self._start_time + (times[0] - self._start_time) / self.scale
        return found

    def advise(self, finding: Finding, case: Case) -> Finding:
        if self.library and isinstance(finding, LatencyBound):
            return replace(finding, remedy=self.library.against_waiting)
        if isinstance(finding, PageFaults):
            return prefetching.advice(finding, case, self.library, _TIME)
        return finding

    def own_headline(self, run: Run, general: list[str]) -> list[str]:
        if _TIME not in run.metrics:
            return general
        text = f"The slowest GPU had its weights after {run.shown(_TIME)}."
        if _FULL_SIZE_TIME in run.metrics:
            text += f" Modelled at full size, that is {run.shown(_FULL_SIZE_TIME)}."
        return [text, *general, *of_code.grade(run, self.library)]
