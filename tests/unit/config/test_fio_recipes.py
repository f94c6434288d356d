"""fio's job files: as people write them, and the patterns that they become."""

import contextlib
import random

import pytest
import yaml

import iobench as api
from iobench.base.errors import InputError
from iobench.config.patterns import open_pattern
from iobench.runner.planning import make_plan
from tests.support.files import call, in_empty_folder, planned, refused, sets, write  # noqa: F401
from tests.support.recipes import AGAINST_FIO, FIO, job

KIB, MIB, GIB = 2**10, 2**20, 2**30


def keys(text, *flags):
    return planned(write(text, "job.fio"), *flags)["pattern"]


def test_a_recipe_at_its_full_size_is_planned_as_written():
    bandwidth, iops = (test["pattern"] for test in planned(write(FIO["crusoe"], "job.fio"))["tests"])
    shape = ("gpus", "concurrency", "object_size", "request_size", "warmup", "duration", "operation", "access")
    assert [bandwidth[key] for key in shape] == [16, 32, 4 * GIB, MIB, 5, 60, "write", "sequential"]
    assert [iops[key] for key in shape] == [16, 128, 4 * GIB, 4 * KIB, 5, 60, "read", "random"]
    assert (bandwidth["durable"], iops["target"]["client"], iops["target"]["direct"]) == (False, "io_uring", True)
    assert api.plan("job.fio")["plan.time"] == 130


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
    "old Mac": CLEAN.replace("\n", "\r"),
    "spaces": CLEAN.replace("=", " = ").replace("\n", " \t\n\n  "),
    "comments": f"; a test\n# of reads\n{CLEAN}".replace("128k", "128k ; large").replace("[job]", "[job] # reads"),
    "pasted": CLEAN.replace("\nbs=", "\n\xa0\xa0bs\xa0=\xa0"),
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
        (["rw=randred"], "Did you mean 'randread'"),
        (["thinktime=5ms"], "job.fio:3: thinktime: this changes the load"),
        (["rw=randread", "random_distribution=zoned_abs:100/1m"], "random_distribution: this changes"),
        (["rw=randread", "random_distribution=zipf:1"], "other than 1"),
        (["bssplit=4k/70:1m/50"], "bssplit: the percentages add up to more than 100"),
        (["ioengine=mmap"], "ioengine: iobench lacks the engine mmap"),
        (["nfs_url=nfs://127.0.0.1/a", "ioengine=nfs"], "job.fio:4: ioengine: iobench lacks the engine nfs."),
        (["its_own=1", "ioengine=spdk"], "iobench lacks the engine spdk."),
        (["nfs_url=nfs://127.0.0.1/a"], "nfs_url: this is an option of fio's engine nfs"),
        (["fdp_pli=1"], "fdp_pli: iobench knows no such option of fio. Remove it"),
        (["rw=randwrite", "norandommap", "verify=crc32c"], "job.fio:5: verify: this changes"),
        (["rw=randread", "norandommap", "nrfiles=4", "openfiles=1"], "openfiles: this changes"),
        (["offset=10%"], "offset: fio takes this share of the file that it finds"),
        (["filesize=8m", "offset=8m"], "offset: a job would begin beyond the end"),
        (["filesize=8m", "offset_increment=4m", "numjobs=3"], "offset_increment: a job would begin beyond the end"),
        (["io_size=150%"], "io_size: it is a percentage, so at most 100"),
        (["create_only=1"], "create_only: these jobs only lay out files"),
        (["ioengine=libaio", "io_submit_mode=offload"], "io_submit_mode: this changes"),
        (["ioengine=libaio", "iodepth=8", "iodepth_batch_complete=8"], "iodepth_batch_complete_min: this changes"),
        (["io_submit_mode=offload", "loops=2"], "io_submit_mode: this changes"),
        (["bsrange=4k-30k"], "bsrange: this changes"),
        (["filename=f", "[b]", "stonewall", "filename=f", "size=1g", "offset=5%", "bsrange=4k-8k"], "offset: this"),
        (["ioengine=vsync", "iodepth=8"], "iodepth: this changes"),
        (["ioengine=filedelete", "loops=2"], "loops: this changes"),
        (["ioengine=filecreate", "numjobs=2", "filename=one"], "numjobs: this changes"),
        (["numjobs=2", "exitall"], "exitall: this changes"),
        (["ss=iops:1%", "ss_dur=10"], "steadystate: this changes"),
        (["rate_min=1m"], "rate_min: this changes"),
        (["opendir=/data"], "opendir: this changes"),
        (["startdelay=1-5"], "startdelay: this changes"),
        (["rw=write", "scramble_buffers=0"], "scramble_buffers: this changes"),
        (["nrfiles=2", "filename_format=$jobnum"], "filename_format: this changes"),
        (["rw=rw", "bs=4k,8k"], "bs: this changes"),
        (["iodpeth=4"], "job.fio:3: iodpeth: iobench knows no such option of fio. Did you mean 'iodepth'?"),
        (["size=1.5g"], "cannot read '1.5g'"),
        (["size=${NOT_SET}"], "NOT_SET is not set"),
        (["ioengine=libaio", "iodepth=5000"], "job.fio:4: concurrency: the limit is 4,096"),
        (["include job.fio"], "Is that a circle?"),
        (["[other]", "size=1m", "direct=1"], "job.fio:3: direct: jobs that run at the same time must agree"),
    ],
)
def test_what_cannot_be_run_is_refused_by_name(lines, message):
    assert message in refused("plan", write(job(*lines), "job.fio"))


@pytest.mark.parametrize("name", ["job.fio", "job.txt"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\xe9" + CLEAN.encode(), ":1: this is not UTF-8"),
        (CLEAN.encode("utf-16-le"), "save the file as UTF-8"),
        (f"```ini\n{CLEAN}```\n", ":1: this is a Markdown code fence"),
        (CLEAN.replace("libaio", "“libaio”"), ":2: there are curly quotes"),
    ],
    ids=["Latin-1", "UTF-16 without a mark", "fence", "curly quotes"],
)
def test_a_file_that_has_to_be_saved_again_says_so(name, content, cause):
    assert cause in refused("plan", write(content, name))


def test_options_without_effect_are_listed():
    notes = planned(write(job("group_reporting", "thinktime=0", "fsync=1", "iodepth=32"), "job.fio"))["assumptions"]
    assert "fio: These options do not change the load, and are ignored: fsync, group_reporting, thinktime." in notes
    assert "fio: The engine psync is synchronous, so a job has 1 request in flight, not 32." in notes


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["rw=write"], {"durable": False, "lay_out": "reserved", "fresh_bytes": False, "buffers": "malloc"}),
        (["rw=write", "fsync=8", "fallocate=none"], {"durable": True, "fsync_every": 8, "lay_out": "empty"}),
        (["rw=write", "sync=1", "overwrite=1"], {"durable": True, "sync_writes": True, "lay_out": "written"}),
        (["rate=10m", "rate_iops=,50"], {"rate": 10 * MIB, "requests_per_second": None}),
        (["runtime=500ms"], {"duration": 0.5, "laps": 1}),
        (["invalidate=0", "mem=mmaphuge"], {"page_cache": "keep", "buffers": "huge-pages"}),
        (["iomem_align=4k"], {"buffers": "pages"}),
        (["io_submit_mode=offload", "iodepth=8"], {"concurrency": 8}),
        (["ioengine=posixaio", "iodepth=8", "nr_files=2"], {"concurrency": 2, "objects": 2}),
        (["bssplit=4k/10:9k/:64k/"], {"bssplit": "4KiB/10:8KiB/45:64KiB/45"}),
        (["bssplit=4k/30:32k/30"], {"bssplit": "4KiB/30:32KiB/70"}),
        (["rw=randread", "random_distribution=zipf"], {"access": "uniform", "random_distribution": "zipf:1.1"}),
        (["rw=randread", "norandommap", "random_generator=lfsr"], {"access": "random"}),
        (["rw=randread", "norandommap", "direct=1"], {"access": "uniform"}),
        (["rw=write", "verify=md5"], {"read_back": True, "fresh_bytes": True}),
        (["rw=write", "nrfiles=4", "openfiles=1", "fsync_on_close=1", "bs=1m"], {"open_files": 1, "fsync_every": 16}),
        (["rw=write", "create_on_open=1"], {"lay_out": "on-open"}),
        (["fileoffset=1m", "filename=f", "numjobs=2", "offset_increment=64m"], {"offset": MIB, "sharing": "same"}),
        (["ioengine=filestat", "nrfiles=8", "numjobs=2"], {"operation": "stat", "objects": 16, "gpus": 2}),
    ],
)
def test_options_become_keys(lines, expected):
    found = keys(job(*lines))
    assert {key: found.get(key) for key in expected} == expected


@pytest.mark.parametrize(
    ("maker", "lay_out"),
    [("", "written"), ("rw=write", "reserved"), ("unlink=1", "reserved"), ("filesize=4m", "reserved")],
)
def test_a_job_overwrites_the_files_that_an_earlier_one_has_laid_out(maker, lay_out):
    common = "[global]\nfilesize=8m\nfilename_format=$filenum/$jobnum\nnumjobs=2\n"
    plan = planned(write(f"{common}[make]\ncreate_only=1\n{maker}\n[use]\nstonewall\nrw=write\n", "job.fio"))
    assert (plan["pattern"]["lay_out"], plan["metrics"]["write.bytes"]) == (lay_out, 16 * MIB)
    assert "fio: iobench lays out the files of each group itself, in place of: make." in plan["assumptions"]


def test_a_job_without_a_size_takes_that_of_the_files_before_it():
    text = "[global]\nfilename=f\n[fill]\nrw=write\nsize=8m\n[half]\nstonewall\noffset=50%\n"
    assert [test["metrics"].get("read.bytes") for test in planned(write(text, "job.fio"))["tests"]] == [None, 4 * MIB]


def test_a_size_that_is_left_to_a_setting_does_not_drop_the_options_beside_it():
    file = write("[disk]\nfilename=/dev/nvme0n1\nsize=25%\n", "job.fio")
    assert "--set fio.filesize=4g" in refused("plan", file, *sets("object_size=2GiB"))
    assert planned(file, *sets("fio.filesize=4g"))["metrics"]["read.bytes"] == GIB


def test_settings_change_the_recipe_or_its_pattern():
    assert keys(job("nrfiles=2"), "--gpus", "3")["objects"] == 6
    assert keys(FIO["crusoe"], *sets("fio.section=iops", "fio.numjobs=2", "duration=3s"))["gpus"] == 2
    assert keys(CLEAN, *sets("target.client=native"))["target"]["client"] == "native"
    assert "direct" not in yaml.safe_dump(keys(CLEAN, "--target", "null://")["target"])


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
SPECIAL = [
    "[b]",
    "stonewall",
    "rate=1m",
    "io_size=50%",
    "size=25%",
    "offset=1m",
    "offset=5%",
    "offset_increment=64k",
    "bssplit=4k/10:64k/",
    "openfiles=1",
    "file_service_type=random:4",
    "file_service_type=pareto:0.2",
    "random_distribution=zoned:80/10:20/90",
    "verify=md5",
    "random_distribution=zipf:1.2",
    "create_only=1",
    "ioengine=filecreate",
    "io_submit_mode=offload",
    "fsync_on_close=1",
]


def test_a_fuzzed_file_is_a_pattern_or_bad_input():
    draw, built = random.Random(16), 0
    lines = [line for text in (*FIO.values(), AGAINST_FIO) for line in text.splitlines() if "=" in line]
    for _ in range(1500):
        own = ["size=8m", *draw.sample(lines, 5), *draw.sample(SPECIAL, 2)]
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
