"""A checkpoint as a library saves and restores it. A GPU's first lane does its work, as one process would."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import product
from typing import NamedTuple

from iobench.analysis.job.facts import Transfers
from iobench.analysis.models.spec import Held
from iobench.base.errors import InputError
from iobench.base.units import ceil_div, format_size
from iobench.engine.gpu import Gpu
from iobench.engine.io.payload import Blob
from iobench.engine.io.storage import Storage
from iobench.engine.io.target import Target
from iobench.engine.runtime import together
from iobench.patterns.checkpoint.files.base import Files, Restorer, Saved, SaveTraffic
from iobench.patterns.checkpoint.files.holdings import deal, holdings_of
from iobench.patterns.checkpoint.files.one_gpu import (
    files_of,
    rounds_of,
    saving_time,
    staging_time,
    upload_of,
    write_file,
)
from iobench.patterns.checkpoint.library import CheckpointLibrary, Planned, SavedFile
from iobench.patterns.checkpoint.shards import SavedShards
from iobench.patterns.imitation import reads
from iobench.patterns.imitation.cpu import Cpu
from iobench.patterns.imitation.reads import Round
from iobench.patterns.imitation.storage_kinds import is_folder
from iobench.patterns.imitation.tensors import Tensor
from iobench.results.measured.measurement import Role

_INDEX = "index"
_MOST_PARTS = 10_000
# A plan works out this many restorers' reads, and takes the others to be like them.
_RESTORERS_COUNTED = 16


# The shares that a restorer keeps of one GPU's tensors.
_Wanted = dict[Held, float]


class _ReadTraffic(NamedTuple):
    """What all restorers fetch of the files, and the most bytes and buffers of one."""

    fetched: int
    requests: int
    most: int
    buffers: int


class LibraryFiles(Files):
    def __init__(self, library: CheckpointLibrary, shards: SavedShards, is_gathered: bool) -> None:
        self._library, self._shards, self._is_gathered = library, shards, is_gathered
        self._holdings = holdings_of(shards, library.spreads_replicas, is_gathered, library.flat_optimizer)
        self._dealt_reads: dict[int, dict[int, set[Tensor]]] = {}
        self._counted_reads: dict[tuple[int, bool, bool], _ReadTraffic] = {}
        self._gpus_with = Counter(self._holdings.of_gpu)
        self.sizes = tuple(holding.size for holding in self._holdings.of_gpu)

    @cached_property
    def _planned(self) -> Planned:
        shards, replicated = self._shards, self._holdings.replicated
        parts = ((held, shards.holder_for(gpu, held)) for held in shards.parts for gpu in range(shards.gpus))
        pieces = sum(gpus * len(holding.tensors) for holding, gpus in self._gpus_with.items())
        return Planned(pieces, sum(len(replicated[part]) for part in parts))

    @cached_property
    def _index_size(self) -> int:
        names = {tensor.name for holding in self._gpus_with for tensor in holding.tensors}
        return self._library.index_size(len(names), self._planned.pieces)

    def staging_time(self, rank: int) -> float:
        library = self._library
        return staging_time(library, self._holdings.of_gpu[rank]) + library.planning_that_blocks(self._planned)

    def _files(self, rank: int) -> list[SavedFile]:
        return files_of(self._library, self._holdings.of_gpu[rank])

    def _blobs(self, new_blob: Callable[[str, int], Blob], name: str, rank: int) -> list[Blob]:
        return [new_blob(f"{name}.gpu-{rank:06d}-{index}", file.size) for index, file in enumerate(self._files(rank))]

    def _index(self, gpu: Gpu, saved: Saved) -> Blob:
        return gpu.blob(f"{saved.name}.metadata", self._index_size)

    def check(self, target: Target) -> None:
        if is_folder(target.spec):
            return
        for holding in self._gpus_with:
            uploads = (upload_of(self._library, file, target) for file in files_of(self._library, holding))
            if any(len(upload.parts) > _MOST_PARTS for upload in uploads):
                raise InputError(
                    f"{self._library.name} would need over {_MOST_PARTS:,} parts for {format_size(holding.size)}, "
                    "which S3 refuses. Raise the library's part_size or block_size"
                )

    def transfers(self, target: Target, restorers: int) -> Transfers:
        library, on_folder = self._library, is_folder(target.spec)
        save, restore = super().transfers(target, restorers)
        saving = max(saving_time(library, holding, on_folder) for holding in self._gpus_with)
        restoring = reads.cpu_time(self._rounds(Blob, "", Restorer(0, restorers, range(self._shards.gpus)), on_folder))
        planning_a_save, planning_a_restore = library.planning_times(self._planned)
        return Transfers(
            save._replace(own_time=saving, planning=planning_a_save),
            restore._replace(own_time=restoring, planning=planning_a_restore),
        )

    def traffic(self, target: Target, restorers: int, verify: str) -> SaveTraffic:
        stored, requests, write_buffers = self._index_size, int(self._index_size > 0), 0
        writes_at_once = 1
        for holding, gpus in self._gpus_with.items():
            files = files_of(self._library, holding)
            uploads = [upload_of(self._library, file, target) for file in files]
            stored += gpus * sum(file.size for file in files)
            requests += gpus * sum(len(upload.parts) for upload in uploads)
            write_buffers = max(write_buffers, sum(upload.memory for upload in uploads))
            writes_at_once = max(writes_at_once, sum(min(upload.at_once, len(upload.parts)) for upload in uploads))
        if self._is_gathered:
            write_buffers //= self._shards.gpus
        read = self._read_traffic(target, restorers, verify)
        fetched = read.fetched + restorers * self._index_size
        drained = stored - self._index_size
        most = read.most + self._index_size
        return SaveTraffic(
            stored,
            requests,
            drained,
            fetched,
            read.requests,
            most,
            write_buffers,
            read.buffers,
            writes_at_once,
            self._is_unequal(target),
        )

    def _is_unequal(self, target: Target) -> bool:
        files = (file for holding in self._gpus_with for file in files_of(self._library, holding))
        return not (is_folder(target.spec) or all(self._library.upload(file).has_equal_parts for file in files))

    def _read_traffic(self, target: Target, restorers: int, verify: str) -> _ReadTraffic:
        key = (restorers, is_folder(target.spec), target.drops_bytes(verify))
        if key not in self._counted_reads:
            self._counted_reads[key] = self._count_reads(*key)
        return self._counted_reads[key]

    def _count_reads(self, restorers: int, on_folder: bool, drops_bytes: bool) -> _ReadTraffic:
        # The first may be the only one to read, so it never stands for others.
        others = range(1, restorers, max(1, ceil_div(restorers - 1, _RESTORERS_COUNTED)))
        weights = {0: 1.0} | dict.fromkeys(others, (restorers - 1) / max(1, len(others)))
        fetched, requests, most, buffers = 0.0, 0.0, 0, 0
        for number, weight in weights.items():
            restorer = Restorer(number, restorers, range(self._shards.gpus))
            rounds = list(self._rounds(Blob, "", restorer, on_folder))
            lengths = [fetch.length for fetch in reads.fetches(rounds)]
            fetched += weight * sum(lengths)
            requests += weight * len(lengths)
            most = max(most, sum(lengths))
            buffers = max(buffers, reads.memory_for(rounds, drops_bytes))
        return _ReadTraffic(round(fetched), round(requests), most, buffers)

    async def write(self, gpu: Gpu, saved: Saved, storage: Storage, source: Storage | None) -> None:
        library, index, on_folder = self._library, self._index(gpu, saved), is_folder(saved.tier.target)
        # A drain is there to make a save safe, so it always waits for the disk.
        storage.is_durable = source is not None or not self._leaves_unflushed(storage)
        cpu, works = Cpu(storage.target.runtime), gpu.part == 0
        async with gpu.span(_INDEX, Role.INDEX, saved.tier.name, saved.number):
            if works:
                await library.look_before_saving(storage, index, on_folder)
        if works:
            pairs = zip(self._files(gpu.rank), self._blobs(gpu.blob, saved.name, gpu.rank), strict=True)
            await together(write_file(library, file, blob, storage, source, cpu) for file, blob in pairs)
        async with gpu.span(_INDEX, Role.INDEX, saved.tier.name, saved.number):
            if saved.is_led_by(gpu):
                await gpu.think(library.planning_times(self._planned)[0])
                await library.write_index(storage, index, on_folder)
                await self._commit(gpu, saved, storage)

    def _leaves_unflushed(self, storage: Storage) -> bool:
        return not self._library.calls_fsync and storage.target.local_path(_INDEX) is not None

    async def flush(self, gpu: Gpu, saved: Saved, storage: Storage) -> None:
        if gpu.part == 0 and self._leaves_unflushed(storage):
            for blob in self._blobs(gpu.blob, saved.name, gpu.rank):
                await storage.flush_closed(blob)

    def keys_to_delete(self, gpu: Gpu, saved: Saved) -> list[str]:
        blobs = self._blobs(gpu.blob, saved.name, gpu.rank) if gpu.part == 0 else []
        if self._index_size and saved.is_led_by(gpu):
            blobs.append(self._index(gpu, saved))
        return [blob.key for blob in blobs]

    def _wanted(self, restorer: Restorer) -> dict[int, _Wanted]:
        needs = self._shards.needs(restorer.number, restorer.out_of)
        found: defaultdict[int, _Wanted] = defaultdict(dict)
        if not self._is_gathered:
            found.update({need.gpu: {Held.ALONE: float(need.stop - need.start)} for need in needs})
        elif restorer.number == 0:
            found[0] = {Held.ALONE: 1.0}
        for held in self._shards.parts:
            for rank in self._holdings.writers[held, self._shards.holder_for(needs[0].gpu, held)]:
                found[rank][held] = 1.0
        return {rank: wanted for rank, wanted in found.items() if rank in restorer.sees}

    def _deal_the_reading(self, restorers: int) -> dict[int, set[Tensor]]:
        """The replicated tensors that each restorer reads, for itself and for the other replicas."""
        sharing: defaultdict[tuple[Held, int], list[int]] = defaultdict(list)
        found: dict[int, set[Tensor]] = {number: set() for number in range(restorers)}
        for number, held in product(found, self._shards.parts):
            sharing[held, self._shards.holder_for(self._shards.needs(number, restorers)[0].gpu, held)].append(number)
        for part, numbers in sharing.items():
            for number, own in deal(self._holdings.replicated[part], numbers).items():
                found[number].update(own)
        return found

    def _left_to_others(self, restorer: Restorer, rank: int) -> set[Tensor]:
        if not self._library.spreads_restores:
            return set()
        if restorer.out_of not in self._dealt_reads:
            self._dealt_reads[restorer.out_of] = self._deal_the_reading(restorer.out_of)
        replicated = {tensor for tensor in self._holdings.of_gpu[rank].tensors if tensor.held is not Held.ALONE}
        return replicated - self._dealt_reads[restorer.out_of][restorer.number]

    def _rounds(
        self, new_blob: Callable[[str, int], Blob], name: str, restorer: Restorer, on_folder: bool
    ) -> Iterator[Round]:
        needs = {need.gpu: need for need in self._shards.needs(restorer.number, restorer.out_of)}
        for rank, wanted in self._wanted(restorer).items():
            skipped = self._left_to_others(restorer, rank)
            if need := needs.get(rank):
                skipped |= self._holdings.of_gpu[rank].outside(float(need.start), float(need.stop))
            for file, blob in zip(self._files(rank), self._blobs(new_blob, name, rank), strict=True):
                yield from rounds_of(self._library, file, blob, wanted, on_folder, skipped)

    def blobs_read(self, gpu: Gpu, saved: Saved, restorer: Restorer) -> list[Blob]:
        blobs = [blob for rank in self._wanted(restorer) for blob in self._blobs(gpu.blob, saved.name, rank)]
        return [*blobs, self._index(gpu, saved)] if self._index_size else blobs

    def needed(self, restorer: Restorer) -> int:
        found = 0.0
        for rank, wanted in self._wanted(restorer).items():
            found += sum(share * self._holdings.of_gpu[rank].sizes[held] for held, share in wanted.items())
            found -= sum(tensor.size for tensor in self._left_to_others(restorer, rank) if tensor.held in wanted)
        return round(found)

    async def read(self, gpu: Gpu, saved: Saved, restorers: list[Restorer], new_storage: Callable[[], Storage]) -> None:
        on_folder, runtime = is_folder(saved.tier.target), new_storage().target.runtime
        own = restorers if gpu.part == 0 else []

        async def read_index() -> None:
            rounds = self._library.index_reads(self._index(gpu, saved), on_folder)
            await reads.carry_out(rounds, new_storage, Cpu(runtime))
            await gpu.think(self._library.planning_times(self._planned)[1])

        async with gpu.span(_INDEX, Role.INDEX, saved.tier.name):
            await together(read_index() for _ in own)
        schedules = (self._rounds(gpu.blob, saved.name, restorer, on_folder) for restorer in own)
        await together(reads.carry_out(rounds, new_storage, Cpu(runtime)) for rounds in schedules)
