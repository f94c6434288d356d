"""What a library does with one GPU's tensors, be that GPU a trial's or the job's."""

from collections.abc import Container
from functools import lru_cache

from iobench.analysis.models.spec import Held
from iobench.engine.io.payload import Blob
from iobench.engine.io.storage import Storage
from iobench.engine.io.target import Target
from iobench.engine.runtime import for_each
from iobench.patterns.checkpoint.files.holdings import Holding
from iobench.patterns.checkpoint.library import CheckpointLibrary, SavedFile, Upload, Work
from iobench.patterns.datasets.shards import split
from iobench.patterns.imitation.cpu import Cpu
from iobench.patterns.imitation.reads import Round
from iobench.patterns.imitation.storage_kinds import is_folder
from iobench.patterns.imitation.tensors import Tensor


@lru_cache(maxsize=64)
def files_of(library: CheckpointLibrary, holding: Holding) -> list[SavedFile]:
    return library.files(holding.tensors)


def staging_time(library: CheckpointLibrary, holding: Holding) -> float:
    return Work(library.staging_tensor_time, library.host_copy_rate).seconds(len(holding.tensors), holding.size)


def _saving(library: CheckpointLibrary, on_folder: bool) -> Work:
    return Work(library.save_tensor_time, library.rates(on_folder).save)


def saving_time(library: CheckpointLibrary, holding: Holding, on_folder: bool) -> float:
    return _saving(library, on_folder).seconds(len(holding.tensors), holding.size)


def upload_of(library: CheckpointLibrary, file: SavedFile, target: Target) -> Upload:
    if is_folder(target.spec):
        return Upload(list(split(0, file.size, target.part_size(file.size))))
    upload = library.upload(file)
    if target.spec.needs_equal_parts and not upload.has_equal_parts:
        return upload._replace(parts=list(split(0, file.size, upload.fixed_size)))
    return upload


def rounds_of(
    library: CheckpointLibrary,
    file: SavedFile,
    blob: Blob,
    wanted: Container[Held],
    on_folder: bool,
    skipped: Container[Tensor] = (),
) -> list[Round]:
    """The reads of those of the file's tensors that are held in the wanted ways."""
    archives = [one for one in file.archives if one.held in wanted and one.stored[0].tensor not in skipped]
    read = library.read_from_folder if on_folder else library.download
    return read(blob, archives, Work(library.restore_tensor_time, library.rates(on_folder).restore)) if archives else []


async def write_file(
    library: CheckpointLibrary, file: SavedFile, blob: Blob, storage: Storage, source: Storage | None, cpu: Cpu
) -> None:
    plan = upload_of(library, file, storage.target)
    work = _saving(library, is_folder(storage.target.spec))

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
