"""`shuffle`: every GPU writes a block for every partition, and then reads its own partitions from all."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice
from statistics import fmean
from typing import Annotated, Literal, Self

from pydantic import model_validator

from iobench.analysis.metrics.catalogue import TIME
from iobench.analysis.run import Run
from iobench.base.section import Count, KeyProblem, Size, choice
from iobench.base.units import MIB, ceil_div
from iobench.engine.gpu import Gpu
from iobench.engine.io.payload import Blob
from iobench.engine.io.reader import Range
from iobench.engine.io.target import Target
from iobench.engine.layout import portion
from iobench.engine.runtime import for_each
from iobench.patterns.datasets.shards import split
from iobench.patterns.pattern import MOST_OBJECTS, InFlight, Pattern
from iobench.patterns.plan import Plan
from iobench.patterns.transfers import read_in_parallel, write_together
from iobench.results.metric import Metric, Timing
from iobench.results.workload import Workload

_LARGEST_READ = 64 * MIB
_WRITING, _READING = "shuffle-write", "shuffle-read"
_METRICS = {
    "shuffle.time": Metric("seconds", "lower", title="Shuffle round", timing=Timing((_WRITING, _READING))),
    "shuffle.write_time": TIME,
    "shuffle.read_time": TIME,
}


class Shuffle(Pattern):
    reads_others_writes = True
    metric_definitions = _METRICS

    size_per_gpu: Size
    partitions_per_gpu: Count = 1
    layout: Annotated[Literal["indexed", "file-per-partition"], choice("indexed", "file-per-partition")] = "indexed"
    rounds: Count = 1
    concurrency: InFlight = 4

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.size_per_gpu < self._partitions:
            raise KeyProblem("size_per_gpu", f"it cannot be cut into {self._partitions:,} partitions. Raise it")
        if self.gpus * self._partitions > MOST_OBJECTS:
            raise KeyProblem("partitions_per_gpu", f"a shuffle has at most {MOST_OBJECTS:,} blocks. Lower it")
        return self

    @property
    def _partitions(self) -> int:
        return self.gpus * self.partitions_per_gpu

    def most_parts(self) -> int:
        return self.concurrency

    def plan(self, targets: Mapping[str, Target]) -> Plan:
        total, block = self.gpus * self.size_per_gpu, ceil_div(self.size_per_gpu, self._partitions)
        size = self.size_per_gpu if self.layout == "indexed" else block
        part = min(size, targets["target"].part_size(size))
        metrics = {
            "write.bytes": self.rounds * total,
            "read.bytes": self.rounds * total,
            "write.requests": self.rounds * self.gpus * self._objects_per_gpu * ceil_div(size, part),
            "read.requests": self.rounds * self.gpus * self._partitions * ceil_div(block, _LARGEST_READ),
        }
        reading = targets["target"].memory_of_read(min(block, _LARGEST_READ), self.verify)
        buffers = self.concurrency * max(targets["target"].memory_of_write(part), reading)
        workload = Workload(in_flight=self.concurrency)
        return Plan(
            dict(metrics), {"target": total}, buffers, workload=workload, facts={"concurrency": self.concurrency}
        )

    @property
    def _objects_per_gpu(self) -> int:
        return 1 if self.layout == "indexed" else self._partitions

    def _block(self, gpu: Gpu, round_: int, writer: int, partition: int) -> tuple[Blob, range]:
        block = portion(self.size_per_gpu, partition, self._partitions)
        if self.layout == "indexed":
            return gpu.blob(f"round-{round_}.from-{writer:06d}", self.size_per_gpu), block
        return gpu.blob(f"from-{writer:06d}/round-{round_}.to-{partition:07d}", len(block)), range(len(block))

    def _inbound(self, gpu: Gpu, round_: int, reader: int) -> Iterator[Range]:
        own = self.partitions_per_gpu
        for turn in range(reader, self.gpus * own, self.concurrency):
            # Each GPU starts at another writer, so that not all ask the same one at once.
            blob, block = self._block(
                gpu, round_, (gpu.far_rank + turn // own) % self.gpus, gpu.rank * own + turn % own
            )
            for offset, length in split(block.start, block.stop, _LARGEST_READ):
                yield blob, offset, length

    def _read_on_host(self, gpu: Gpu, round_: int, index: int) -> Blob:
        partition, writer = divmod(index, self.gpus)
        return self._block(gpu, round_, writer, gpu.on_host.start * self.partitions_per_gpu + partition)[0]

    def _outbound(self, gpu: Gpu, round_: int) -> Iterator[Blob]:
        blobs = (self._block(gpu, round_, gpu.rank, partition)[0] for partition in range(self._objects_per_gpu))
        return islice(blobs, gpu.part, None, gpu.parts)

    async def run(self, gpu: Gpu) -> None:
        writing, removing = gpu.storage_for(_WRITING), gpu.storage_for("retire")
        new_reader = partial(gpu.storage_for, _READING)
        at_once = len(gpu.my_portion(self.concurrency))
        per_writer = 1 if self.layout == "indexed" else len(gpu.on_host) * self.partitions_per_gpu
        for round_ in range(self.rounds):
            async with gpu.span(_WRITING, number=round_):
                if self.layout == "indexed":
                    blob = self._block(gpu, round_, gpu.rank, 0)[0]
                    alone = range(gpu.rank, gpu.rank + 1)
                    await write_together(gpu, writing, blob, range(blob.size), alone, self.concurrency)
                else:
                    await for_each(self._outbound(gpu, round_), writing.write, at_once)
            await gpu.evict(new_reader(), self.gpus * per_writer, partial(self._read_on_host, gpu, round_))
            async with gpu.span(_READING, number=round_):
                await read_in_parallel(gpu, new_reader, self.concurrency, partial(self._inbound, gpu, round_))
            if round_ < self.rounds - 1:
                await for_each((blob.key for blob in self._outbound(gpu, round_)), removing.delete, at_once)

    def own_metrics(self, run: Run) -> Mapping[str, float]:
        if not run.phase_times(_READING):
            return {}
        writing, reading = fmean(run.phase_times(_WRITING)), fmean(run.phase_times(_READING))
        return {"shuffle.write_time": writing, "shuffle.read_time": reading, "shuffle.time": writing + reading}

    def own_headline(self, run: Run, general: list[str]) -> list[str]:
        if "shuffle.time" not in run.metrics:
            return general
        return [*general, f"A round took {run.shown('shuffle.time')}, to the slowest GPU."]
