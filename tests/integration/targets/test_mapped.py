"""`client: mmap` on a plain folder."""

import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from iobench import needs
from iobench.base.errors import StorageError
from iobench.engine.io.connection import Connection
from iobench.engine.io.payload import Blob
from iobench.engine.io.target import Read
from iobench.engine.io.target_registry import make_target, target_at
from iobench.engine.runtime import Runtime
from iobench.results.measured.mapped import ARRIVED, UNWATCHED
from iobench.targets.folder.arrivals import Arrivals
from iobench.targets.folder.mapping import Mapping
from tests.support.namespaces import wait_until
from tests.support.needs import need_privilege

CONTENT = bytes(range(251)) * 20_000
TOKENS = {"pattern": "training-read", "library": "megatron", "batch_size": 4, "step_time": "1ms", "readers": 2}


@pytest.fixture
def fetch(tmp_path):
    (tmp_path / "file").write_bytes(CONTENT)
    target = make_target(target_at(str(tmp_path), client="mmap"), Runtime())
    connection, session = Connection(target), target.start_session(False)

    async def read(offset, length, **rows):
        read = Read("file", Blob("file", len(CONTENT)), offset, length, memoryview(bytearray(length)), session, **rows)
        return bytes(await connection.run(connection.fetch(read)))

    with asyncio.Runner() as runner:
        yield lambda *arguments, **rows: runner.run(read(*arguments, **rows))
        runner.run(target.end_session(session))
        runner.run(target.close())


def test_a_mapped_read_has_the_files_bytes(fetch):
    assert fetch(7, 3_000_000) == CONTENT[7:3_000_007]
    assert fetch(5, 6, row=2, stride=9000) == CONTENT[5:7] + CONTENT[9005:9007] + CONTENT[18005:18007]


@pytest.mark.parametrize("rows", [{}, {"row": 100_000, "stride": 200_000}])
def test_a_file_that_shrinks_under_its_mapping_is_an_error_and_no_signal(fetch, tmp_path, rows):
    fetch(0, 1)
    os.truncate(tmp_path / "file", 2**20)
    with pytest.raises(StorageError, match="the storage lost data, or the object was changed"):
        fetch(0, 2_000_000, **rows)


@pytest.mark.parametrize("length", [100, 50_000])
def test_a_missing_page_in_a_file_that_is_long_enough_is_an_error_and_no_zeros(fetch, tmp_path, monkeypatch, length):
    fetch(0, 1)
    os.truncate(tmp_path / "file", 0)
    # As where the storage fails to send the page.
    monkeypatch.setattr(Mapping, "size_of_the_file", lambda self: len(CONTENT))
    with pytest.raises(StorageError, match="did not deliver a page between bytes 70,000 and"):
        fetch(70_000, length)


def test_a_bus_error_in_another_mapping_still_ends_the_process(tmp_path):
    (tmp_path / "file").write_bytes(CONTENT)
    program = """if True:
        import mmap, os, resource
        from iobench.targets.folder.mapping import Mapping
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        file = os.open("file", os.O_RDWR)
        ours, theirs = Mapping(file), mmap.mmap(file, 0)
        os.ftruncate(file, 0)
        theirs[9000]
    """
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path, timeout=60).returncode == -signal.SIGBUS


@pytest.mark.usefixtures("without_html")
def test_blocks_through_a_mapping_are_counted_and_can_be_mixed_with_writes(iobench):
    pattern = {"pattern": "throughput", "objects": 2, "object_size": "1MiB", "request_size": "16KiB", "processes": 1}
    pattern |= {"access": "random", "target": {"url": "trial", "client": "mmap"}}
    metrics = iobench.run(pattern).metrics
    assert (metrics["read.requests"], metrics["read.bytes"]) == (128, 2 * 2**20) and "read.page_faults" in metrics
    metrics = iobench.run(pattern | {"operation": "mixed"}).metrics
    assert metrics["read.requests"] + metrics["write.requests"] == 128


def test_counting_a_files_pages_does_not_keep_it_once_it_is_deleted(tmp_path):
    (path := tmp_path / "file").write_bytes(CONTENT)
    (arrivals := Arrivals()).watch(str(path))
    assert str(path) in Path("/proc/self/maps").read_text()
    path.unlink()
    wait_until(lambda: str(path) not in Path("/proc/self/maps").read_text(), "the mapping's end", 10)
    assert arrivals.take() == (0, 0)


def test_a_worker_that_reads_nothing_still_counts_what_came_of_the_files_that_it_watches(tmp_path):
    with (tmp_path / "file").open("wb") as file:
        file.write(CONTENT)
        file.flush()
        os.fsync(file.fileno())
    target = make_target(target_at(str(tmp_path), client="mmap"), Runtime())
    resident = asyncio.run(target.page_cache("file", Blob("file", len(CONTENT)), evict=True))
    need_privilege(resident == 0, "a temporary folder on a disk")
    assert (tmp_path / "file").read_bytes() == CONTENT
    assert target.take_counts() == {ARRIVED: len(CONTENT), UNWATCHED: 0}


@pytest.mark.usefixtures("without_html")
def test_megatron_maps_a_folder_unless_the_target_says_otherwise(iobench):
    dataset = {"shards": 2, "samples_per_shard": 64, "sample_size": "16KiB"}
    pattern = TOKENS | {"dataset": dataset, "verify": "full", "probes": False}
    mapped, plain = (iobench.run(pattern, *flags).json for flags in ((), ("--set", "target.client=native")))
    assert [summary["targets"][0]["client"] for summary in (mapped, plain)] == ["mmap", "native"]
    assert mapped["metrics"]["read.bytes"] == plain["metrics"]["read.bytes"] == 2 * 2**20
    # Without the mapping, the library opens a file for each read.
    assert (mapped["metrics"]["open.requests"], plain["metrics"]["open.requests"]) == (4, 128)
    in_documents = iobench.run(pattern, "--set", "library.document_size=4KiB").metrics
    assert (in_documents["read.bytes"], in_documents["read.requests"]) == (2 * 2**20, 4 * 128)


def test_a_mapped_loader_needs_a_read_ahead_for_each_sample():
    """Each of 1,000 GPUs takes eight samples of 16 KiB in a second."""
    plain = needs("megatron-tokens", {"job.gpus": 1000, "target.client": "native"})["need.read_throughput"]
    assert plain == pytest.approx(0.95 * 1000 * 8 * 16384, rel=0.01)
    assert needs("megatron-tokens", {"job.gpus": 1000})["need.read_throughput"] == pytest.approx(8 * plain, rel=0.01)
    larger = needs("megatron-tokens", {"job.gpus": 1000, "job.goal.read_ahead": "1MiB"})["need.read_throughput"]
    assert larger == pytest.approx(64 * plain, rel=0.01)
