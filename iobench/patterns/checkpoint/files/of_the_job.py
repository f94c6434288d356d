"""A library's files in the whole job, from one GPU of each kind."""

import math
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

from iobench.analysis.job.facts import SmallRequests, Transfer, Transfers
from iobench.analysis.models.spec import Held, ModelSpec
from iobench.base.units import GIB
from iobench.engine.gpu import Gpu
from iobench.engine.io.payload import Blob
from iobench.engine.io.target import Target
from iobench.engine.runtime import together
from iobench.engine.simulation.simulator import Simulator
from iobench.patterns.checkpoint.files import one_gpu
from iobench.patterns.checkpoint.files.base import JobFiles
from iobench.patterns.checkpoint.files.flat_buffers import FlatBuffers
from iobench.patterns.checkpoint.files.holdings import Holding, deal, is_flat, replicated_tensors, sharded_tensors
from iobench.patterns.checkpoint.library import CheckpointLibrary, Planned, SavedFile, Upload
from iobench.patterns.checkpoint.whole_job import Stage, WholeJob
from iobench.patterns.imitation import reads, tensors
from iobench.patterns.imitation.cpu import Cpu
from iobench.patterns.imitation.reads import Round
from iobench.patterns.imitation.storage_kinds import is_folder
from iobench.patterns.imitation.tensors import Cut, Tensor
from iobench.results.storage_model import StorageModel

# So many take about a second to simulate. Beyond that, none of a library's work is taken to overlap its requests.
_MOST_SIMULATED_REQUESTS = 20_000
# GPUs differ in how many pieces of a flat buffer they have. So many are looked at, to find a usual one.
_RANKS_SAMPLED = 64


class _Part(NamedTuple):
    """Of the replicated state."""

    holders: int
    # Of each holder.
    holding: Holding
    # Those tensors, as they are dealt to the replicas that write them.
    dealt: list[list[Tensor]]

    @property
    def heaviest(self) -> list[Tensor]:
        return max(self.dealt, key=lambda pieces: sum(piece.size for piece in pieces))


class _Kind(NamedTuple):
    """GPUs that hold alike tensors."""

    gpus: float
    # Of each GPU.
    sharded: Holding
    parts: list[_Part]

    @property
    def holdings(self) -> list[tuple[float, Holding]]:
        """Each with how often a checkpoint has it."""
        return [(self.gpus, self.sharded), *((part.holders, part.holding) for part in self.parts)]

    @property
    def heaviest(self) -> Holding:
        return Holding((*(tensor for part in self.parts for tensor in part.heaviest), *self.sharded.tensors))


class _Reads(NamedTuple):
    # One saver's state, and what the busiest restorer reads of the replicated state.
    sharded: list[Round]
    replicated: list[Round]
    # Each part of the replicated state, and how often a restore reads it.
    parts: list[tuple[float, list[Round]]]


def _size(rounds: list[Round]) -> int:
    return sum(fetch.length for fetch in reads.fetches(rounds))


def _count(rounds: list[Round]) -> int:
    return sum(1 for _ in reads.fetches(rounds))


def _repeated(rounds: list[Round], times: float) -> list[Round]:
    """A fraction takes the first requests of the last repeat."""
    found, left = int(times) * rounds, times % 1 * _size(rounds)
    for one in rounds:
        steps = []
        for fetch in reads.fetches([one]):
            if left >= 1:
                length = min(fetch.length, int(left))
                steps.append(fetch._replace(length=length, cpu=fetch.cpu * length / fetch.length))
                left -= length
        found += [Round([steps])] if steps else []
    return found


class LibraryJobFiles(JobFiles):
    def __init__(self, library: CheckpointLibrary, job: WholeJob, is_gathered: bool, gpus_on_a_node: int) -> None:
        self._library, self._job, self._is_gathered, self._gpus_on_a_node = library, job, is_gathered, gpus_on_a_node
        self._kinds = [self._gathered()] if is_gathered else list(map(self._kind_of, job.stages))
        self._heaviest = max((kind.heaviest for kind in self._kinds), key=lambda holding: holding.size)
        self._reads = lru_cache(self._work_out_reads)

    def _kind_of(self, stage: Stage) -> _Kind:
        model = self._job.model
        if model is None:
            return _Kind(stage.gpus, Holding(tuple(tensors.assumed(math.ceil(stage.sharded)))), [])
        parts = []
        for held, holders, _ in stage.parts:
            if own := replicated_tensors(model, Cut(stage.number, 1 / model.split_in_a_stage(held), 1.0, held)):
                writers = min(len(own), round(stage.gpus / holders) if self._library.spreads_replicas else 1)
                parts.append(_Part(holders, Holding(tuple(own)), list(deal(own, list(range(writers))).values())))
        return _Kind(stage.gpus, self._sharded(model, stage), parts)

    def _sharded(self, model: ModelSpec, stage: Stage) -> Holding:
        gpus, flat = self._job.gpus, self._library.flat_optimizer
        if not (flat and is_flat(model)):
            return Holding(tuple(sharded_tensors(model, Cut(stage.number, model.pipeline_parallel / gpus, 1.0))))
        buffers, count = FlatBuffers(model, stage.number, gpus, flat), min(gpus, _RANKS_SAMPLED)
        sampled = [buffers.pieces_of(number * gpus // count, 1.0) for number in range(count)]
        usual = sum(map(len, sampled)) / count
        return Holding.of_pieces(min(sampled, key=lambda pieces: abs(len(pieces) - usual)))

    def _gathered(self) -> _Kind:
        model, total, whole = self._job.model, self._job.state_bytes, Cut(None, 1.0, 1.0)
        if model:
            sharded = sharded_tensors(model, whole)
            replicated = [replicated_tensors(model, whole._replace(held=held)) for held in model.replicated_parts]
        else:
            # Gathering makes the tensors larger, and not more.
            few = tensors.assumed(min(GIB, math.ceil(total)))
            sharded, replicated = [tensor._replace(size=math.ceil(total / len(few))) for tensor in few], []
        return _Kind(1, Holding(tuple(sharded)), [_Part(1, Holding(tuple(own)), [own]) for own in replicated if own])

    @cached_property
    def _planned(self) -> Planned:
        pieces = sum(count * len(holding.tensors) for kind in self._kinds for count, holding in kind.holdings)
        copies = sum(kind.gpus * len(part.holding.tensors) for kind in self._kinds for part in kind.parts)
        return Planned(round(pieces), round(copies))

    @cached_property
    def _index_size(self) -> int:
        names = {tensor.name for kind in self._kinds for _, holding in kind.holdings for tensor in holding.tensors}
        return self._library.index_size(len(names), self._planned.pieces)

    def _shards_read(self, kind: _Kind) -> float:
        """By a restorer, on average. It reads a whole piece to use any part of it."""
        restorers, savers = self._job.resharding.as_integer_ratio()
        return 1.0 if self._is_gathered else (savers + (restorers - 1) * kind.sharded.share_at_a_cut) / restorers

    def _most_shards_read(self, kind: _Kind) -> float:
        """Each end of a restorer's stretch may lie in a piece."""
        return min(math.ceil(self._shards_read(kind)), 1 / self._job.resharding + 2 * kind.sharded.share_at_a_cut)

    def _restorers(self, kind: _Kind) -> float:
        return self._job.restorers * (1.0 if self._is_gathered else kind.gpus / self._job.gpus)

    def _rounds(self, holding: Holding, held: Held, on_folder: bool) -> list[Round]:
        found = []
        for file in self._library.files(holding.tensors):
            blob = Blob("", file.size)
            found += one_gpu.rounds_of(self._library, file, blob, [held], on_folder)
        return found

    def _work_out_reads(self, on_folder: bool) -> list[_Reads]:
        return [self._reads_of(kind, on_folder) for kind in self._kinds]

    def _reads_of(self, kind: _Kind, on_folder: bool) -> _Reads:
        # A read-ahead runs on into the writer's own tensors, of which only the size matters.
        rest = [Tensor("", kind.sharded.size)] if kind.sharded.size else []

        def rounds(dealt: list[list[Tensor]]) -> list[Round]:
            return [one for own in dealt for one in self._rounds(Holding((*own, *rest)), own[0].held, on_folder)]

        restorers, found = self._restorers(kind), _Reads(self._rounds(kind.sharded, Held.ALONE, on_folder), [], [])
        for part in kind.parts:
            whole, own = rounds(part.dealt), list(part.holding.tensors)
            if self._library.spreads_restores:
                readers = min(len(own), max(1, round(restorers / part.holders)))
                dealt = part._replace(dealt=list(deal(own, list(range(readers))).values()))
                found.replicated.extend(rounds([dealt.heaviest]))
                found.parts.append((min(restorers, part.holders), whole))
            else:
                found.replicated.extend(whole)
                found.parts.append((restorers, whole))
        return found

    def _longest_reads(self, on_folder: bool) -> list[Round]:
        of_kinds = zip(map(self._most_shards_read, self._kinds), self._reads(on_folder), strict=True)
        return max((_repeated(own.sharded, shards) + own.replicated for shards, own in of_kinds), key=_size)

    def staging_time(self) -> float:
        return one_gpu.staging_time(self._library, self._heaviest) + self._library.planning_that_blocks(self._planned)

    def transfers(self, target: Target) -> Transfers:
        return Transfers(self._save(target), self._restore(is_folder(target.spec)))

    def _files(self, target: Target) -> Iterator[tuple[float, SavedFile, Upload]]:
        """Each with how many there are of it."""
        for kind in self._kinds:
            for writers, holding in kind.holdings:
                for file in one_gpu.files_of(self._library, holding):
                    yield writers, file, one_gpu.upload_of(self._library, file, target)

    def small_requests(self, target: Target) -> SmallRequests:
        files, (look_ups, listings) = list(self._files(target)), self._library.looks_before_saving
        objects = sum(count for count, _, _ in files) + (self._index_size > 0)
        uploads = sum(count for count, _, upload in files if upload.is_multipart)
        return SmallRequests(objects, uploads, look_ups * self._job.gpus, listings * self._job.gpus)

    def _save(self, target: Target) -> Transfer:
        library, files = self._library, list(self._files(target))
        stored = sum(count * file.size for count, file, _ in files) + self._index_size
        requests = sum(count * len(upload.parts) for count, _, upload in files) + (self._index_size > 0)
        own_time = one_gpu.saving_time(library, self._heaviest, is_folder(target.spec))
        return Transfer(stored, requests, self._heaviest.size, own_time, library.planning_times(self._planned)[0])

    def _restore(self, on_folder: bool) -> Transfer:
        job, fetched, requests = self._job, 0.0, 0.0
        for kind, own in zip(self._kinds, self._reads(on_folder), strict=True):
            shards = 1.0 if self._is_gathered else self._restorers(kind) * self._shards_read(kind)
            for times, rounds in [(shards, own.sharded), *own.parts]:
                fetched += times * _size(rounds)
                requests += times * _count(rounds)
        # On a folder, one host reads the index once for all its GPUs.
        index_bytes = self._index_size / (self._gpus_on_a_node if on_folder else 1)
        longest, planning = self._longest_reads(on_folder), self._library.planning_times(self._planned)[1]
        fetched += job.restorers * index_bytes
        return Transfer(fetched, requests, _size(longest) + index_bytes, reads.cpu_time(longest), planning)

    def added_by_library(self, target: Target, write_rate: float, restore_rate: float) -> tuple[float, float]:
        """The GPU that has most is simulated, on as much of the link as it has of the bytes."""
        library, (save, restore) = self._library, self.transfers(target)
        files, rounds = one_gpu.files_of(library, self._heaviest), self._longest_reads(is_folder(target.spec))
        if save.requests * save.most_bytes / save.bytes + _count(rounds) > _MOST_SIMULATED_REQUESTS:
            return save.own_time, restore.own_time

        async def write(gpu: Gpu) -> float:
            storage = gpu.storage_for()
            cpu = Cpu(storage.target.runtime)
            await together(one_gpu.write_file(library, one, Blob("x", one.size), storage, None, cpu) for one in files)
            return gpu.run_time

        async def read(gpu: Gpu) -> float:
            await reads.carry_out(rounds, gpu.storage_for, Cpu(gpu.storage_for().target.runtime))
            return gpu.run_time

        writing, reading = save.bytes / write_rate, restore.bytes / restore_rate
        (saved,) = Simulator(target, StorageModel(bandwidth=sum(one.size for one in files) / writing)).run(write)
        (restored,) = Simulator(target, StorageModel(bandwidth=_size(rounds) / reading)).run(read)
        return max(0.0, saved - writing), max(0.0, restored - reading)
