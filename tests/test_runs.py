"""Whole runs, as a user starts them, on real folders and a real MinIO."""

import json
import os
import pty
import re
import shutil
import subprocess
from pathlib import Path

import pyarrow.parquet
import pytest
from pytest import approx

import iobench as api
from iobench.cli.main import invoke
from iobench.config.shipped import shipped
from tests.support.command import PROGRAM, finish, tree
from tests.support.needs import need_privilege
from tests.support.workloads import MIB, SMALL, moved, small

pytestmark = pytest.mark.usefixtures("without_html")
ROOT = Path(__file__).parent.parent
FOUR = ["training-read", "checkpoint", "shuffle", "throughput"]


def cases(every_pattern, others):
    return [
        (name, client) for client in (every_pattern, *others) for name in (SMALL if client is every_pattern else FOUR)
    ]


@pytest.mark.parametrize(("name", "client"), cases({}, [{"direct": True}, {"client": "aiofiles"}]), ids=str)
def test_patterns_run_on_a_folder_and_leave_it_as_it_was(tmp_path, name, client):
    (tmp_path / "data/iobench-run-mine").mkdir(parents=True)
    (tmp_path / "data/iobench-run-mine/precious").write_text("keep me")
    before = tree(tmp_path / "data")
    result = api.run(small(name, target={"url": str(tmp_path / "data"), **client}), out=tmp_path / "result")
    assert (result.summary["error"], moved(result.metrics)) == (None, SMALL[name][1:])
    assert tree(tmp_path / "data") == before


@pytest.mark.parametrize(("name", "client"), cases("native", ["s3fs"]))
def test_patterns_run_on_minio_and_move_what_the_proxy_counts(tmp_path, bucket, proxy, name, client):
    bucket.put("trial/precious", b"keep me")
    before = bucket.objects()
    result = api.run(small(name, target=bucket.target(proxy.url, client=client, part_size="5MiB")), out=tmp_path / "r")
    assert (result.summary["error"], moved(result.metrics)) == (None, SMALL[name][1:])
    assert result.metrics["read.bytes"] == proxy.bytes_down
    assert result.metrics["read.requests"] == proxy.attempts["GET"]
    assert result.metrics["write.bytes"] + result.metrics.get("dataset.bytes", 0) == proxy.bytes_up
    assert (bucket.objects(), bucket.uploads()) == (before, [])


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
    assert re.match(r"3 GPUs were busy [\d.]+% of the time. Each needed 667 kB/s and got", lines[0])
    assert len(lines) <= 24


def test_a_kept_dataset_is_reused_until_it_is_cleaned(iobench, bucket, proxy):
    pattern = small("training-read", target=bucket.target(proxy.url))
    (kept,) = iobench.run(pattern, "--keep").json["kept"]
    stored = bucket.objects()
    proxy.reset_counts()
    again = iobench.run(pattern, "--gpus", 2).json
    assert (again["reused_dataset"], proxy.bytes_up, bucket.objects()) == (kept, 0, stored)
    assert iobench.run(pattern, "--set", "seed=1").json["reused_dataset"] is None
    target = iobench.write(bucket.target())
    assert f"Would remove: {kept} (6 objects)" in iobench("clean", target, "--dry-run").out
    assert bucket.objects() == stored
    iobench("clean", target)
    assert bucket.objects() == {}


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


@pytest.mark.parametrize("name", ["training-read", "checkpoint"])
@pytest.mark.parametrize(("policy", "share"), [("evict", 0), ("keep", 1)])
def test_the_page_cache_is_emptied_and_what_stayed_is_measured(iobench, tmp_path, name, policy, share):
    need_privilege(iobench("check", ".", "--json").json["kind"] != "RAM", "a temporary folder on a disk")
    outcome = iobench.run(small(name, page_cache=policy, require={"read.throughput": ">= 1 kB/s"}), expect=share)
    assert outcome.metrics["page_cache.resident_share"] == approx(share, abs=0.01)
    assert ("page-cache" in [finding["id"] for finding in outcome.json["findings"]]) == bool(share)
    assert outcome.json["checks"][0]["verdict"] == ("inconclusive" if share else "pass")


def test_replicas_that_share_the_page_cache_prove_no_read_rate(tmp_path):
    clauses = {"read.throughput": ">= 1 kB/s", "model_load.time": "<= 1h"}
    pattern = {"pattern": "model-load", "gpus": 16, "size": "8MiB", "request_size": "1MiB", "require": clauses}
    summary = api.run(pattern | {"target": str(tmp_path / "data")}, out=tmp_path / "result").summary
    need_privilege(summary["targets"][0]["kind"] != "RAM", "a temporary folder on a disk")
    assert [check["verdict"] for check in summary["checks"]] == ["inconclusive", "pass"]
    evidence = {finding["id"]: finding["evidence"] for finding in summary["findings"]}
    assert "94% of all bytes" in evidence["page-cache"] and "straggler" not in evidence


def test_every_lap_of_a_flat_out_read_comes_from_the_disk(tmp_path):
    def disk_bytes():
        return int(re.search(r"^read_bytes: (\d+)", Path("/proc/self/io").read_text(), re.MULTILINE)[1])

    before = disk_bytes()
    pattern = {"pattern": "throughput", "object_size": "2MiB", "request_size": "1MiB", "duration": 0.5}
    result = api.run(pattern | {"target": str(tmp_path / "data")}, out=tmp_path / "result")
    need_privilege(result.summary["targets"][0]["file_system"] in ("ext4", "xfs"), "a temporary folder on ext4 or XFS")
    assert result.metrics["read.bytes"] > 2 * result.metrics["dataset.bytes"]
    # The kernel adds the counts of children that have ended to their parent's.
    assert disk_bytes() - before >= result.metrics["read.bytes"]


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


@pytest.mark.parametrize("client", ["native", "s3fs"])
def test_a_wrong_bucket_login_or_endpoint_gets_one_line(bucket, client, monkeypatch, capsys):
    def complaint(url, endpoint):
        assert invoke(["check", url, "--set", f"endpoint={endpoint}", "--set", f"client={client}"]) == 3
        (line,) = capsys.readouterr().err.splitlines()
        return line

    assert "the bucket does not exist" in complaint("s3://no-such-bucket", bucket.server.url)
    assert "no-such-bucket" not in str(bucket.server.client.list_buckets())
    # A store that has never answered is not waited for as one in an outage is.
    unreachable = complaint(f"s3://{bucket.name}", "http://127.0.0.1:9")
    assert "cannot reach http://127.0.0.1:9" in unreachable and "gave up after 6 attempts" in unreachable
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "a-wrong-secret-key")
    assert "the login was refused" in complaint(f"s3://{bucket.name}", bucket.server.url)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert "no S3 credentials" in complaint(f"s3://{bucket.name}", bucket.server.url)


def test_check_says_what_a_target_is(iobench, ram):
    facts = iobench("check", ram, "--json").json
    assert (facts["kind"], facts["free_bytes"]) == ("RAM", approx(shutil.disk_usage(ram).free, rel=0.5))
    assert list(ram.iterdir()) == []


def test_every_shipped_file_is_listed_and_plans(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IOBENCH_BUCKET", "bucket")
    monkeypatch.setenv("IOBENCH_FOLDER", "folder")
    commands = {
        "pattern": ["plan"],
        "target": ["plan", "quickstart", "--target"],
        "contract": ["validate", "--dry-run"],
    }
    invoke(["list"])
    listing = capsys.readouterr().out
    for kind, command in commands.items():
        for name in shipped(kind):
            assert f"  {name} " in listing and invoke([*command, name]) == 0, capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_import_torch_has_its_look_ups():
    metrics = api.plan("import-torch", {"gpus": 1})
    assert (metrics["stat.requests"] + metrics["miss.requests"], metrics["miss.requests"]) == (2339, 922)
