"""Trainers publish a version, and servers notice it and load it, again and again."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Annotated, Self

from pydantic import Field, model_validator

from iobench.analysis.hooks import Rule
from iobench.analysis.job.spec import GPUS_PER_NODE
from iobench.analysis.models.spec import ModelSpec
from iobench.analysis.run import Run
from iobench.base.errors import RunError
from iobench.base.section import Count, KeyProblem, PositiveShare, Size, Time, TimeOrZero
from iobench.base.units import MIB, ceil_div, counted, format_time, parse_count
from iobench.engine.gpu import Gpu
from iobench.engine.io.payload import Blob
from iobench.engine.io.reader import Range
from iobench.engine.io.target import Target
from iobench.engine.layout import portion
from iobench.patterns.imitation.storage_kinds import is_folder
from iobench.patterns.pattern import InFlight, Pattern, TargetUse
from iobench.patterns.plan import Plan
from iobench.patterns.transfers import across, read_in_parallel, stretch_of
from iobench.patterns.weight_sync import legs
from iobench.patterns.weight_sync.legs import LOAD, NOTICE, PUBLISH
from iobench.results.document import ReportSection
from iobench.results.workload import Workload

# A server that is still loading one version needs it beside the next.
_VERSIONS_HELD = 2


class WeightSync(Pattern):
    reads_others_writes = True
    metric_definitions = legs.DEFINITIONS

    model: ModelSpec | None = None
    size: Size | None = None
    scale: PositiveShare = 1.0
    trainers: Count = 1
    servers: Count = 1
    gpus_per_replica: Count = 1
    count: Annotated[Count, Field(le=100_000)] = 3
    interval: TimeOrZero = 5.0
    poll_time: Time = 0.02
    writers: InFlight = 4
    readers: InFlight = 4
    request_size: Size = 16 * MIB

    @classmethod
    def with_defaults(cls, values: dict[str, object]) -> dict[str, object]:
        try:
            return {"gpus": parse_count(values.get("trainers", 1)) + parse_count(values.get("servers", 1))} | values
        except ValueError:
            return values

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.model) == bool(self.size):
            raise ValueError("give either a model, such as qwen3-235b-a22b, or a size, such as 16GiB")
        if self.gpus != self.trainers + self.servers:
            raise KeyProblem("gpus", "the GPUs are the trainers and the servers together. Set those two instead")
        if self.servers % self.gpus_per_replica:
            raise KeyProblem("gpus_per_replica", f"{self.servers} servers make no whole replicas. Change one")
        return self

    @property
    def _size(self) -> int:
        full = self.model.weight_bytes if self.model else self.size or 0
        return max(self.trainers, self.gpus_per_replica, round(full * self.scale))

    @property
    def _gpus_per_node(self) -> int:
        return self.job.gpus_per_node if self.job else GPUS_PER_NODE

    def _fetches(self, server: int) -> bool:
        """On a file system, a node's later replicas find in its page cache what the first has fetched."""
        return not is_folder(self.target) or server % self._gpus_per_node < self.gpus_per_replica

    def named_targets(self) -> dict[str, TargetUse]:
        """A host may stand for trainers and for several servers' nodes, which share no page cache."""
        is_open = is_folder(self.target) and "direct" not in self.target.model_fields_set
        return {"target": TargetUse(self.target.model_copy(update={"direct": True}) if is_open else self.target)}

    def plan(self, targets: Mapping[str, Target]) -> Plan:
        target, size = targets["target"], self._size
        fetching = [server for server in range(self.servers) if self._fetches(server)]
        fetched = sum(len(self._slice(server)) for server in fetching)
        plan = Plan({"write.bytes": self.count * size, "read.bytes": self.count * fetched})
        plan.metrics |= self.model.metrics if self.model else {}
        plan.stored = {"target": min(self.count, _VERSIONS_HELD) * size}
        plan.seconds, plan.work = self.count * self.interval, self.count * self.gpus
        shard = ceil_div(size, self.trainers)
        writing = min(shard, self.writers * target.memory_of_write(target.part_size(shard)))
        reading = self.readers * target.memory_of_read(self.request_size, self.verify)
        # A host may have only trainers, or only servers.
        plan.buffer_bytes_per_gpu = max(writing, reading * len(fetching) // self.servers)
        in_flight = max(self.writers, self.readers)
        plan.workload = Workload(in_flight=in_flight, is_shrunk=self.scale != 1, has_unlike_gpus=True)
        plan.assumptions = self._assumptions()
        return plan

    def _assumptions(self) -> list[str]:
        notes = [
            "Trainers and servers all wait until the last server has the weights, as in on-policy training.",
            f"Each trainer writes an equal share with {counted(self.writers, 'request')} at once, and each server "
            f"reads its share with {self.readers:,}. Copies to and from the GPUs take no time.",
            f"Each replica looks for a new version every {format_time(self.poll_time)} (poll_time).",
        ]
        if is_folder(self.target):
            notes.append(f"A node of {self._gpus_per_node:,} servers fetches each byte once (job.gpus_per_node).")
        if self.scale != 1:
            notes.append(f"The weights are scaled by {self.scale:g}, and times and costs are those of that size.")
        return notes + (self.model.assumptions if self.model else [])

    def _slice(self, server: int) -> range:
        return portion(self._size, server % self.gpus_per_replica, self.gpus_per_replica)

    def _shard(self, gpu: Gpu, version: int, trainer: int) -> Blob:
        size = len(portion(self._size, trainer, self.trainers))
        return gpu.blob(f"version-{version:06d}.trainer-{trainer:06d}", size)

    @staticmethod
    def _marker(version: int) -> str:
        return f"version-{version:06d}.committed"

    async def _publish(self, gpu: Gpu, version: int) -> None:
        storage = gpu.storage_for(PUBLISH)
        await storage.write(self._shard(gpu, version, gpu.rank), self.writers)
        await gpu.barrier("published", range(self.trainers))
        if gpu.rank == 0:
            await storage.commit(self._marker(version), str(version).encode())

    async def _look_for(self, gpu: Gpu, version: int) -> None:
        """A replica's first GPU looks, all through the publish, as one that does not know of it would."""
        storage, server = gpu.storage_for(NOTICE), gpu.rank - self.trainers
        if server >= 0 and server % self.gpus_per_replica == 0 and storage.target.stores_bytes:
            while await storage.size(self._marker(version), expect_missing=True) is None:
                await gpu.think(self.poll_time)

    async def _load(self, gpu: Gpu, version: int) -> None:
        shards = [self._shard(gpu, version, trainer) for trainer in range(self.trainers)]
        wanted = self._slice(gpu.rank - self.trainers)

        def requests(reader: int) -> Iterator[Range]:
            return across(shards, stretch_of(reader, self.readers, wanted, self.request_size))

        await read_in_parallel(gpu, partial(gpu.storage_for, LOAD), self.readers, requests)

    async def _sync(self, gpu: Gpu, version: int) -> float:
        """Returns the seconds that went into emptying page caches, which are not measured."""
        server, patience = gpu.rank - self.trainers, self.target.longest_silence
        async with asyncio.TaskGroup() as beside_the_publish:
            looking = beside_the_publish.create_task(self._look_for(gpu, version))
            async with gpu.span(PUBLISH, number=version):
                if server < 0:
                    await self._publish(gpu, version)
            async with gpu.span(NOTICE, number=version):
                if not (await asyncio.wait([looking], timeout=patience))[0]:
                    raise RunError(
                        f"after {format_time(patience)}, a server still does not see the version that was published "
                        f"on {self.target.label}. Check that all hosts share it, or raise target.timeout"
                    )
        evicting = await gpu.evict(gpu.storage_for(LOAD), self.trainers, partial(self._shard, gpu, version))
        async with gpu.span(LOAD, number=version):
            if server >= 0 and self._fetches(server):
                await self._load(gpu, version)
        return evicting

    async def _retire(self, gpu: Gpu, version: int) -> None:
        """The marker goes first, so that none is left false."""
        storage = gpu.storage_for("retire")
        if gpu.rank == 0:
            await storage.delete(self._marker(version))
        await gpu.barrier("retire", range(self.trainers))
        await storage.delete(self._shard(gpu, version, gpu.rank).key)

    async def run(self, gpu: Gpu) -> None:
        # The wait before a run's first step is not counted, and that for the first version must be.
        await gpu.compute_without_input(0.0)
        for version in range(1, self.count + 1):
            evicting = await self._sync(gpu, version)
            gpu.batch_arrived(version, gpu.now())
            async with asyncio.TaskGroup() as beside_the_step:
                if gpu.rank < self.trainers and _VERSIONS_HELD <= version < self.count:
                    beside_the_step.create_task(self._retire(gpu, version - 1))
                await gpu.compute_prefetched(self.interval, skip=evicting)
            gpu.advance(1)

    def own_metrics(self, run: Run) -> Mapping[str, float]:
        return legs.metrics(run)

    def own_rules(self) -> Sequence[Rule]:
        return (legs.slow_sync, legs.few_syncs)

    def own_headline(self, run: Run, general: list[str]) -> list[str]:
        return legs.headline(run) or general

    def own_sections(self, run: Run) -> Sequence[ReportSection]:
        return legs.sections(run)
