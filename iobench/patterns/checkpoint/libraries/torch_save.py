"""`torch.save` and `torch.load`: one archive of all the tensors, in one stream. On S3 the file is s3fs's."""

from collections.abc import Sequence

from iobench.analysis.models.spec import Held
from iobench.base.section import Rate, TimeOrZero
from iobench.engine.io.payload import Blob
from iobench.patterns.checkpoint.files.archive import Archive
from iobench.patterns.checkpoint.library import (
    Change,
    CheckpointLibrary,
    PartSize,
    Rates,
    SavedFile,
    Upload,
    Work,
    download_through_s3fs,
    upload_through_s3fs,
)
from iobench.patterns.imitation.reads import Round
from iobench.patterns.imitation.s3fs_file import S3FS_BLOCK
from iobench.patterns.imitation.tensors import Tensor

_IN_ORDER = (Held.BY_REPLICAS, Held.BY_EXPERT_REPLICAS, Held.ALONE)


class TorchSave(CheckpointLibrary):
    release = "PyTorch 2.13 torch.save, on S3 through s3fs 2026.9.0"
    may_gather = True
    calls_fsync = False
    hides_gpu_copy = False
    on_s3 = Rates(save=200e6, restore=480e6)
    on_a_folder = Rates(save=3.8e9, restore=3.4e9)

    name: str = "torch-save"
    block_size: PartSize = S3FS_BLOCK
    save_tensor_time: TimeOrZero = 92e-6
    restore_tensor_time: TimeOrZero = 78e-6
    staging_tensor_time: TimeOrZero = 2.4e-6
    host_copy_rate: Rate = 1.3e9

    def files(self, tensors: Sequence[Tensor]) -> list[SavedFile]:
        """A load reads a whole archive, so what other replicas need has a file of its own."""
        kinds = ([tensor for tensor in tensors if tensor.held is held] for held in _IN_ORDER)
        return [SavedFile([Archive(own)]) for own in kinds if own]

    def upload(self, file: SavedFile) -> Upload:
        return upload_through_s3fs(file, self.block_size)

    def download(self, blob: Blob, wanted: list[Archive], work: Work) -> list[Round]:
        return download_through_s3fs(blob, wanted, work, self.block_size)

    def remedies(self, is_folder: bool) -> list[Change]:
        return [{"library": "dcp", "library.thread_count": 4} if is_folder else {"library": "dcp-s3torchconnector"}]

    def assumptions(self) -> list[str]:
        return [
            "`torch.save` calls no fsync, so a save to a folder may end before the disk has it, and is not durable."
        ]

    def against_amplification(self) -> str:
        return (
            "On S3, s3fs fetches a file's first block up to three times. Lower `default_block_size` "
            "(`library.block_size`), or choose `library: dcp-s3torchconnector`. A restore on another number of GPUs "
            "also reads whole files to use a part of each."
        )
