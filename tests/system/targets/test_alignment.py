"""O_DIRECT on file systems whose blocks are larger than 4 KiB, against the bytes that they served."""

import mmap
import os
import secrets
from typing import NamedTuple

import pytest
from pytest import approx

from iobench.base.units import format_size
from iobench.engine.io.direct import stated_alignment
from iobench.engine.io.target_registry import target_at
from tests.support.mounts import large_sectors, strict_mount
from tests.support.needs import need_privilege, need_programs
from tests.support.target_contract import TargetContract
from tests.support.workloads import BLOCKS, SAMPLES

KIB, MIB = 2**10, 2**20
RANDOM = BLOCKS | {"access": "random", "objects": 1, "object_size": "1MiB", "sharing": "own", "processes": 1}
pytestmark = pytest.mark.usefixtures("without_html")


class Mount(NamedTuple):
    point: object
    bytes_read: object
    block: int

    def target(self, **keys):
        return {"url": f"{self.point}/{secrets.token_hex(4)}", "direct": True} | keys


@pytest.fixture(scope="module", params=["stated by statx", "only refused"])
def mount(request, tmp_path_factory):
    # XFS has no larger sectors.
    mounted, block = (large_sectors, 32 * KIB) if request.param == "stated by statx" else (strict_mount, 64 * KIB)
    with mounted(tmp_path_factory.mktemp("blocks"), block) as (point, bytes_read):
        yield Mount(point, bytes_read, block)


def unaligned(summary):
    return [finding for finding in summary["findings"] if finding["id"] == "unaligned"]


class TestLargeBlocks(TargetContract):
    @pytest.fixture
    def spec(self, mount):
        return target_at(**mount.target())


def test_a_disk_states_its_alignment_and_fuse_does_not(mount):
    with open(mount.point / "file", "wb") as file:
        assert stated_alignment(file.fileno()) == (mount.block if mount.block == 32 * KIB else None)


@pytest.mark.parametrize(
    ("pattern", "client"),
    [
        (RANDOM, "native"),
        (RANDOM | {"verify": "full"}, "native"),
        (RANDOM | {"concurrency": 8, "buffers": "pages"}, "io_uring"),
        (SAMPLES | {"dataset": {"shards": 1, "samples_per_shard": 256, "sample_size": 4096}}, "native"),
    ],
    ids=["in a row", "one by one", "queued", "samples"],
)
def test_small_reads_are_widened_and_the_result_says_what_they_fetched(iobench, mount, pattern, client):
    before = mount.bytes_read()
    summary = iobench.run(pattern | {"target": mount.target(client=client)}).json
    metrics, (finding,) = summary["metrics"], unaligned(summary)
    assert (metrics["read.requests"], metrics["read.bytes"], metrics["requests.errors"]) == (256, MIB, 0)
    assert mount.bytes_read() - before == approx(256 * mount.block, rel=0.02)
    assert f"blocks of {format_size(mount.block)}" in finding["evidence"]
    assert f"Reads of 1 MiB therefore fetched {format_size(256 * mount.block)}." in finding["evidence"]


def test_a_ring_sends_the_widened_reads_itself(iobench, mount, tmp_path):
    need_programs("strace")
    strace = ["strace", "-f", "--seccomp-bpf", "-y", "-o", str(tmp_path / "calls"), "-e", "/^preadv"]
    pattern = RANDOM | {"request_size": 5000, "object_size": 200 * 5000, "concurrency": 8, "verify": "full"}
    summary = iobench.run(pattern | {"target": mount.target(client="io_uring")}, launcher=strace).json
    need_privilege(summary["targets"][0]["client"] == "io_uring", "io_uring")
    assert summary["metrics"]["read.requests"] == 200
    # Only those that were in flight at the first refusal take the plain call, some of them twice.
    assert (tmp_path / "calls").read_text().count("object-") <= 2 * 8


def test_whole_blocks_are_sent_as_they_are(iobench, mount):
    pattern, before = (
        RANDOM | {"operation": "mixed", "request_size": "64KiB", "object_size": "8MiB"},
        mount.bytes_read(),
    )
    summary = iobench.run(pattern | {"target": mount.target(), "verify": "full"}).json
    assert mount.bytes_read() - before == approx(summary["metrics"]["read.bytes"], rel=0.05)
    assert not unaligned(summary)


def test_small_writes_reach_the_storage_through_the_page_cache_and_cast_doubt_on_a_queue(iobench, mount, tmp_path):
    need_programs("strace")
    strace = ["strace", "-f", "--seccomp-bpf", "-o", str(tmp_path / "calls"), "-e", "sync_file_range"]
    pattern = RANDOM | {"operation": "write", "object_size": "256KiB", "lay_out": "empty", "concurrency": 4}
    pattern |= {"target": mount.target(client="io_uring"), "require": {"write.throughput": ">= 1 kB/s"}}
    summary = iobench.run(pattern, launcher=strace, expect=None).json
    need_privilege(summary["targets"][0]["client"] == "io_uring", "io_uring")
    assert "256 KiB went to the storage through the page cache" in unaligned(summary)[0]["evidence"]
    assert (tmp_path / "calls").read_text().count(", 4096, SYNC_FILE_RANGE_WAIT_BEFORE") == 64
    assert summary["checks"][0]["verdict"] == "inconclusive"


def test_where_a_mount_takes_4_kib_without_saying_so_reads_stay_at_that(iobench, tmp_path):
    with strict_mount(tmp_path, 4 * KIB) as (point, bytes_read):
        summary = iobench.run(RANDOM | {"target": {"url": f"{point}/data", "direct": True}}).json
        assert bytes_read() == approx(MIB, rel=0.05) and not unaligned(summary)


def test_a_mount_that_takes_no_block_is_named(iobench, tmp_path):
    with strict_mount(tmp_path, MIB) as (point, _):
        outcome = iobench.run(RANDOM | {"target": {"url": f"{point}/data", "direct": True}}, expect=3)
        assert "refuses O_DIRECT. Set target.direct to false" in outcome.complaint
        assert not os.listdir(point)


@pytest.mark.parametrize(("in_a_page", "verdict"), [(16, "inconclusive"), (1, "pass")])
def test_random_reads_that_share_pages_prove_no_rate(iobench, in_a_page, verdict):
    pattern = RANDOM | {"request_size": mmap.PAGESIZE // in_a_page, "require": {"read.throughput": ">= 1 kB/s"}}
    summary = iobench.run(pattern, expect=None).json
    need_privilege(summary["targets"][0]["kind"] != "RAM", "a temporary folder on a disk")
    assert summary["checks"][0]["verdict"] == verdict
    assert ("about 94% of the reads" in str(summary["findings"])) == (in_a_page == 16)
