"""What PyTorch's Distributed Checkpoint does whatever its storage: a file for each thread, and an index of them all."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Annotated

from pydantic import Field

from iobench.base.section import Count, Rate, TimeOrZero
from iobench.patterns.checkpoint.files.archive import Archive
from iobench.patterns.checkpoint.files.holdings import deal
from iobench.patterns.checkpoint.library import Change, CheckpointLibrary, Planned, Rates, SavedFile
from iobench.patterns.imitation.tensors import Tensor

_INDEX_BYTES_PER_NAME, _INDEX_BYTES_PER_PIECE = 80, 150
_MOST_THREADS = 256
# A remedy tries this many times the threads, up to the second number. They share one interpreter, so more add little.
_MORE_THREADS, _MOST_USEFUL_THREADS = 4, 16
Threads = Annotated[Count, Field(le=_MOST_THREADS)]


def _file_of(tensors: Sequence[Tensor], positions: dict[Tensor, int]) -> SavedFile:
    archives: list[Archive] = []
    for tensor in tensors:
        archives.append(Archive([tensor], archives[-1].stop if archives else 0, positions[tensor]))
    return SavedFile(archives)


class DistributedCheckpoint(CheckpointLibrary):
    on_a_folder = Rates(save=3e9, restore=12e9)

    thread_count: Threads = 1
    staging_tensor_time: TimeOrZero = 330e-6
    # As on a host with an H100. It is mostly page faults, which cost several times as much on the benchmark machine.
    host_copy_rate: Rate = 1.8e9
    save_plan_time: TimeOrZero = 82e-6
    restore_plan_time: TimeOrZero = 48e-6

    @property
    def spreads_replicas(self) -> bool:
        return True

    def files(self, tensors: Sequence[Tensor]) -> list[SavedFile]:
        positions = {tensor: position for position, tensor in enumerate(tensors)}
        if self.thread_count > 1:
            tensors = sorted(tensors, key=attrgetter("size"), reverse=True)
        return [_file_of(own, positions) for own in deal(list(tensors), list(range(self.thread_count))).values()]

    def index_size(self, names: int, pieces: int) -> int:
        return _INDEX_BYTES_PER_NAME * names + _INDEX_BYTES_PER_PIECE * pieces

    def planning_times(self, planned: Planned) -> tuple[float, float]:
        return planned.pieces * self.save_plan_time, planned.pieces * self.restore_plan_time

    def more_threads(self) -> list[Change]:
        threads = min(_MOST_USEFUL_THREADS, _MORE_THREADS * self.thread_count)
        return [{"library.thread_count": threads}] if threads > self.thread_count else []
