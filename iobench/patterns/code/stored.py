"""The places that the code is given inside iobench's own folder, and the files that it has left there."""

import contextlib
import os
from functools import partial

from iobench.engine.gpu import Gpu
from iobench.engine.io.payload import Blob
from iobench.engine.runtime import for_each
from iobench.patterns.code.meter import Meter
from iobench.patterns.code.process import CodeProcess
from iobench.results.measured.measurement import UNMEASURED, Role

FOLDER = "code/"
# `path` is one level down, so that what the code puts beside it, such as a temporary name, is counted too.
_INNER = "files"
_AT_ONCE = 16
NOTHING_SAVED = "code.save left no data at `path`. Write there, and return a future if the save goes on"


def _flush(path: str) -> None:
    with contextlib.suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class Stored:
    """One save of the code. iobench's own requests to it count in no figure."""

    def __init__(self, gpu: Gpu, place: str, name: str) -> None:
        self._gpu, self._folder = gpu, f"{FOLDER}{name}/"
        self._storage = gpu.storage_for(UNMEASURED, place)
        self.path = self._storage.url_of(self._folder + _INNER)

    async def make(self) -> None:
        """On a folder, `path` is then an empty one."""
        if self._storage.target.hides_uploads:
            await self._storage.note_upload(FOLDER)
        elif not self._storage.target.is_object_store:
            await self._storage.on_path(self._folder + _INNER, partial(os.makedirs, exist_ok=True))

    async def files(self) -> list[Blob]:
        found, folders = [], [self._folder]
        for folder in folders:
            async for page in self._storage.pages(folder):
                folders += [f"{folder}{name}/" for name in page.folders]
                # An object without a name only stands for its folder.
                for name in page.objects.keys() - {"", *page.links}:
                    size = page.objects[name]
                    size = await self._storage.size(folder + name) if size is None else size
                    found.append(Blob(folder + name, size or 0))
        return sorted(found, key=lambda file: file.key)

    async def flushed_files(self) -> list[Blob]:
        """The page cache lets go of nothing that has still to be written."""
        files = await self.files() if self._storage.target.page_cached else []
        await for_each(files, lambda file: self._storage.on_path(file.key, _flush), _AT_ONCE)
        return files


async def read_cold(
    process: CodeProcess, role: str, path: str, files: list[Blob], activity: str, span_role: Role, place: str
) -> None:
    """Time a restore or a load. Only a lane that `evicts_for_worker` needs the `files`."""
    gpu = process.gpu
    storage = gpu.storage_for(activity, place)
    await gpu.evict(storage, len(files), files.__getitem__)
    async with Meter(process, storage).counting(), gpu.span(activity, span_role, place):
        answer = await process.transfer(role, path)
        process.book_call(storage, await process.future(role) if answer["goes_on"] else answer)
