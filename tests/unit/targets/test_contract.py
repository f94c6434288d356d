"""What every target must do, on a folder, in memory and behind a cache."""

import os
import secrets

import pytest

from iobench.engine.io.payload import Blob, Payload
from iobench.engine.io.target_registry import target_at
from tests.support.target_contract import FOLDER_CLIENTS, MIB, TargetContract, expected, in_folder, on, write_and_count


class TestLocalTargets(TargetContract):
    @pytest.fixture(params=[*FOLDER_CLIENTS, "memory", "cached"])
    def spec(self, request, tmp_path):
        if request.param == "memory":
            return target_at(f"memory://{secrets.token_hex(4)}")
        if request.param == "cached":
            return target_at(f"{tmp_path}/origin", cache={"directory": f"{tmp_path}/cache", "block_size": 5000})
        return in_folder(tmp_path, request.param)


def test_more_than_a_page_of_objects_is_listed_and_removed(tmp_path):
    on(in_folder(tmp_path, "native"), write_and_count)


@pytest.mark.parametrize("key", ["../out", "a/../../out", "/etc/out", "", ".iobench-marker.json"])
def test_a_pattern_cannot_write_or_delete_outside_its_folder(tmp_path, key):
    async def check(storage, connection, folder):
        for attempt in (storage.write(Blob(key, 1, Payload(1))), storage.delete(key)):
            with pytest.raises(Exception, match="plain relative paths"):
                await attempt

    on(in_folder(tmp_path, "native"), check)


@pytest.mark.parametrize("client", FOLDER_CLIENTS)
@pytest.mark.parametrize("size", [100, 9 * MIB + 1])
def test_a_file_is_synced_then_renamed_then_its_folder_is_synced(tmp_path, client, size, monkeypatch):
    spec = in_folder(tmp_path, client)
    calls, fsync, rename = [], os.fsync, os.rename

    async def check(storage, connection, folder):
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", lambda fd: (calls.append(os.readlink(f"/proc/self/fd/{fd}")), fsync(fd)))
            patch.setattr(os, "rename", lambda old, new: (calls.append("rename"), rename(old, new)))
            await storage.write(Blob("file", size, Payload(1)), writers=2)
        assert list(dict.fromkeys(calls)) == [
            f"{spec.url}/{folder}file.unfinished",
            "rename",
            f"{spec.url}/{folder[:-1]}",
        ]

    on(spec, check)


def test_short_system_calls_are_continued(tmp_path, monkeypatch):
    preadv, pwrite = os.preadv, os.pwrite
    monkeypatch.setattr(os, "preadv", lambda fd, into, offset: preadv(fd, [into[0][:1000]], offset))
    monkeypatch.setattr(os, "pwrite", lambda fd, data, offset: pwrite(fd, data[:1000], offset))

    async def check(storage, connection, folder):
        blob = Blob("file", 10_001, Payload(1))
        await storage.write(blob)
        assert await connection.get_range(f"{folder}file", blob.size, 0, blob.size) == expected(blob)

    on(in_folder(tmp_path, "native"), check)
