"""Megatron's `torch_dist` format: Distributed Checkpoint's files, from writers and an optimizer of its own.

Only folders are imitated, because Megatron reaches a bucket through NVIDIA's Multi-Storage Client. The defaults are
those of Megatron-LM's training script. The commit marker stands for `metadata.json`. `common.pt`, the random state and
each layer's `_extra_state` are a few kilobytes each and are not written, and buffers have no padding.
"""

from iobench.base.section import Count, Rate, TimeOrZero
from iobench.engine.io.payload import Blob
from iobench.engine.io.storage import Storage
from iobench.patterns.checkpoint.files.archive import Archive
from iobench.patterns.checkpoint.files.distributed import DistributedCheckpoint, Threads
from iobench.patterns.checkpoint.files.flat_buffers import Flat
from iobench.patterns.checkpoint.library import Change, Planned, Rates, SavedFile, Upload, Work
from iobench.patterns.imitation.reads import Fetch, LookUp, Round, bounded

# The index also has every rank's plan. Its names add little, since all layers share theirs.
_INDEX_BYTES, _INDEX_BYTES_PER_PIECE = 3000, 290
# `common.pt` and `metadata.json`, which every rank opens before the index.
_SIDE_FILES = 2


class MegatronCheckpoint(DistributedCheckpoint):
    release = "the torch_dist format of megatron-core 0.16.1"
    saves_to_s3 = False
    on_s3 = on_a_folder = Rates(save=3.6e9, restore=6.3e9)

    name: str = "megatron"
    thread_count: Threads = 2
    fully_parallel_save: bool = True
    fully_parallel_load: bool = False
    ddp_bucket_size: Count | None = None
    save_start_time: TimeOrZero = 0.06
    save_tensor_time: TimeOrZero = 13e-6
    restore_tensor_time: TimeOrZero = 85e-6
    staging_tensor_time: TimeOrZero = 0
    host_copy_rate: Rate = 17e9
    save_plan_time: TimeOrZero = 170e-6
    restore_plan_time: TimeOrZero = 170e-6
    replica_plan_time: TimeOrZero = 38e-6

    @property
    def spreads_replicas(self) -> bool:
        return self.fully_parallel_save

    @property
    def spreads_restores(self) -> bool:
        return self.fully_parallel_load

    @property
    def flat_optimizer(self) -> Flat:
        return Flat(self.ddp_bucket_size)

    def upload(self, file: SavedFile) -> Upload:
        """Only `null://` gets this, and `download`."""
        return Upload(list(bounded(0, file.size)))

    def download(self, blob: Blob, wanted: list[Archive], work: Work) -> list[Round]:
        return self.read_from_folder(blob, wanted, work)

    def read_from_folder(self, blob: Blob, wanted: list[Archive], work: Work) -> list[Round]:
        """In the order of the state, though a file has its largest tensors first."""
        return super().read_from_folder(blob, sorted(wanted, key=lambda archive: archive.position), work)

    def index_size(self, names: int, pieces: int) -> int:
        return _INDEX_BYTES + _INDEX_BYTES_PER_PIECE * pieces

    def planning_times(self, planned: Planned) -> tuple[float, float]:
        """Each rank tells all others what it has, so that they can check that nothing is missing."""
        (save, restore), checking = super().planning_times(planned), planned.copies * self.replica_plan_time
        return self.save_start_time + save + checking, restore + checking

    def planning_that_blocks(self, planned: Planned) -> float:
        return self.planning_times(planned)[0] - self.save_start_time

    async def look_before_saving(self, storage: Storage, index: Blob, is_folder: bool) -> None:
        # The first stands for the request that makes the folder.
        await storage.size(f"{index.key}.folder", expect_missing=True)
        await storage.size(index.key, expect_missing=True)

    async def write_index(self, storage: Storage, index: Blob, is_folder: bool) -> None:
        await storage.write(index)
        await storage.size(f"{index.key}.tmp", expect_missing=True)

    def index_reads(self, index: Blob, is_folder: bool) -> list[Round]:
        return [Round([[*[LookUp(index)] * _SIDE_FILES, Fetch(index, 0, index.size)]])]

    def remedies(self, is_folder: bool) -> list[Change]:
        shared: list[Change] = [] if self.fully_parallel_save else [{"library.fully_parallel_save": True}]
        return [*shared, *self.more_threads()]

    def assumptions(self) -> list[str]:
        notes = [
            "With model.zero_stage 1 or 2, the optimizer's state is saved as Megatron's `dp_reshardable`. With 3, each "
            "GPU has a slice of every tensor, which is not how Megatron trains unless it uses FSDP."
        ]
        if self.fully_parallel_load:
            notes.append(
                "The replicas that restore share the reading of the weights. The broadcasts with which they hand them "
                "on are not timed."
            )
        return notes

    def against_amplification(self) -> str:
        return "A restore on another number of GPUs reads whole pieces to use a part of each. Restore on as many."
