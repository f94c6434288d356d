"""`throughput`: flat-out reads or writes, as fio or warp would send them."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, lru_cache
from itertools import count
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import model_validator

from iobench.base.section import KeyProblem, Size, Time, choice
from iobench.base.units import MIB, ceil_div, format_size
from iobench.engine.gpu import Gpu
from iobench.engine.layout import portion
from iobench.engine.payload import Blob, derive_seed
from iobench.engine.phases import Phase
from iobench.engine.runtime import together
from iobench.engine.storage import Storage
from iobench.engine.target import Target
from iobench.patterns.datasets.objects import PlainObjects
from iobench.patterns.datasets.shards import shuffled
from iobench.patterns.pattern import GeneratedData, InFlight, Objects, Pattern, Plan
from iobench.results.workload import Workload

# A reader thread gets this many requests at a time, and hands back their timings together.
_VOLLEY_REQUESTS, _VOLLEY_BYTES = 8192, 512 * MIB
_ENDLESS = 2**62


class Throughput(Pattern):
    operation: Annotated[Literal["read", "write"], choice("read", "write")] = "read"
    access: Annotated[Literal["sequential", "random"], choice("sequential", "random")] = "sequential"
    objects: Objects | None = None
    object_size: Size
    request_size: Size | None = None
    concurrency: InFlight = 4
    duration: Time | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.operation == "write" and self._objects < self.gpus:
            raise KeyProblem("objects", f"each of the {self.gpus} GPUs writes objects of its own; raise it")
        if self.operation == "read" and self._objects * self._per_object < self.gpus and not self._may_repeat:
            raise KeyProblem("objects", f"there are fewer requests than the {self.gpus} GPUs; raise it")
        return self

    @property
    def _may_repeat(self) -> bool:
        """Whether GPUs can read the same blocks at once. From a host's cache, that would not test the storage."""
        is_cached = self.target.cache or self.target.reads_through_page_cache
        return bool(self.duration) and not is_cached

    @property
    def _objects(self) -> int:
        return self.objects or self.gpus * self.concurrency

    @property
    def _request(self) -> int:
        return min(self.request_size or 8 * MIB, self.object_size)

    @property
    def _per_object(self) -> int:
        return ceil_div(self.object_size, self._request)

    @cached_property
    def _data(self) -> PlainObjects:
        return PlainObjects("object", self._objects * self.object_size, self.object_size, self.seed)

    def generated_data(self) -> GeneratedData | None:
        return self._data if self.operation == "read" else None

    def most_parts(self) -> int:
        return self.concurrency if self.operation == "read" else min(self.concurrency, self._objects // self.gpus)

    def plan(self, targets: Mapping[str, Target]) -> Plan:
        total, request = self._data.total_bytes, self._request
        plan = Plan({"dataset.bytes": total}, {"target": total}, seconds=self.duration or 0.0)
        if self.operation == "write":
            request = min(self.object_size, targets["target"].part_size(self.object_size, self.request_size))
            if self.request_size and request != self._request:
                plan.assumptions.append(
                    f"The storage does not take that request_size; parts are {format_size(request)}."
                )
            # An object is rewritten beside its old self.
            if self.duration:
                plan.stored["target"] += min(total, self.gpus * self.concurrency * self.object_size)
        if not self.duration:
            plan.metrics[f"{self.operation}.bytes"] = total
            plan.metrics[f"{self.operation}.requests"] = self._objects * ceil_div(self.object_size, request)
        plan.buffer_bytes_per_gpu = self.concurrency * request
        plan.workload = Workload(in_flight=self.concurrency)
        plan.facts = {"concurrency": self.concurrency}
        return plan

    async def run(self, gpu: Gpu) -> None:
        if self.operation == "read":
            await self._read(gpu)
        else:
            await self._write(gpu)

    async def _write(self, gpu: Gpu) -> None:
        storage = gpu.storage_for()
        of_gpu = portion(self._objects, gpu.rank, gpu.count)
        own, in_flight = of_gpu[gpu.part :: gpu.parts], len(gpu.my_portion(self.concurrency))
        streams = min(len(own), in_flight)

        async def stream(number: int, phase: Phase) -> None:
            writers = len(portion(in_flight, number, streams))
            for version in count() if self.duration else [0]:
                for index in own[number::streams]:
                    blob = gpu.blob(f"object-{index:09d}", self.object_size, version)
                    await storage.write(blob, writers, self.request_size, shuffle=self.access == "random")
                    if self.duration and gpu.is_past(phase.after(self.duration)):
                        return

        async with gpu.phase() as phase:
            await together(stream(number, phase) for number in range(streams))

    async def _read(self, gpu: Gpu) -> None:
        readers = {reader: gpu.storage_for() for reader in range(gpu.part, self.concurrency, gpu.parts)}
        evictor = gpu.storage_for()
        blob_at = lru_cache(maxsize=1024)(self._data.blob)
        await gpu.evict(evictor, self._objects, self._data.blob)
        async with gpu.phase() as phase:
            for lap in count():
                # A second lap would come from the page cache, so laps are apart where it must be emptied.
                # Where it is kept, one look after the first lap tells how much it holds.
                target = evictor.target
                apart = target.page_cached and not target.in_memory and (gpu.evicts or lap == 0)
                laps = range(lap, lap + 1 if apart or not self.duration else _ENDLESS)
                deadline = phase.after(self.duration or math.inf)
                await together(
                    self._read_laps(gpu, storage, reader, laps, deadline, blob_at)
                    for reader, storage in readers.items()
                )
                if not self.duration or await gpu.anyone("done", gpu.is_past(deadline)):
                    return
                evictor.epoch = lap + 1
                phase.paused += await gpu.evict(evictor, self._objects, self._data.blob)

    async def _read_laps(
        self, gpu: Gpu, storage: Storage, reader: int, laps: range, deadline: float, blob_at: Callable[[int], Blob]
    ) -> None:
        total = self._objects * self._per_object
        position, all_readers = reader * gpu.count + gpu.rank, gpu.count * self.concurrency
        own = portion(total, position, all_readers)
        if not own and len(laps) > 1:
            own = portion(total, position % total, total)
        storage.epoch = laps.start
        # Short laps are joined, so that a thread still gets many requests at a time, and are worked out once.
        joined = self._volley_length // max(1, len(own)) if len(laps) > 1 else 0
        repeated = list(self._volleys(own, joined, blob_at)) if joined else None
        async with storage.reading(random_access=self.access == "random"):
            if not own:
                return
            for _ in laps:
                for blobs, offsets, length in repeated or self._volleys(own, 1, blob_at):
                    await storage.read_alike(blobs, offsets, length, deadline)
                    if gpu.is_past(deadline):
                        return

    @property
    def _volley_length(self) -> int:
        return max(1, min(_VOLLEY_REQUESTS, _VOLLEY_BYTES // self._request))

    def _volleys(
        self, own: range, times: int, blob_at: Callable[[int], Blob]
    ) -> Iterator[tuple[list[Blob], list[int], int]]:
        """A reader's requests, in volleys of one length: their objects, their offsets and that length."""
        total, request = self._objects * self._per_object, self._request
        order = shuffled(total, derive_seed(self.seed, "requests")) if self.access == "random" else None
        last_length = self.object_size - (self._per_object - 1) * request
        for first in range(own.start, own.stop, self._volley_length):
            stop = min(own.stop, first + self._volley_length)
            slots = np.tile(order.between(first, stop) if order else np.arange(first, stop), times)
            indexes, within = np.divmod(slots, self._per_object)
            short = within == self._per_object - 1 if last_length < request else np.zeros(len(slots), bool)
            for length, chosen in ((request, ~short), (last_length, short)):
                if chosen.any():
                    yield list(map(blob_at, indexes[chosen].tolist())), (within[chosen] * request).tolist(), length
