"""Distributed Checkpoint over the S3 connector for PyTorch, whose client moves each file in many parts at once."""

from collections.abc import Iterator

from iobench.base.section import TimeOrZero
from iobench.base.units import MIB, ceil_div
from iobench.engine.io.payload import Blob
from iobench.engine.io.storage import Storage
from iobench.patterns.checkpoint.files.archive import Archive
from iobench.patterns.checkpoint.files.distributed import DistributedCheckpoint
from iobench.patterns.checkpoint.library import Change, PartSize, Rates, SavedFile, Upload, Work
from iobench.patterns.datasets.shards import split
from iobench.patterns.imitation import crt
from iobench.patterns.imitation.reads import LARGEST_REQUEST, Fetch, Overlap, Round

# Its reader fetches the bytes between two wanted pieces too, unless they are more than this.
_LARGEST_GAP = 32 * MIB
# A remedy tries parts of this size, if they are smaller.
_LARGE_PART = 32 * MIB


def _stretches(wanted: list[Archive]) -> Iterator[list[Archive]]:
    stretch = wanted[:1]
    for archive in wanted[1:]:
        if archive.start - stretch[-1].stop > _LARGEST_GAP:
            yield stretch
            stretch = []
        stretch.append(archive)
    yield stretch


class DcpS3TorchConnector(DistributedCheckpoint):
    release = "PyTorch 2.13 Distributed Checkpoint over s3torchconnector 1.5.0"
    saves_to_folders = False
    looks_before_saving = (1, 0)
    on_s3 = Rates(save=970e6, restore=2.7e9)

    name: str = "dcp-s3torchconnector"
    part_size: PartSize = crt.PART_SIZE
    save_tensor_time: TimeOrZero = 570e-6
    restore_tensor_time: TimeOrZero = 520e-6

    def upload(self, file: SavedFile) -> Upload:
        parts = list(split(0, file.size, min(self.part_size, LARGEST_REQUEST)))
        return Upload(parts, max(1, crt.CONNECTIONS // self.thread_count))

    def _get(self, blob: Blob, start: int, stop: int, cpu: float) -> list[Round]:
        """The first part comes alone, and the others together."""
        parts = split(start, stop, self.part_size)
        first, *others = (Fetch(blob, offset, length, cpu * length / (stop - start)) for offset, length in parts)
        if not others:
            return [Round([[first]])]
        together = Round([[part] for part in others], crt.CONNECTIONS, Overlap.WITH_LATER_REQUESTS, first.cpu)
        return [Round([[first._replace(cpu=0.0)]]), together]

    def download(self, blob: Blob, wanted: list[Archive], work: Work) -> list[Round]:
        rounds = []
        for stretch in _stretches(wanted):
            cpu = work.seconds(len(stretch), sum(archive.stop - archive.start for archive in stretch))
            rounds += self._get(blob, stretch[0].start, stretch[-1].stop, cpu)
        return rounds

    async def look_before_saving(self, storage: Storage, index: Blob, is_folder: bool) -> None:
        await storage.size(index.key, expect_missing=True)

    async def write_index(self, storage: Storage, index: Blob, is_folder: bool) -> None:
        if is_folder:
            await storage.write(index)
            return
        upload = await storage.begin(index, storage.target.part_size(index.size, self.part_size))
        parts = range(ceil_div(index.size, upload.part_size))
        await storage.finish(upload, await storage.write_parts(index, upload, parts, crt.CONNECTIONS))
        await storage.size(f"{index.key}.tmp", expect_missing=True)
        await storage.size(index.key)
        await storage.delete(f"{index.key}.tmp")

    def index_reads(self, index: Blob, is_folder: bool) -> list[Round]:
        return self._get(index, 0, index.size, 0.0)

    def remedies(self, is_folder: bool) -> list[Change]:
        larger: list[Change] = [{"library.part_size": _LARGE_PART}] if self.part_size < _LARGE_PART else []
        return self.more_threads() if is_folder else [*larger, *self.more_threads()]

    def against_amplification(self) -> str:
        return (
            "A restore on another number of GPUs reads whole pieces to use a part of each. Restore on as many as saved."
        )
