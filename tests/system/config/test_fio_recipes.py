"""fio's job files, run by iobench and by real fio."""

import re

import numpy as np
import pytest
from pytest import approx

from iobench.config.patterns import open_pattern
from iobench.engine.io.buffers import BufferPool
from tests.support.files import in_empty_folder, write  # noqa: F401
from tests.support.needs import need_programs
from tests.support.recipes import AGAINST_FIO, FIO, job, real_fio, with_options


def both(iobench, tmp_path, text):
    """For each group: iobench's metrics, and fio's report."""
    need_programs("fio")
    file = write(text, "job.fio")
    summary = iobench("run", file, "--json", "--target", "./trial").json
    ours = [test["metrics"] for test in summary.get("tests", [summary])]
    return list(zip(ours, real_fio(tmp_path / file, tmp_path / "fio"), strict=True))


@pytest.mark.parametrize("provider", FIO)
@pytest.mark.usefixtures("without_html")
def test_a_providers_recipe_sends_what_fio_sends(iobench, tmp_path, provider):
    size = "32m" if provider == "nebius" else "4m"
    once = with_options(FIO[provider], size=size, filesize=size, time_based=0, ramp_time=0)
    for ours, theirs in both(iobench, tmp_path, once):
        for operation in ("read", "write"):
            # Both draw their sizes at random from a range, so there the counts agree only that closely.
            assert ours[f"{operation}.requests"] == approx(
                theirs[operation]["total_ios"], rel=0.1 * (provider == "nebius")
            )
            assert ours[f"{operation}.bytes"] == approx(
                theirs[operation]["io_bytes"], rel=0.02 * (provider == "nebius")
            )


@pytest.mark.usefixtures("without_html")
def test_sections_units_and_amounts_mean_what_they_do_to_fio(iobench, tmp_path):
    groups = both(iobench, tmp_path, AGAINST_FIO)
    counts = [(ours[f"{kind}.requests"], ours[f"{kind}.bytes"]) for ours, _ in groups for kind in ("read", "write")]
    assert counts == [
        (fio[kind]["total_ios"], fio[kind]["io_bytes"]) for _, fio in groups for kind in ("read", "write")
    ]


@pytest.mark.parametrize("engine", ["psync", "io_uring"])
@pytest.mark.usefixtures("without_html")
def test_a_mix_has_fios_shares(iobench, tmp_path, engine):
    text = job("rw=randrw", "rwmixwrite=30", f"ioengine={engine}", "iodepth=8", "size=32m")
    ((ours, theirs),) = both(iobench, tmp_path, text)
    assert ours["read.requests"] + ours["write.requests"] == theirs["read"]["total_ios"] + theirs["write"]["total_ios"]
    assert ours["write.requests"] / 8192 == approx(theirs["write"]["total_ios"] / 8192, abs=0.02)


@pytest.mark.parametrize("line", ["direct=0", "direct=1", "mem=mmap"])
def test_buffers_begin_where_fios_do_in_a_page(tmp_path, line):
    need_programs("fio", "strace")
    file = write(job("size=4m", "bs=256k", "ioengine=libaio", "iodepth=8", line), "job.fio")
    real_fio(
        tmp_path / file,
        tmp_path / "fio",
        ["strace", "-f", "--seccomp-bpf", "-o", str(tmp_path / "calls"), "-e", "io_submit"],
    )
    theirs = re.findall(r"aio_buf=(0x\w+)", (tmp_path / "calls").read_text())
    (load,) = open_pattern(file).build().loads
    ours = BufferPool.take_plain(load.longest, 8, load.io_options(8, is_direct=line == "direct=1").buffer_offset)
    assert {np.frombuffer(one, np.uint8).ctypes.data % 4096 for one in ours} == {int(one, 16) % 4096 for one in theirs}
