"""A checkpoint as a library saves and restores it. A GPU's first lane does its work, as one process would."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

from iobench.base.errors import InputError
from iobench.base.units import ceil_div, format_size
from iobench.engine.gpu import Gpu
from iobench.engine.io.payload import Blob
from iobench.engine.io.storage import Storage
from iobench.engine.io.target import Target
from iobench.engine.runtime import for_each, together
from iobench.patterns.checkpoint.files.base import Files, Restorer, Saved, SaveTraffic
from iobench.patterns.checkpoint.files.holdings import Holding, holdings_of
from iobench.patterns.checkpoint.library import CheckpointLibrary, SavedFile, Upload, Work
from iobench.patterns.checkpoint.shards import SavedShards
from iobench.patterns.datasets.shards import split
from iobench.patterns.imitation import reads
from iobench.patterns.imitation.cpu import Cpu
from iobench.patterns.imitation.reads import Round
from iobench.patterns.imitation.storage_kinds import is_folder
from iobench.results.measured.measurement import Role

_INDEX = "index"
_MOST_PARTS = 10_000
# A plan works out this many restorers' reads, and takes the others to be like them.
_RESTORERS_COUNTED = 16


class _Wanted(NamedTuple):
    """What a restorer keeps of one GPU's tensors."""

    sharded_share: float = 0.0
    replicated: bool = False


class _ReadTraffic(NamedTuple):
    """What all restorers fetch of the files, and the buffers of one."""

    fetched: int
    requests: int
    buffers: int


@lru_cache(maxsize=64)
def _files_of(library: CheckpointLibrary, holding: Holding) -> list[SavedFile]:
    return library.files(holding.tensors)


class LibraryFiles(Files):
    def __init__(self, library: CheckpointLibrary, shards: SavedShards, is_gathered: bool) -> None:
        self._library, self._shards, self._is_gathered = library, shards, is_gathered
        self._holdings = holdings_of(shards, library.spreads_replicas, is_gathered)
        self._counted_reads: dict[tuple[int, bool, bool], _ReadTraffic] = {}
        self._gpus_with = Counter(self._holdings.of_gpu)
        self.sizes = tuple(holding.size for holding in self._holdings.of_gpu)

    @cached_property
    def pieces(self) -> int:
        return sum(gpus * len(holding.tensors) for holding, gpus in self._gpus_with.items())

    @cached_property
    def _index_size(self) -> int:
        names = {tensor.name for holding in self._gpus_with for tensor in holding.tensors}
        return self._library.index_size(len(names), self.pieces)

    @property
    def pieces_in_job(self) -> int:
        """With those of the ranks that no simulated GPU stands for."""
        sharded = sum(gpus * holding.sharded_count for holding, gpus in self._gpus_with.items())
        return self.pieces + sharded * (self._shards.job_gpus - self._shards.gpus) // self._shards.gpus

    def staging_time(self, rank: int) -> float:
        holding = self._holdings.of_gpu[rank]
        work = Work(self._library.staging_tensor_time, self._library.host_copy_rate)
        return work.seconds(len(holding.tensors), holding.size)

    def _files(self, rank: int) -> list[SavedFile]:
        return _files_of(self._library, self._holdings.of_gpu[rank])

    def _blobs(self, new_blob: Callable[[str, int], Blob], name: str, rank: int) -> list[Blob]:
        return [new_blob(f"{name}.gpu-{rank:06d}-{index}", file.size) for index, file in enumerate(self._files(rank))]

    def _index(self, gpu: Gpu, saved: Saved) -> Blob:
        return gpu.blob(f"{saved.name}.metadata", self._index_size)

    def _upload(self, file: SavedFile, target: Target) -> Upload:
        if is_folder(target.spec):
            return Upload(list(split(0, file.size, target.part_size(file.size))))
        return self._library.upload(file)

    def check(self, target: Target) -> None:
        if is_folder(target.spec):
            return
        for holding in self._gpus_with:
            uploads = (self._upload(file, target) for file in _files_of(self._library, holding))
            if any(len(upload.parts) > _MOST_PARTS for upload in uploads):
                raise InputError(
                    f"{self._library.name} would need over {_MOST_PARTS:,} parts for {format_size(holding.size)}, "
                    "which S3 refuses; raise the library's part_size or block_size"
                )

    def own_times(self, target: Target, restorers: int) -> tuple[float, float]:
        library, on_folder = self._library, is_folder(target.spec)
        work = Work(library.save_tensor_time, library.rates(on_folder).save)
        saving = max(work.seconds(len(holding.tensors), holding.size) for holding in self._gpus_with)
        rounds = self._rounds(Blob, "", Restorer(0, restorers, range(self._shards.gpus)), on_folder)
        restoring = reads.cpu_time(rounds)
        planning_a_save, planning_a_restore = library.planning_times(self.pieces)
        return saving + planning_a_save, restoring + planning_a_restore

    def traffic(self, target: Target, restorers: int, verify: str) -> SaveTraffic:
        stored, requests, write_buffers = self._index_size, int(self._index_size > 0), 0
        for holding, gpus in self._gpus_with.items():
            files = _files_of(self._library, holding)
            uploads = [self._upload(file, target) for file in files]
            stored += gpus * sum(file.size for file in files)
            requests += gpus * sum(len(upload.parts) for upload in uploads)
            write_buffers = max(write_buffers, sum(upload.memory for upload in uploads))
        if self._is_gathered:
            write_buffers //= self._shards.gpus
        read = self._read_traffic(target, restorers, verify)
        fetched = read.fetched + restorers * self._index_size
        drained = stored - self._index_size
        return SaveTraffic(stored, requests, drained, fetched, read.requests, write_buffers, read.buffers)

    def _read_traffic(self, target: Target, restorers: int, verify: str) -> _ReadTraffic:
        key = (restorers, is_folder(target.spec), target.drops_bytes(verify))
        if key not in self._counted_reads:
            self._counted_reads[key] = self._count_reads(*key)
        return self._counted_reads[key]

    def _count_reads(self, restorers: int, on_folder: bool, drops_bytes: bool) -> _ReadTraffic:
        # The first may be the only one to read, so it never stands for others.
        others = range(1, restorers, max(1, ceil_div(restorers - 1, _RESTORERS_COUNTED)))
        weights = {0: 1.0} | dict.fromkeys(others, (restorers - 1) / max(1, len(others)))
        fetched, requests, buffers = 0.0, 0.0, 0
        for number, weight in weights.items():
            restorer = Restorer(number, restorers, range(self._shards.gpus))
            rounds = list(self._rounds(Blob, "", restorer, on_folder))
            lengths = [fetch.length for fetch in reads.fetches(rounds)]
            fetched += weight * sum(lengths)
            requests += weight * len(lengths)
            buffers = max(buffers, reads.memory_for(rounds, drops_bytes))
        return _ReadTraffic(round(fetched), round(requests), buffers)

    def planning_beyond(self, run: Self) -> tuple[float, float]:
        return self._library.planning_times(self.pieces_in_job - run.pieces)

    def restore_growth(self, run: Self, target: Target, restorers: int, gpus_on_a_node: int) -> float:
        """A library's blocks do not shrink with `scale`, and its index lists every rank of the job."""
        # On a folder, one host reads the index once for all its GPUs.
        index_readers = restorers / gpus_on_a_node if is_folder(target.spec) else restorers
        larger_index = index_readers * self._library.index_size(0, self.pieces_in_job - run.pieces)
        own, in_the_run = (files._read_traffic(target, restorers, "none").fetched for files in (self, run))
        return (own + larger_index) / in_the_run

    async def write(self, gpu: Gpu, saved: Saved, storage: Storage, source: Storage | None) -> None:
        library, index, on_folder = self._library, self._index(gpu, saved), is_folder(saved.tier.target)
        cpu, works = Cpu(storage.target.runtime), gpu.part == 0
        async with gpu.span(_INDEX, Role.INDEX, saved.tier.name, saved.number):
            if works:
                await library.look_before_saving(storage, index, on_folder)
        if works:
            pairs = zip(self._files(gpu.rank), self._blobs(gpu.blob, saved.name, gpu.rank), strict=True)
            await together(self._write_file(file, blob, storage, source, cpu) for file, blob in pairs)
        async with gpu.span(_INDEX, Role.INDEX, saved.tier.name, saved.number):
            if saved.is_led_by(gpu):
                await gpu.think(library.planning_times(self.pieces)[0])
                await library.write_index(storage, index, on_folder)
                await self._commit(gpu, saved, storage)

    async def _write_file(
        self, file: SavedFile, blob: Blob, storage: Storage, source: Storage | None, cpu: Cpu
    ) -> None:
        library, plan = self._library, self._upload(file, storage.target)
        work = Work(library.save_tensor_time, library.rates(is_folder(storage.target.spec)).save)

        async def serialize(offset: int, length: int) -> None:
            await cpu.work(work.seconds(file.tensors_in(offset, length), length))

        if not plan.is_multipart:
            await serialize(0, blob.size)
            await storage.write(blob, part_size=blob.size, source=source)
            return
        upload = await storage.begin(blob, plan.parts[0][1])
        receipts = [""] * len(plan.parts)

        async def send(numbered: tuple[int, tuple[int, int]]) -> None:
            index, (offset, length) = numbered
            await serialize(offset, length)
            receipts[index] = await storage.write_part(blob, upload, index, offset, length, source)

        await for_each(enumerate(plan.parts), send, min(plan.at_once, len(plan.parts)))
        await storage.flush(upload)
        await storage.complete(upload, receipts)

    def keys_to_delete(self, gpu: Gpu, saved: Saved) -> list[str]:
        blobs = self._blobs(gpu.blob, saved.name, gpu.rank) if gpu.part == 0 else []
        if self._index_size and saved.is_led_by(gpu):
            blobs.append(self._index(gpu, saved))
        return [blob.key for blob in blobs]

    def _wanted(self, restorer: Restorer) -> dict[int, _Wanted]:
        needs = self._shards.needs(restorer.number, restorer.out_of)
        found: defaultdict[int, _Wanted] = defaultdict(_Wanted)
        if not self._is_gathered:
            found.update({need.gpu: _Wanted(float(need.stop - need.start)) for need in needs})
        elif restorer.number == 0:
            found[0] = _Wanted(1.0)
        for rank in self._holdings.writers.get(self._shards.holder_for(needs[0].gpu), ()):
            found[rank] = found[rank]._replace(replicated=True)
        return {rank: wanted for rank, wanted in found.items() if rank in restorer.sees}

    def _rounds(
        self, new_blob: Callable[[str, int], Blob], name: str, restorer: Restorer, on_folder: bool
    ) -> Iterator[Round]:
        library = self._library
        read = library.read_from_folder if on_folder else library.download
        work = Work(library.restore_tensor_time, library.rates(on_folder).restore)
        for rank, wanted in self._wanted(restorer).items():
            for file, blob in zip(self._files(rank), self._blobs(new_blob, name, rank), strict=True):
                archives = [
                    archive
                    for archive in file.archives
                    if (wanted.replicated if archive.is_replicated else wanted.sharded_share)
                ]
                if archives:
                    yield from read(blob, archives, work)

    def blobs_read(self, gpu: Gpu, saved: Saved, restorer: Restorer) -> list[Blob]:
        blobs = [blob for rank in self._wanted(restorer) for blob in self._blobs(gpu.blob, saved.name, rank)]
        return [*blobs, self._index(gpu, saved)] if self._index_size else blobs

    def needed(self, restorer: Restorer) -> int:
        found = 0.0
        for rank, wanted in self._wanted(restorer).items():
            holding = self._holdings.of_gpu[rank]
            found += wanted.sharded_share * (holding.size - holding.replicated)
            found += holding.replicated if wanted.replicated else 0
        return round(found)

    async def read(self, gpu: Gpu, saved: Saved, restorers: list[Restorer], new_storage: Callable[[], Storage]) -> None:
        on_folder, runtime = is_folder(saved.tier.target), new_storage().target.runtime
        own = restorers if gpu.part == 0 else []

        async def read_index() -> None:
            rounds = self._library.index_reads(self._index(gpu, saved), on_folder)
            await reads.carry_out(rounds, new_storage, Cpu(runtime))
            await gpu.think(self._library.planning_times(self.pieces)[1])

        async with gpu.span(_INDEX, Role.INDEX, saved.tier.name):
            await together(read_index() for _ in own)
        schedules = (self._rounds(gpu.blob, saved.name, restorer, on_folder) for restorer in own)
        await together(reads.carry_out(rounds, new_storage, Cpu(runtime)) for rounds in schedules)
