"""Buffers and the count of cached bytes, with this host's pages and with those of 64 KiB."""

import ctypes
import mmap
import os
import runpy
from pathlib import Path

import pytest

from iobench.base import page_cache
from iobench.engine.io import buffers
from iobench.targets.cache.block_store import BlockStore
from iobench.targets.folder.arrivals import Arrivals
from tests.support.needs import need_privilege

KIB, MIB = 2**10, 2**20


def flags_of(buffer):
    address, is_inside = ctypes.addressof(ctypes.c_char.from_buffer(buffer)), False
    for first, *rest in map(str.split, Path("/proc/self/smaps").read_text().splitlines()):
        if not first.endswith(":"):
            is_inside = address in range(*(int(end, 16) for end in first.split("-")))
        elif is_inside and first == "VmFlags:":
            return rest
    raise LookupError(address)


@pytest.fixture
def on_arm(monkeypatch):
    """The module's names, as a host with pages of 64 KiB has them."""
    with monkeypatch.context() as patch:
        patch.setattr(mmap, "PAGESIZE", 64 * KIB)
        patch.setattr(Path, "read_text", lambda path: f"{512 * MIB}\n")
        names = runpy.run_path(buffers.__file__)
    monkeypatch.setattr(mmap, "PAGESIZE", 64 * KIB)
    return names


def test_with_large_pages_a_buffer_takes_whole_pages_and_never_a_huge_one(on_arm):
    sizes = [on_arm["resident_size"](length) for length in (100, 64 * KIB + 1, 300 * MIB)]
    assert sizes == [64 * KIB, 128 * KIB, 300 * MIB]
    need_privilege(os.path.exists("/sys/kernel/mm/transparent_hugepage"), "transparent huge pages")
    assert all("nh" in flags_of(on_arm["BufferPool"]().take(length)) for length in (100, MIB, 300 * MIB))


def test_with_large_pages_buffers_are_whole_pages_and_have_room_for_a_widened_read(on_arm):
    pool = on_arm["BufferPool"]()
    for buffer in (pool.take(64 * KIB), *pool.take_plain(4 * KIB, 3, 0)):
        assert len(buffer) % (64 * KIB) == 0 and len(buffer) >= 128 * KIB


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "file").write_bytes(bytes(3 * mmap.PAGESIZE + 1))
    return str(path)


def fail_from_now(monkeypatch):
    """As mincore does when the kernel is short of memory. A look at the first page alone still works."""
    mincore = page_cache.libc.mincore
    monkeypatch.setattr(page_cache.libc, "mincore", lambda at, size, into: -1 if size > 1 else mincore(at, size, into))


def test_a_short_last_page_counts_only_for_its_bytes(tmp_path):
    with (path := tmp_path / "sparse").open("wb") as sparse:
        sparse.seek(64 * MIB)
        sparse.write(b"end")
    assert page_cache.resident_bytes(str(path), evict=False) == 3


def test_what_is_cached_is_not_known_when_the_kernel_fails_to_say(file, tmp_path, monkeypatch):
    store = BlockStore(str(tmp_path / "cache"), MIB)
    store.add("block", memoryview(bytes(100)))
    assert (page_cache.resident_bytes(file, False), store.resident("block", False)) == (os.path.getsize(file), 100)
    fail_from_now(monkeypatch)
    assert (page_cache.resident_bytes(file, False), store.resident("block", False)) == (None, None)
    store.close()


@pytest.mark.parametrize("fails_at_once", [True, False])
def test_a_file_counts_as_unwatched_once_a_look_at_it_fails(file, monkeypatch, fails_at_once):
    if fails_at_once:
        fail_from_now(monkeypatch)
    (arrivals := Arrivals()).watch(file)
    fail_from_now(monkeypatch)
    assert arrivals.take() == (0, 1)
    assert file not in Path("/proc/self/maps").read_text()


def test_no_pages_by_cachestat_are_believed_only_of_file_systems_that_keep_their_own(file, monkeypatch):
    monkeypatch.setattr(page_cache, "_cached_pages", lambda *_: 0)
    for keeps_its_own, expected in ((True, 0), (False, os.path.getsize(file))):
        monkeypatch.setattr(page_cache, "_keeps_own_pages", {os.stat(file).st_dev: keeps_its_own})
        assert page_cache.resident_bytes(file, evict=False) == expected
