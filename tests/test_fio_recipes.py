"""fio's job files: beside real fio, as people write them, and where they name what must not be touched."""

import contextlib
import os
import random
import re
import stat

import numpy as np
import pytest
import yaml
from pytest import approx

import iobench as api
from iobench.base.errors import InputError
from iobench.config.patterns import open_pattern
from iobench.engine.buffers import BufferPool
from iobench.runner.planning import make_plan
from tests.support.command import tree
from tests.support.files import call, in_empty_folder, planned, refused, sets, write  # noqa: F401
from tests.support.needs import need_programs
from tests.support.recipes import FIO, real_fio, with_options

KIB, MIB, GIB = 2**10, 2**20, 2**30


def keys(text, *flags):
    return planned(write(text, "job.fio"), *flags)["pattern"]


def job(*lines):
    return "\n".join(["[job]", "size=64m", *lines, ""])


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


AGAINST_FIO = """
[global]
size=3m
[units]
size=2mib
bs=10kib
[other base]
stonewall
kb_base=1000
size=2mib
bs=10k
[remainder]
stonewall
size=10m
bs=3m
[loops]
stonewall
bs=0x8000
loops=3
[files]
stonewall
nrfiles=3
rw=randwrite
bs=64k
[size of writes]
stonewall
rw=write
bs=8k,64k
[more than the files]
stonewall
filesize=1m
[sizes of files]
stonewall
nrfiles=2
filesize=2m
bs=64k
[more than the file]
stonewall
io_size=6m
bs=64k
[few]
stonewall
number_ios=100
rw=randread
norandommap
[one file]
stonewall
filename=common
numjobs=3
bs=128k
[global]
bs=16k
[reader]
stonewall
numjobs=2
[writer]
rw=write
bs=1m
end_fsync=1
"""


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
    real_fio(tmp_path / file, tmp_path / "fio", ["strace", "-f", "-o", str(tmp_path / "calls"), "-e", "io_submit"])
    theirs = re.findall(r"aio_buf=(0x\w+)", (tmp_path / "calls").read_text())
    (load,) = open_pattern(file).build().loads
    ours = BufferPool.take_plain(load.longest, 8, load.manner(8, is_direct=line == "direct=1").buffer_offset)
    assert {np.frombuffer(one, np.uint8).ctypes.data % 4096 for one in ours} == {int(one, 16) % 4096 for one in theirs}


def test_a_recipe_at_its_full_size_is_planned_as_written():
    bandwidth, iops = (test["pattern"] for test in planned(write(FIO["crusoe"], "job.fio"))["tests"])
    shape = ("gpus", "concurrency", "object_size", "request_size", "warmup", "duration", "operation", "access")
    assert [bandwidth[key] for key in shape] == [16, 32, 4 * GIB, MIB, 5, 60, "write", "sequential"]
    assert [iops[key] for key in shape] == [16, 128, 4 * GIB, 4 * KIB, 5, 60, "read", "random"]
    assert (bandwidth["durable"], iops["target"]["client"], iops["target"]["direct"]) == (False, "io_uring", True)
    assert api.plan("job.fio")["plan.time"] == 130


@pytest.mark.usefixtures("without_html")
def test_what_a_recipe_names_is_left_untouched(iobench, tmp_path):
    (own := tmp_path / "own").mkdir()
    (own / "data").write_bytes(b"precious" * 1000)
    # Opening this would never return, as opening a disk would destroy it.
    os.mkfifo(tmp_path / "device")
    before = tree(own)
    text = f"""
        [global]
        size=1m
        rw=randwrite
        unlink=1
        exec_prerun=touch {own}/ran
        exec_postrun=rm -r {own}
        write_bw_log={own}/log
        [file]
        directory={own}
        filename=data
        [device]
        stonewall
        filename={tmp_path}/device
    """
    outcome = iobench("run", write(text, "job.fio"), "--target", "./trial")
    assert tree(own) == before and stat.S_ISFIFO((tmp_path / "device").stat().st_mode)
    assert not (tmp_path / "trial").exists()
    assert "never used: directory, filename" in outcome.err and "never run: exec_postrun, exec_prerun" in outcome.err
    assert outcome.out.count("were not durable") == 2


def test_a_device_is_not_asked_for_its_size():
    file = write("[disk]\nfilename=/dev/nvme0n1\nrw=write\n", "job.fio")
    assert "job.fio:1: size: fio would take it from the device" in refused("plan", file)
    assert planned(file, *sets("fio.size=1g"))["metrics"]["write.bytes"] == GIB
    assert planned(file, *sets("object_size=2GiB"))["metrics"]["write.bytes"] == 2 * GIB


CLEAN = (
    "[global]\nioengine=libaio\ndirect=1\n[job]\nrw=randread\nbs=128k\nsize=1g\niodepth=16\nruntime=60\ntime_based\n"
)
AS_SAVED = {
    "Windows": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "spaces": CLEAN.replace("=", " = ").replace("\n", " \t\n\n  "),
    "comments": f"; a test\n# of reads\n{CLEAN}".replace("128k", "128k ; large").replace("[job]", "[job] # reads"),
    "pasted": f"```ini\n{CLEAN}```\n".replace("\nbs", "\n\xa0\xa0bs"),
    "aliases": CLEAN.replace("rw=", "readwrite=").replace("bs=", "blocksize=").replace("direct=1", "buffered=0"),
    "units": CLEAN.replace("128k", "128KB")
    .replace("1g", "(2^10 * 1M)")
    .replace("=60", "=1m")
    .replace("based", "based=1"),
    "variables": CLEAN.replace("1g", "${FILE_SIZE}").replace("128k", "32*$pagesize") + "directory=${NOT_SET}\n",
    "included": CLEAN.replace("direct=1", "include common.inc"),
    "the last value wins": CLEAN.replace("[job]", "bs=4k\nrw=write\n[job]") + "[global]\nnumjobs=9",
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_file_as_people_save_it_gives_the_same_pattern(form, monkeypatch):
    monkeypatch.setenv("FILE_SIZE", "1g")
    write("direct=1\n", "common.inc")
    assert keys(AS_SAVED[form]) == keys(CLEAN)
    assert planned(write(AS_SAVED[form], "job.txt"))["pattern"] == keys(CLEAN)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["rw=randtrim"], "job.fio:3: rw: this changes the load"),
        (["rw=randred"], "did you mean 'randread'"),
        (["thinktime=5ms"], "job.fio:3: thinktime: this changes the load"),
        (["random_distribution=zipf:1.2"], "random_distribution: this changes"),
        (["bssplit=4k/50:1m/50"], "bssplit: this changes"),
        (["ioengine=mmap"], "ioengine: this changes"),
        (["rw=write", "verify=crc32c"], "job.fio:4: verify: this changes"),
        (["rw=rw", "bs=4k,8k"], "bs: this changes"),
        (["iodpeth=4"], "job.fio:3: iodpeth: iobench knows no such option of fio; did you mean 'iodepth'?"),
        (["size=1.5g"], "cannot read '1.5g'"),
        (["size=${NOT_SET}"], "NOT_SET is not set"),
        (["ioengine=libaio", "iodepth=5000"], "job.fio:4: concurrency: the limit is 4,096"),
        (["include job.fio"], "is that a circle?"),
        (["[other]", "size=1m", "direct=1"], "job.fio:3: direct: jobs that run at the same time must agree"),
    ],
)
def test_what_cannot_be_run_is_refused_by_name(lines, message):
    assert message in refused("plan", write(job(*lines), "job.fio"))


def test_options_without_effect_are_listed():
    notes = planned(write(job("group_reporting", "thinktime=0", "fsync=1", "iodepth=32"), "job.fio"))["assumptions"]
    assert "fio: These options do not change the load, and are ignored: fsync, group_reporting, thinktime." in notes
    assert "fio: The engine psync is synchronous, so a job has 1 request in flight, not 32." in notes


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["rw=write"], {"durable": False, "lay_out": "reserved", "fresh_bytes": False, "buffers": "malloc"}),
        (["rw=write", "fsync=8", "fallocate=none"], {"durable": None, "fsync_every": 8, "lay_out": "empty"}),
        (["rw=write", "sync=1", "overwrite=1"], {"durable": None, "sync_writes": True, "lay_out": None}),
        (["rate=10m", "rate_iops=,50"], {"rate": 10 * MIB, "requests_per_second": None}),
        (["runtime=500ms"], {"duration": 0.5, "laps": 1}),
        (["invalidate=0", "mem=mmaphuge"], {"page_cache": "keep", "buffers": None}),
        (["iomem_align=4k"], {"buffers": "pages"}),
    ],
)
def test_options_become_keys(lines, expected):
    found = keys(job(*lines))
    assert {key: found.get(key) for key in expected} == expected


def test_settings_change_the_recipe_or_its_pattern():
    assert keys(job("nrfiles=2"), "--gpus", "3")["objects"] == 6
    assert keys(FIO["crusoe"], *sets("fio.section=iops", "fio.numjobs=2", "duration=3s"))["gpus"] == 2
    assert keys(CLEAN, *sets("target.client=native"))["target"]["client"] == "native"
    assert "direct" not in yaml.safe_dump(keys(CLEAN, "--target", "null://")["target"]).replace("direct: false", "")


def test_a_command_line_converts_like_its_file():
    words = (
        "--ioengine=libaio --direct 1 --name=job --rw randread -bs=128k --size=1g --iodepth=16 --runtime=60 --time_b"
    )
    for command in (["fio", *words.split()], [f"sudo /usr/bin/fio \\\n {words} --output-format=json"]):
        assert planned(write(call("convert", "--", *command).out))["pattern"] == keys(CLEAN)


@pytest.mark.parametrize("provider", FIO)
def test_a_converted_file_plans_like_the_recipe(provider):
    recipe = planned(write(FIO[provider], "job.fio"))
    converted = write(call("convert", "job.fio").out)
    if "tests" in recipe:
        tests = call("validate", converted, "--dry-run", "--json").json["tests"]
        assert [test["metrics"] for test in tests] == [test["metrics"] for test in recipe["tests"]]
    else:
        assert planned(converted)["pattern"] == recipe["pattern"]


def test_a_contract_gives_each_group_the_clauses_that_it_can_meet():
    write(FIO["together"], "recipes/together.fio")
    clauses = {"read.throughput": ">= 10 GiB/s", "write.throughput": ">= 5 GiB/s", "requests.errors": "<= 0"}
    contract = {"gpus": 64, "tests": [{"run": "together.fio", "require": clauses}]}
    outcome = call("validate", write(yaml.safe_dump(contract), "recipes/contract.yaml"), "--dry-run", "--json")
    assert [
        (test["name"], sorted(test["require"]), test["metrics"]["plan.space"]) for test in outcome.json["tests"]
    ] == [
        ("together: read", ["read.throughput", "requests.errors"], 80 * GIB),
        ("together: write", ["requests.errors", "write.throughput"], 80 * GIB),
    ]
    assert "'together: write' does not wait for fsync" in call("validate", "recipes/contract.yaml", "--dry-run").out


@pytest.mark.usefixtures("without_html")
def test_the_contract_in_a_recipes_result_repeats_it(iobench, tmp_path):
    text = "[global]\nsize=1m\nrw=write\n[loose]\n[flushed]\nend_fsync=1\n[mix]\nstonewall\nrw=randrw\nbsrange=4k-16k\n"
    first = iobench("run", write(text, "job.fio"), "--json", "--out", "result").json
    again = iobench("validate", "result/contract.yaml", "--json").json
    assert [team["durable"] for team in again["tests"][0]["pattern"]["teams"]] == [False, True]
    assert [test["pattern"] for test in again["tests"]] == [test["pattern"] for test in first["tests"]]


PIECES = [
    *"[]=;#$(){}-:,%*/^.\\ \n\0é",
    "${",
    "$ncpus",
    "0",
    "-1",
    "9" * 30,
    "1e999",
    "0x",
    "k",
    "ib",
    "[global]",
    "include ",
]


def test_a_fuzzed_file_is_a_pattern_or_bad_input():
    draw, built = random.Random(16), 0
    lines = [line for text in (*FIO.values(), AGAINST_FIO) for line in text.splitlines() if "=" in line]
    for _ in range(1500):
        own = ["size=8m", *draw.sample(lines, 5), draw.choice(["[b]", "stonewall", "rate=1m", "io_size=50%"])]
        text = "[a]\n" + "\n".join(own)
        for _ in range(draw.randrange(3)):
            at = draw.randrange(len(text))
            text = text[:at] + draw.choice(PIECES) + text[at + draw.randrange(3) :]
        with contextlib.suppress(InputError):
            source = open_pattern(write(text, "job.fio"))
            for group in source.groups().values() or [source]:
                make_plan(group.build())
            built += 1
    assert 200 < built < 1300
