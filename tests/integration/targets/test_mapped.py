"""`client: mmap` on a plain folder."""

import asyncio
import os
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
