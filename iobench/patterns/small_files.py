"""`small-files`: create, look up, read, list and delete many small files, each as a timed phase."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Self

from pydantic import model_validator

from iobench.analysis.metrics.catalogue import REQUEST_RATE, TIME
from iobench.analysis.run import Run
from iobench.base.errors import StorageError
from iobench.base.section import Count, KeyProblem, Share, Size
from iobench.base.units import KIB, ceil_div, counted
from iobench.engine.gpu import Gpu
from iobench.engine.io.payload import Blob
from iobench.engine.io.reader import Range
from iobench.engine.io.target import Target
from iobench.engine.layout import portion
from iobench.engine.runtime import for_each
from iobench.patterns.pattern import InFlight, Objects, Pattern
from iobench.patterns.plan import Plan
from iobench.patterns.transfers import read_in_parallel
from iobench.results.document import ReportSection
from iobench.results.metric import Metric, Timing
from iobench.results.workload import Workload

_PHASES = ("create", "stat", "read", "list", "delete")
_METRICS = {
    **{f"files.{phase}_time": TIME for phase in _PHASES},
    **{f"files.{phase}_rate": REQUEST_RATE for phase in _PHASES},
    "files.load_time": Metric(
        "seconds", "lower", title="Look-ups and reads", timing=Timing(("files-stat", "files-read"))
    ),
}
# Opening and committing are parts of reading and creating a file, and no operations of their own.
_PARTS_OF_OPERATIONS = ("open", "commit")
# At 100%, there would be no end of misses.
_MOST_MISSING = 0.99


class SmallFiles(Pattern):
    reads_others_writes = True
    metric_definitions = _METRICS

    files: Objects
    file_size: Size = 4 * KIB
    missing_share: Share = 0.0
    concurrency: InFlight = 4
    files_per_folder: Count = 1000
    every_gpu_reads_all: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.missing_share > _MOST_MISSING:
            raise KeyProblem("missing_share", "it is a share of all look-ups, so at most 99%. Lower it")
        if self.files < self.gpus:
            raise KeyProblem("files", f"each of the {self.gpus} GPUs needs a file. Raise it")
        return self

    @property
    def _misses(self) -> int:
        return round(self.files * self.missing_share / (1 - self.missing_share))

    def most_parts(self) -> int:
        return self.concurrency

    def plan(self, targets: Mapping[str, Target]) -> Plan:
        total, readers = self.files * self.file_size, self.gpus if self.every_gpu_reads_all else 1
        metrics = {
            "write.bytes": total,
            "write.requests": self.files,
            "read.bytes": readers * total,
            "read.requests": readers * self.files,
            "stat.requests": readers * self.files,
            "miss.requests": readers * self._misses,
        }
        plan = Plan(dict(metrics), {"target": total}, self.concurrency * self.file_size)
        plan.workload = Workload(in_flight=self.concurrency)
        plan.facts["concurrency"] = self.concurrency
        if targets["target"].page_cached:
            plan.assumptions.append("Only root can empty the kernel's cache of names, so look-ups may be served by it.")
        return plan

    def _file(self, gpu: Gpu, index: int) -> Blob:
        return gpu.blob(f"folder-{index // self.files_per_folder:06d}/file-{index:09d}", self.file_size)

    def _to_read(self, gpu: Gpu, total: int) -> range:
        """Another host's files, where the target is shared."""
        return range(total) if self.every_gpu_reads_all else portion(total, gpu.far_rank, gpu.count)

    async def run(self, gpu: Gpu) -> None:
        at_once = len(gpu.my_portion(self.concurrency))
        own = portion(self.files, gpu.rank, gpu.count)[gpu.part :: gpu.parts]
        creating, looking, listing, deleting = (
            gpu.storage_for(f"files-{name}") for name in ("create", "stat", "list", "delete")
        )
        real = creating.target.stores_bytes
        wanted = self._to_read(gpu, self.files)
        folders = ceil_div(self.files, self.files_per_folder)

        async def look_up(key: str, expected: int | None) -> None:
            size = await looking.size(key, expect_missing=expected is None)
            if real and size != expected:
                raise StorageError(
                    f"the storage gave {size} as the size of {key}. It is not consistent between clients"
                )

        async def list_folder(folder: int) -> None:
            expected = min(self.files_per_folder, self.files - folder * self.files_per_folder)
            if (found := await listing.count(f"folder-{folder:06d}/")) != expected and real:
                raise StorageError(f"a folder of {expected} files lists {found}. The storage is not consistent")

        def requests_of(reader: int) -> Iterator[Range]:
            return ((self._file(gpu, index), 0, self.file_size) for index in wanted[reader :: self.concurrency])

        async with gpu.span("files-create"):
            await for_each((self._file(gpu, index) for index in own), creating.write, at_once)
        async with gpu.span("files-stat"):
            present = (self._file(gpu, index).key for index in wanted[gpu.part :: gpu.parts])
            await for_each(present, partial(look_up, expected=self.file_size), at_once)
            misses = self._to_read(gpu, self._misses)[gpu.part :: gpu.parts]
            missing = (f"folder-{miss % folders:06d}/missing-{miss:09d}" for miss in misses)
            await for_each(missing, partial(look_up, expected=None), at_once)
        new_reader = partial(gpu.storage_for, "files-read")
        # Opening a file to evict it would warm the metadata of another host's files, so each evicts its own.
        made_here = range(
            portion(self.files, gpu.on_host[0], gpu.count).start, portion(self.files, gpu.on_host[-1], gpu.count).stop
        )
        await gpu.evict(new_reader(), len(made_here), lambda index: self._file(gpu, made_here[index]))
        async with gpu.span("files-read"):
            await read_in_parallel(gpu, new_reader, self.concurrency, requests_of)
        async with gpu.span("files-list"):
            await for_each(self._to_read(gpu, folders)[gpu.part :: gpu.parts], list_folder, at_once)
        async with gpu.span("files-delete"):
            await for_each((self._file(gpu, index).key for index in own), deleting.delete, at_once)

    def own_metrics(self, run: Run) -> Mapping[str, float]:
        found: dict[str, float] = {}
        for phase in _PHASES:
            if seconds := sum(run.phase_times(f"files-{phase}")):
                flows = (flow for flow in run.measurement.traffic if flow.activity == f"files-{phase}")
                done = run.total(flow for flow in flows if flow.operation not in _PARTS_OF_OPERATIONS)
                found |= {f"files.{phase}_time": seconds, f"files.{phase}_rate": done.requests / seconds}
        if reading := run.phase_times("files-read"):
            found["files.load_time"] = sum(run.phase_times("files-stat") + reading)
        return found

    def own_headline(self, run: Run, general: list[str]) -> list[str]:
        if "files.load_time" not in run.metrics:
            return general
        return [f"{counted(run.gpus, 'GPU')} looked up and read the files in {run.shown('files.load_time')}."]

    def own_sections(self, run: Run) -> Sequence[ReportSection]:
        rows = ((phase, f"files.{phase}_", run.metrics) for phase in _PHASES)
        return [ReportSection("Phases", [run.catalogue.table("Phase", {"Time": "time", "Rate": "rate"}, rows)])]
