"""A team's load with every default filled in, and the checks of keys that do not go together."""

import math
from dataclasses import dataclass
from functools import cached_property

from iobench.base.section import KeyProblem
from iobench.base.units import KIB, MIB, ceil_div
from iobench.engine.io.blocks import Advice, IoOptions
from iobench.engine.io.pacer import Pacer
from iobench.engine.layout import portion
from iobench.engine.phases import Phase
from iobench.patterns.datasets.objects import PlainObjects
from iobench.patterns.pattern import GeneratedData
from iobench.patterns.throughput.data import RangedObjects
from iobench.patterns.throughput.distributions import FileService, size_shares
from iobench.patterns.throughput.keys import FILE_OPERATIONS, LoadKeys, Mix, Moves, Operation
from iobench.patterns.throughput.sizes import SizeRange, largest

_READ_SIZE = 8 * MIB
# As in warp and in fio.
_MIX_OF_OBJECTS, _MIX_OF_BLOCKS = Mix(read=0.45, stat=0.3, write=0.15, delete=0.1), Mix(read=0.5, write=0.5)
# In a mix, a request has its object to itself, and deletes leave gaps. With this many to a stream, none waits.
SPARE_OBJECTS = 4
# In a mix, writes make new objects until there are this many times as many as at the start. Then they replace one.
MOST_GROWTH = 2
# From this size on, malloc gives fio a mapping of its own.
_MAPPED_BY_MALLOC = 512 * KIB
# Where in a page strace shows fio's buffers. On some CPUs the kernel copies to the first at a quarter of its speed.
_IN_A_MAPPING, _ON_THE_HEAP = 16, 80
# They describe how one GPU goes through whole files.
NOT_FOR_SPLIT = ("random_distribution", "offset_increment", "file_service_type", "open_files", "read_back")
_ONLY_FOR_BLOCKS = (
    *("sharing", "fsync_every", "sync_writes", "lay_out", "fresh_bytes", "buffers", "bssplit", "offset"),
    *NOT_FOR_SPLIT,
)


@dataclass(frozen=True)
class Load:
    keys: LoadKeys
    gpus: range
    # The beginning of its objects' names.
    stem: str
    seed: int
    is_on_a_folder: bool

    @cached_property
    def moves(self) -> Moves:
        keys = self.keys
        if keys.moves:
            return keys.moves
        has_file_operations = keys.operation in FILE_OPERATIONS or (keys.mix and (keys.mix.stat or keys.mix.delete))
        if isinstance(keys.object_size, SizeRange) or has_file_operations:
            return "objects"
        is_in_place = keys.operation == "mixed" and keys.request_size is not None and self.is_on_a_folder
        needs_blocks = isinstance(keys.request_size, SizeRange) or self._keys_for_blocks
        return "blocks" if keys.operation == "read" or is_in_place or needs_blocks else "objects"

    @property
    def _keys_for_blocks(self) -> list[str]:
        return [key for key in _ONLY_FOR_BLOCKS if getattr(self.keys, key) != LoadKeys.model_fields[key].default]

    @cached_property
    def shares(self) -> dict[Operation, float]:
        if self.keys.operation == "mixed":
            return (self.keys.mix or (_MIX_OF_BLOCKS if self.moves == "blocks" else _MIX_OF_OBJECTS)).shares
        return {self.keys.operation: 1.0}

    @property
    def reads(self) -> bool:
        return "read" in self.shares

    @property
    def writes(self) -> bool:
        return "write" in self.shares

    @property
    def changes_objects(self) -> bool:
        return not self.shares.keys() <= {"read", "stat"}

    @property
    def only_writes(self) -> bool:
        return list(self.shares) == ["write"]

    @property
    def is_prepared(self) -> bool:
        """Whether its objects are written before the run."""
        if self.moves == "blocks":
            return self.keys.lay_out == "written"
        return not self.only_writes and self.keys.operation != "create"

    @property
    def objects(self) -> int:
        if self.keys.objects:
            return self.keys.objects
        if self.keys.sharing != "split":
            return len(self.gpus) if self.keys.sharing == "own" else 1
        streams = len(self.gpus) * self.keys.concurrency
        return SPARE_OBJECTS * streams if self.moves == "objects" and len(self.shares) > 1 else streams

    @cached_property
    def data(self) -> GeneratedData:
        size = self.keys.object_size
        if isinstance(size, SizeRange):
            return RangedObjects(self.stem, self.objects, size, self.seed)
        size += self.offset_of(self.gpus[-1])
        return PlainObjects(self.stem, self.objects * size, size, self.seed)

    def offset_of(self, rank: int) -> int:
        """Where a GPU's `object_size` bytes begin in each file."""
        return self.keys.offset + (rank - self.gpus.start) * self.keys.offset_increment

    def objects_of(self, rank: int) -> range:
        """Those that a GPU goes through. With blocks that are split, it gets only a part of their blocks."""
        if self.moves == "objects" or self.keys.sharing == "own":
            return portion(self.objects, rank - self.gpus.start, len(self.gpus))
        return range(self.objects)

    @property
    def object_size(self) -> int:
        """The largest."""
        return largest(self.keys.object_size)

    @cached_property
    def size_shares(self) -> list[tuple[int, float]]:
        return size_shares(self.keys.bssplit) if self.keys.bssplit else []

    @cached_property
    def request_size(self) -> int | SizeRange | None:
        sizes = [size for size, _ in self.size_shares]
        return SizeRange(min=min(sizes), max=max(sizes)) if sizes else self.keys.request_size

    @cached_property
    def file_service(self) -> FileService:
        if self.keys.sharing == "split":
            return FileService("sequential" if self.keys.access == "sequential" else "random")
        return FileService.of(self.keys.file_service_type)

    @property
    def files_at_once(self) -> int | None:
        """None for all."""
        return 1 if self.file_service.order == "sequential" else self.keys.open_files

    @property
    def repeats_blocks(self) -> bool:
        """Whether a lap takes some blocks several times, and others not at all."""
        return self.keys.access == "uniform" or self.file_service.is_skewed

    @property
    def streams_without_a_queue(self) -> int:
        """Where files take turns and only some may be open, fio's queue holds about one request for each of those."""
        keys = self.keys
        if keys.open_files and self.file_service.order != "sequential":
            return min(keys.concurrency, keys.open_files * self.file_service.in_a_row)
        return keys.concurrency

    @property
    def is_walked(self) -> bool:
        """Whether its requests have to be worked out one by one."""
        return self.longest >= 2 * self.block or bool({"file_service_type", "open_files"} & set(self._keys_for_blocks))

    @property
    def longest(self) -> int:
        """Of the reads, and of writes in place."""
        usual = _READ_SIZE if self.moves == "blocks" else self.object_size
        return min(largest(self.request_size or usual), self.object_size)

    @property
    def block(self) -> int:
        """Requests begin at multiples of this, and are multiples of it."""
        size = self.request_size
        return min(size.min, self.longest) if isinstance(size, SizeRange) else self.longest

    @property
    def blocks_an_object(self) -> int:
        return ceil_div(self.object_size, self.block)

    @cached_property
    def bytes_a_turn(self) -> float:
        """What one operation counts for in a pace, on average."""
        if self.moves == "blocks":
            return self.block
        whole = self.data.total_bytes / self.objects
        read = min(whole, self.longest) if self.keys.operation == "mixed" else whole
        return self.shares.get("read", 0.0) * read + self.shares.get("write", 0.0) * whole

    def laps(self, duration: float | None) -> float:
        return self.keys.laps or (math.inf if duration and self.keys.operation != "delete" else 1.0)

    def pacer(self, phase: Phase, share: float, stagger: float) -> Pacer | None:
        """For a stream with this share of a GPU's pace, which begins `stagger` turns late."""
        rate, requests = self.keys.rate, self.keys.requests_per_second
        if not (rate or requests):
            return None
        pacer = Pacer(phase, 1 / (share * (rate or math.inf)), 1 / (share * (requests or math.inf)))
        pacer.take_turn(self.bytes_a_turn, stagger)
        return pacer

    def io_options(self, depth: int, is_direct: bool) -> IoOptions:
        keys = self.keys
        # fio tells the kernel of a job that reads its file from end to end.
        in_sequence: Advice = "none" if keys.sharing == "split" else "sequential"
        return IoOptions(
            self.longest,
            depth,
            in_sequence if keys.access == "sequential" else "random",
            self.writes,
            keys.sync_writes,
            keys.fsync_every,
            keys.fresh_bytes,
            keys.buffers == "huge-pages",
            0 if is_direct else self._buffer_offset,
            creates=keys.lay_out == "on-open",
            most_open=None if keys.sharing == "split" else self.files_at_once,
        )

    @property
    def _buffer_offset(self) -> int:
        """How far into a page fio's buffers begin. It aligns them only for O_DIRECT, or when asked to."""
        keys = self.keys
        if keys.buffers != "malloc":
            return 0
        # A single buffer takes the place on the heap of the one with which fio has just laid out its file.
        has_a_place = keys.concurrency == 1 and self.is_prepared
        is_mapped = not has_a_place and keys.concurrency * self.longest >= _MAPPED_BY_MALLOC
        return _IN_A_MAPPING if is_mapped else _ON_THE_HEAP

    def check(self, may_repeat: bool) -> None:
        """`may_repeat` is True if GPUs can read the same blocks at once."""
        if self.moves == "objects":
            self._check_objects()
        else:
            self._check_blocks(may_repeat)

    def _check_objects(self) -> None:
        for key in self._keys_for_blocks:
            raise KeyProblem(key, "it applies only to `moves: blocks`, and this load moves whole objects. Remove it")
        if isinstance(self.keys.request_size, SizeRange):
            raise KeyProblem("request_size", "whole objects vary by `object_size`. Give the range there")
        if self.keys.operation == "delete" and self.laps(None) > 1:
            raise KeyProblem("laps", "an object can be deleted only once. Remove it")
        if self.keys.operation == "delete" and self.keys.access == "uniform":
            raise KeyProblem("access", "an object can be deleted only once. Write `random`")
        if self.objects < len(self.gpus):
            verb = "writes" if self.writes else "reads"
            raise KeyProblem("objects", f"each of the {len(self.gpus)} GPUs {verb} objects of its own. Raise it")

    def _check_blocks(self, may_repeat: bool) -> None:
        keys, gpus = self.keys, len(self.gpus)
        if isinstance(keys.object_size, SizeRange):
            raise KeyProblem("object_size", "objects of several sizes are moved whole. Remove `moves`")
        if self.shares.keys() - {"read", "write"}:
            raise KeyProblem("mix", "stat and delete apply to whole objects. Remove `moves`")
        if keys.sharing == "own" and self.objects % gpus:
            raise KeyProblem("objects", f"each of the {gpus} GPUs gets as many as the next. Give a multiple of {gpus}")
        if keys.sharing == "split" and self.objects * self.blocks_an_object < gpus and not may_repeat:
            raise KeyProblem("objects", f"there are fewer requests than the {gpus} GPUs. Raise it")
        if not self.only_writes and not keys.fresh_bytes:
            raise KeyProblem("fresh_bytes", "reads are checked, so it can be false only with `operation: write`")
        if keys.lay_out != "written" and (not self.only_writes or keys.sharing == "split"):
            raise KeyProblem("lay_out", "new files need `operation: write`, and `sharing: own` or `same`")
        for key in self._keys_for_blocks:
            if keys.sharing == "split" and key in NOT_FOR_SPLIT:
                raise KeyProblem(key, "it needs `sharing: own` or `same`")
        if self.repeats_blocks and keys.sharing != "split" and self.files_at_once:
            key = "open_files" if keys.open_files else "file_service_type"
            raise KeyProblem(key, "a load that repeats blocks is never through with a file. Remove it")
        if keys.read_back and (not self.writes or self.repeats_blocks):
            raise KeyProblem("read_back", "it needs a load that writes, and takes each block once a lap. Remove it")
        if keys.read_back and keys.lay_out == "on-open" and self.laps(None) < 1:
            raise KeyProblem("read_back", "with `lay_out: on-open`, it needs a whole lap. Remove one of the two")
        if keys.read_back and not keys.fresh_bytes:
            raise KeyProblem("read_back", "it cannot check `fresh_bytes: false`. Remove one of the two")
