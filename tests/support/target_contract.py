"""What every target must do, through every client, on every kind of storage."""

import asyncio
import contextlib
import secrets

import pytest
import uvloop

from iobench.base.errors import NotFoundError, StorageError
from iobench.engine.io.connection import Connection
from iobench.engine.io.payload import Blob, Payload
from iobench.engine.io.reader import OpenTarget
from iobench.engine.io.storage import Storage
from iobench.engine.io.target_registry import make_target, target_at
from iobench.engine.recorder import Recorder
from iobench.engine.runtime import Runtime
from iobench.runner.storage.marked_folder import MarkedFolder
from iobench.targets.cache.cached import CachedTarget

MIB = 2**20
FOLDER_CLIENTS = {"native": {}, "direct": {"direct": True}, "aiofiles": {"client": "aiofiles"}}
FOLDER_CLIENTS |= {"mmap": {"client": "mmap"}}
S3_CLIENTS = ["native", "s3fs"]


def in_folder(root, client):
    return target_at(f"{root}/{secrets.token_hex(4)} é", **FOLDER_CLIENTS[client])


def in_bucket(server, client):
    return target_at(**server.new_bucket().target(prefix="a b+é/[x]", client=client))


@contextlib.asynccontextmanager
async def opened(spec):
    target = make_target(spec, Runtime())
    connection = Connection(CachedTarget(target, spec.cache.directory) if spec.cache else target)
    await connection.call(connection.target.open)
    workspace = MarkedFolder.new(Connection(target), "run")
    await workspace.create()
    try:
        place = OpenTarget("target", connection, workspace.folder, writable=True)
        yield Storage(place, Recorder(range(1), 0.0), 0, "load", "full"), connection, workspace.folder
    finally:
        assert (await workspace.remove()).problem is None
        assert await MarkedFolder.find(workspace.connection) == []
        await connection.call(connection.target.close)


def on(spec, check):
    async def main():
        async with opened(spec) as handles:
            await check(*handles)

    uvloop.run(main())


def expected(blob):
    data = bytearray(blob.size)
    blob.content.fill(0, memoryview(data))
    return data


async def write_and_count(storage, connection, folder):
    """More objects than fit a page of a listing."""
    for first in range(0, 1050, 50):
        await asyncio.gather(*(storage.write(Blob(f"d/{n}", 1, Payload(n))) for n in range(first, first + 50)))
    assert await storage.count("d/") == 1050


class TargetContract:
    """A subclass gives the fixture `spec`."""

    def test_what_is_written_reads_back_in_any_range(self, spec):
        async def check(storage, connection, folder):
            for key, size in (("one", 1), ("in/a folder/ünï+%20&?.bin", 12_289)):
                blob = Blob(key, size, Payload(size))
                await storage.write(blob)
                assert await storage.size(key) == size
                for offset, length in ((0, size), (size - 1, 1), (size // 3, size // 2 + 1)):
                    assert (
                        await connection.get_range(folder + key, size, offset, length)
                        == expected(blob)[offset:][:length]
                    )

        on(spec, check)

    def test_an_object_in_parts_is_whole_and_can_be_replaced(self, spec):
        async def check(storage, connection, folder):
            for seed in (1, 2):
                blob = Blob("large", 10 * MIB + 123, Payload(seed))
                await storage.write(blob, writers=3, part_size=5 * MIB)
                async with storage.reading():
                    await storage.read([(blob, 5 * MIB - 7, 70_000), (blob, blob.size - 200, 200)])
            assert await storage.size("large") == blob.size

        on(spec, check)

    def test_an_unfinished_object_is_not_there(self, spec):
        async def check(storage, connection, folder):
            blob = Blob("unfinished", 10 * MIB, Payload(1))
            await storage.write_parts(blob, await storage.begin(blob, 5 * MIB), [0], writers=1)
            # fsspec's memory backend shows a file as soon as it is opened.
            assert await storage.size("unfinished") is None or spec.scheme == "memory"

        on(spec, check)

    def test_missing_and_short_objects_are_errors(self, spec):
        async def check(storage, connection, folder):
            assert await storage.size("missing") is None
            await storage.delete("missing")
            with pytest.raises(NotFoundError):
                await storage.read([(Blob("missing", 10), 0, 10)])
            await storage.write(Blob("short", 100, Payload(1)))
            with pytest.raises(StorageError, match="ends at byte 100"):
                await storage.read([(Blob("short", 200, Payload(1)), 0, 200)])
            with pytest.raises(StorageError, match="wrong bytes"):
                await storage.read([(Blob("short", 100, Payload(2)), 0, 100)])

        on(spec, check)

    def test_a_delete_takes_exactly_its_key(self, spec):
        async def check(storage, connection, folder):
            for key in ("d/a*", "d/ab", "d/a[b]", "d/inner/c"):
                await storage.write(Blob(key, 5, Payload(1)))
            await storage.delete("d/a*")
            await storage.delete("d/a[b]")
            (page,) = [page async for page in connection.pages(f"{folder}d/")]
            assert (list(page.objects), page.folders) == (["ab"], ["inner"])

        on(spec, check)
