"""Whole runs, as a user starts them, on folders and on targets that need no other program."""

import json
import os
import pty
import re
import shutil
import subprocess

import pyarrow.parquet
import pytest
from pytest import approx

import iobench as api
from tests.support.command import PROGRAM, finish, tree
from tests.support.workloads import MIB, SMALL, moved, small

pytestmark = pytest.mark.usefixtures("without_html")
FOUR = ["training-read", "checkpoint", "shuffle", "throughput"]
CLIENTS = [(name, {}) for name in SMALL]
CLIENTS += [
    (name, client) for client in ({"direct": True}, {"client": "aiofiles"}, {"client": "mmap"}) for name in FOUR
]


@pytest.mark.parametrize(("name", "client"), CLIENTS, ids=str)
def test_patterns_run_on_a_folder_and_leave_it_as_it_was(tmp_path, name, client):
    (tmp_path / "data/iobench-run-mine").mkdir(parents=True)
    (tmp_path / "data/iobench-run-mine/precious").write_text("keep me")
    before = tree(tmp_path / "data")
    result = api.run(small(name, target={"url": str(tmp_path / "data"), **client}), out=tmp_path / "result")
    assert (result.summary["error"], moved(result.metrics)) == (None, SMALL[name][1:])
    assert tree(tmp_path / "data") == before


@pytest.mark.parametrize("target", ["null://", "memory://trial", "moto"])
def test_patterns_run_on_other_targets(tmp_path, target, request):
    target = request.getfixturevalue("moto").new_bucket().target() if target == "moto" else target
    for name, keys in (("training-read", {}), ("checkpoint", {"layout": "rank-zero"})):
        assert moved(api.run(small(name, target=target, **keys), out=tmp_path / name).metrics) == SMALL[name][1:]


@pytest.mark.parametrize("processes", [1, 6])
def test_workers_may_be_fewer_or_more_than_the_gpus(tmp_path, processes):
    saves = {"size_per_gpu": "9MiB", "every": 10}
    pattern = small("training-read", target=str(tmp_path / "data"), processes=processes, checkpoint=saves)
    summary = api.run(pattern, out=tmp_path / "result").summary
    assert summary["hosts"][0]["processes"] == processes
    assert [moved(gpu["metrics"]) for gpu in summary["per_gpu"]] == [(800_000, 18 * MIB)] * 3


def test_a_result_folder_holds_tables_that_agree_with_the_summary(iobench, tmp_path):
    iobench.program = PROGRAM
    outcome = iobench.run(small("training-read"), "--out", "result")
    assert outcome.json == json.loads((tmp_path / "result/summary.json").read_text())
    assert (outcome.json["format"], outcome.json["status"], len(outcome.json["epochs"])) == (1, "complete", 2)
    tables = {
        name: pyarrow.parquet.read_table(tmp_path / f"result/{name}.parquet").to_pylist()
        for name in ("timeline", "histograms", "requests")
    }
    assert sum(row["value"] for row in tables["timeline"] if row["series"].startswith("read/")) == approx(2_400_000)
    reads = outcome.metrics["read.requests"]
    assert sum(row["count"] for row in tables["histograms"] if row["operation"] == "read") == reads
    assert sum(row["kept_as"] == "sample" for row in tables["requests"]) == reads
    assert "\x1b" not in outcome.err and "Measuring" in outcome.err
    assert not (tmp_path / "iobench-data").exists()
    before = tree(tmp_path / "result")
    assert "nothing is overwritten" in iobench.run(small("training-read"), "--out", "result", expect=2).complaint
    assert tree(tmp_path / "result") == before


def test_a_terminal_gets_a_bar_and_a_summary_that_fits_one_screen(iobench, tmp_path):
    ours, theirs = pty.openpty()
    pattern = iobench.write(small("training-read", step_time="60ms"))
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "80"}
    with subprocess.Popen(
        [*PROGRAM, "run", pattern], cwd=tmp_path, stdout=subprocess.PIPE, stderr=theirs, env=environment
    ) as process:
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError):
            while chunk := terminal.read(4096):
                shown += chunk
        lines = process.stdout.read().decode().splitlines()
    assert re.search(r"Measuring.*%.*B/s.*left", shown.decode())
    assert re.match(r"GPUs fed .* They were busy [\d.]+% of the time", lines[0])
    assert any(re.match(r"3 GPUs were busy [\d.]+% of the time. Each needed 667 kB/s and got", line) for line in lines)
    assert len(lines) <= 24


def test_a_kept_dataset_that_lost_a_shard_is_not_reused(tmp_path):
    pattern = small("training-read", target=str(tmp_path / "data"))
    api.run(pattern, out=tmp_path / "first", keep=True)
    next(tmp_path.glob("data/*/shard-*3.bin")).unlink()
    summary = api.run(pattern, out=tmp_path / "second").summary
    assert (summary["status"], summary["reused_dataset"]) == ("complete", None)


def test_two_runs_can_share_a_target(iobench, tmp_path):
    runs = [iobench.start(small("training-read", step_time="50ms", processes=1)) for _ in range(2)]
    assert [moved(finish(run).metrics) for run in runs] == [SMALL["training-read"][1:]] * 2
    assert list(tmp_path.glob("iobench-data/*")) == []


@pytest.mark.parametrize("access", ["sequential", "random"])
def test_flat_out_writes_go_round_their_objects(tmp_path, access):
    pattern = {"pattern": "throughput", "operation": "write", "access": access, "objects": 2, "object_size": "256KiB"}
    settings = {"request_size": "64KiB", "duration": 0.3, "target": str(tmp_path / "data")}
    metrics = api.run(pattern | settings, out=tmp_path / "result").metrics
    assert metrics["write.bytes"] == metrics["write.requests"] * 2**16 > 0
    assert metrics["write.throughput"] == approx(metrics["write.bytes"] / metrics["elapsed"])


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"pattern": "checkpoint", "size_per_gpu": "900TiB"}, "of space"),
        (
            {
                "pattern": "throughput",
                "objects": 64,
                "object_size": "1GiB",
                "request_size": "1GiB",
                "concurrency": 4096,
                "gpus": 64,
                "duration": 1,
            },
            "of memory",
        ),
    ],
)
def test_a_run_that_cannot_fit_is_refused_before_it_writes(iobench, tmp_path, keys, cause):
    assert cause in iobench.run(keys, expect=3).complaint
    assert not (tmp_path / "iobench-data").exists()


def test_check_says_what_a_target_is(iobench, ram):
    facts = iobench("check", ram, "--json").json
    assert (facts["kind"], facts["free_bytes"]) == ("RAM", approx(shutil.disk_usage(ram).free, rel=0.5))
    assert list(ram.iterdir()) == []
