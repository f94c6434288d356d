"""`small-files`: create, look up, read, list and delete many small files, each as a timed phase."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Self

from pydantic import model_validator

from iobench.core.context import Gpu
from iobench.core.errors import StorageError
from iobench.core.layout import share
from iobench.core.pattern import InFlight, Objects, Pattern, Plan
from iobench.core.payload import Blob
from iobench.core.runtime import for_each
from iobench.core.section import Count, KeyProblem, Share, Size
from iobench.core.storage import Range
from iobench.core.target import Target
from iobench.core.units import KIB
from iobench.patterns.transfers import read_in_parallel


class SmallFiles(Pattern):
    reads_others_writes = True

    files: Objects
    file_size: Size = 4 * KIB
    missing_share: Share = 0.0
    concurrency: InFlight = 4
    files_per_folder: Count = 1000
    every_gpu_reads_all: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.missing_share > 0.99:
            raise KeyProblem("missing_share", "it is a share of all look-ups, so at most 99%; lower it")
        if self.files < self.gpus:
            raise KeyProblem("files", f"each of the {self.gpus} GPUs needs a file; raise it")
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
        plan.facts["concurrency"] = self.concurrency
        if targets["target"].page_cached:
            plan.assumptions.append("Only root can empty the kernel's cache of names, so look-ups may be served by it.")
        return plan

    def _file(self, gpu: Gpu, index: int) -> Blob:
        return gpu.blob(f"folder-{index // self.files_per_folder:06d}/file-{index:09d}", self.file_size)

    def _to_read(self, gpu: Gpu, total: int) -> range:
        """Another host's files, where the target is shared."""
        return range(total) if self.every_gpu_reads_all else share(total, gpu.far_rank, gpu.count)

    async def run(self, gpu: Gpu) -> None:
        at_once = len(gpu.my_share(self.concurrency))
        own = share(self.files, gpu.rank, gpu.count)[gpu.part :: gpu.parts]
        creating, looking, listing, deleting = (
            gpu.storage(f"files-{name}") for name in ("create", "stat", "list", "delete")
        )
        real = creating.target.stores_bytes
        wanted = self._to_read(gpu, self.files)
        folders = -(-self.files // self.files_per_folder)

        async def look_up(index: int) -> None:
            exists = index >= 0
            key = self._file(gpu, index).key if exists else f"folder-{~index % folders:06d}/missing-{~index:09d}"
            size = await looking.size(key, expect_missing=not exists)
            if real and size != (self.file_size if exists else None):
                raise StorageError(
                    f"the storage gave {size} as the size of {key}; it is not consistent between clients"
                )

        async def list_folder(folder: int) -> None:
            expected = min(self.files_per_folder, self.files - folder * self.files_per_folder)
            if (found := await listing.count(f"folder-{folder:06d}/")) != expected and real:
                raise StorageError(f"a folder of {expected} files lists {found}; the storage is not consistent")

        def requests_of(reader: int) -> Iterator[Range]:
            return ((self._file(gpu, index), 0, self.file_size) for index in wanted[reader :: self.concurrency])

        async with gpu.phase("files-create"):
            await for_each((self._file(gpu, index) for index in own), creating.write, at_once)
        async with gpu.phase("files-stat"):
            await for_each(wanted[gpu.part :: gpu.parts], look_up, at_once)
            await for_each(
                (~miss for miss in self._to_read(gpu, self._misses)[gpu.part :: gpu.parts]), look_up, at_once
            )
        new_reader = partial(gpu.storage, "files-read")
        # Opening a file to evict it would warm the metadata of another host's files, so each evicts its own.
        made_here = range(
            share(self.files, gpu.on_host[0], gpu.count).start, share(self.files, gpu.on_host[-1], gpu.count).stop
        )
        await gpu.evict(new_reader(), len(made_here), lambda index: self._file(gpu, made_here[index]))
        async with gpu.phase("files-read"):
            await read_in_parallel(gpu, new_reader, self.concurrency, requests_of)
        async with gpu.phase("files-list"):
            await for_each(self._to_read(gpu, folders)[gpu.part :: gpu.parts], list_folder, at_once)
        async with gpu.phase("files-delete"):
            await for_each((self._file(gpu, index).key for index in own), deleting.delete, at_once)
