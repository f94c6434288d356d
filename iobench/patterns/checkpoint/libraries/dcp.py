"""Distributed Checkpoint with its own writers: plain files on a folder, and s3fs on S3. Each file is one stream."""

from iobench.base.section import TimeOrZero
from iobench.engine.io.payload import Blob
from iobench.engine.io.storage import Storage
from iobench.patterns.checkpoint.files.archive import Archive
from iobench.patterns.checkpoint.files.distributed import DistributedCheckpoint
from iobench.patterns.checkpoint.library import (
    Change,
    PartSize,
    Rates,
    SavedFile,
    Upload,
    Work,
    download_through_s3fs,
    upload_through_s3fs,
)
from iobench.patterns.imitation.reads import Fetch, LookUp, Round
from iobench.patterns.imitation.s3fs_file import S3FS_BLOCK

# s3fs lists this often while it renames, to learn that neither name is a folder.
_LISTINGS_IN_A_RENAME = 3


class Dcp(DistributedCheckpoint):
    release = "PyTorch 2.13 Distributed Checkpoint, on S3 through s3fs 2026.9.0"
    looks_before_saving = (2, 1)
    on_s3 = Rates(save=220e6, restore=330e6)

    name: str = "dcp"
    block_size: PartSize = S3FS_BLOCK
    flat_state: bool = True
    save_tensor_time: TimeOrZero = 420e-6
    restore_tensor_time: TimeOrZero = 470e-6

    def upload(self, file: SavedFile) -> Upload:
        return upload_through_s3fs(file, self.block_size)

    def _in_load_order(self, wanted: list[Archive]) -> list[Archive]:
        """A load sorts the top-level keys of the state, and a save does not."""
        if self.flat_state:
            return sorted(wanted, key=lambda archive: archive.stored[0].tensor.name)
        return sorted(wanted, key=lambda archive: archive.position)

    def download(self, blob: Blob, wanted: list[Archive], work: Work) -> list[Round]:
        return download_through_s3fs(blob, self._in_load_order(wanted), work, self.block_size)

    def read_from_folder(self, blob: Blob, wanted: list[Archive], work: Work) -> list[Round]:
        return super().read_from_folder(blob, self._in_load_order(wanted), work)

    async def look_before_saving(self, storage: Storage, index: Blob, is_folder: bool) -> None:
        # One request stands for that which finds the bucket, or makes the folder.
        await storage.size(f"{index.key}.folder", expect_missing=True)
        await storage.size(index.key, expect_missing=True)
        if not is_folder:
            await storage.count(f"{index.key}/")

    async def write_index(self, storage: Storage, index: Blob, is_folder: bool) -> None:
        await storage.write(index, part_size=self.block_size)
        await storage.size(f"{index.key}.tmp", expect_missing=True)
        if not is_folder:
            # The commit marker stands for the copy with which s3fs renames the index.
            for _ in range(_LISTINGS_IN_A_RENAME):
                await storage.count(f"{index.key}/")
            await storage.size(index.key)
            await storage.delete(f"{index.key}.tmp")

    def index_reads(self, index: Blob, is_folder: bool) -> list[Round]:
        opening = [] if is_folder else [LookUp(index)]
        return [Round([[*opening, Fetch(index, 0, index.size)]])]

    def remedies(self, is_folder: bool) -> list[Change]:
        return self.more_threads() if is_folder else [*self.more_threads(), {"library": "dcp-s3torchconnector"}]

    def assumptions(self) -> list[str]:
        if not self.flat_state:
            return []
        return ["Each tensor is taken to be a top-level key of the state. If not, set library.flat_state to false."]

    def against_amplification(self) -> str:
        nest = "nest the state under one key (`library.flat_state: false`), " if self.flat_state else ""
        return (
            f"On S3, each jump within a file makes s3fs fetch a new block. So {nest}lower `default_block_size` "
            "(`library.block_size`), or choose `library: dcp-s3torchconnector`. A restore on another number of GPUs "
            "also reads whole pieces to use a part of each."
        )
