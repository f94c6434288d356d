"""Live figures, as a real Prometheus scrapes them, and a result as Weights & Biases stores it."""

import contextlib
import json
import math
import os
import socket
import subprocess
import time
import urllib.request
from urllib.parse import quote

import psutil
import pytest
from prometheus_client import CollectorRegistry, generate_latest
from pytest import approx

from iobench.engine.recorder import Recorder
from iobench.engine.steps import StepLedger
from iobench.reports.live import LiveMetrics
from iobench.results.live import LiveFigures
from iobench.results.measurement import Flow
from iobench.results.result import Result
from iobench.results.summary import RunSummary
from iobench.runner.progress import Progress
from tests.support.command import finish
from tests.support.needs import need_modules, need_programs
from tests.support.proxy import Fault
from tests.support.servers import free_port
from tests.support.workloads import paced, small

OFFLINE = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "WANDB_BASE_URL": "http://127.0.0.1:9"}


@pytest.fixture
def prometheus(iobench, tmp_path):
    """Gives the port that it scrapes, and a function that waits for a query's first answer."""
    need_programs("prometheus")
    scraped, address = free_port(), f"127.0.0.1:{free_port()}"
    job = {"job_name": "iobench", "scrape_interval": "1s", "static_configs": [{"targets": [f"127.0.0.1:{scraped}"]}]}
    config = iobench.write({"scrape_configs": [job]}, "prometheus.yml")
    flags = [f"--config.file={config}", f"--storage.tsdb.path={tmp_path}/tsdb", f"--web.listen-address={address}"]

    def answer(query):
        deadline = time.monotonic() + 90
        while time.monotonic() < deadline:
            with (
                contextlib.suppress(OSError),
                urllib.request.urlopen(f"http://{address}/api/v1/query?query={quote(query)}") as response,
            ):
                if found := json.load(response)["data"]["result"]:
                    return found[0]["metric"], float(found[0]["value"][1])
            time.sleep(0.2)
        raise AssertionError(f"no answer to {query}")

    with subprocess.Popen(["prometheus", *flags], stderr=subprocess.DEVNULL) as server:
        try:
            yield scraped, answer
        finally:
            server.kill()


def test_prometheus_scrapes_a_run_under_way(iobench, without_html, prometheus, bucket, proxy):
    """The store refuses all after 40 reads of 200 kB, until Prometheus has seen those."""
    port, answer = prometheus
    proxy.rule = lambda request: (
        Fault(status=503) if request.is_data and request.method == "GET" and request.number > 40 else None
    )
    process = iobench.start(paced(bucket.target(proxy.url), name='a "job"', processes=2), "--metrics-port", port)
    try:
        labels, _ = answer("iobench_live_read_requests_total == 40")
        assert (labels["name"], labels["target"], labels["endpoint"]) == (
            'a "job"',
            f"s3://{bucket.name}/trial",
            proxy.url,
        )
        assert answer("iobench_live_read_bytes_total")[1] == proxy.bytes_down == 8_000_000
        steps = answer("iobench_live_steps_total and iobench_live_retries_total > 8")[1]
        assert 1 <= steps <= 20 and answer("iobench_live_compute_seconds_total")[1] == approx(0.05 * steps)
        assert answer("iobench_live_measuring")[1] == 1 and 0 < answer("iobench_live_gpu_utilization_ratio")[1] <= 1
        sockets = psutil.Process(process.pid).net_connections()
        assert [tuple(one.laddr) for one in sockets if one.status == "LISTEN"] == [("127.0.0.1", port)]
    finally:
        proxy.rule = lambda request: None
        outcome = finish(process)
    assert (outcome.code, outcome.metrics["read.requests"]) == (0, 160)


def samples(metrics):
    return {one.name: one.value for family in metrics.collect() for one in family.samples}


def test_counters_go_on_over_repeats_and_utilization_begins_anew():
    metrics = LiveMetrics()
    for waited in (3.0, 1.0):
        metrics.begin("test", [])
        metrics.update(LiveFigures(read_bytes=100, compute_time=1.0, data_wait_time=waited))
    assert [samples(metrics)[f"iobench_live_{name}"] for name in ("read_bytes_total", "gpu_utilization_ratio")] == [
        200,
        0.5,
    ]
    metrics.end()
    assert samples(metrics)["iobench_live_measuring"] == 0 and "iobench_live_gpu_utilization_ratio" not in samples(
        metrics
    )


def test_a_watcher_that_fails_is_dropped():
    progress = Progress()
    progress.watcher = LiveMetrics()
    progress.tell(lambda watcher: watcher.conclude(None))
    assert progress.watcher is None


def test_a_port_that_is_taken_and_a_broken_wandb_harm_nothing(iobench, without_html, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/wandb.py").write_text("import os; print('noise'); os.abort()")
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    with socket.create_server(("127.0.0.1", 0)) as taken:
        outcome = iobench.run(small("throughput"), "--metrics-port", taken.getsockname()[1], "--wandb", env=environment)
    assert outcome.json["status"] == "complete"
    assert "Going on without live figures" in outcome.err and "could not be logged to W&B" in outcome.err


def history_of(folder):
    """From the run's own file, with W&B's own protocol."""
    from wandb.proto.wandb_internal_pb2 import Record

    (file,) = folder.glob("wandb/offline-run-*/*.wandb")
    data, at, piece, rows = file.read_bytes(), 7, b"", []
    # LevelDB's log: blocks of 32 KiB, and pieces that have a checksum, a length and a kind.
    while at + 7 <= len(data):
        if (room := -at % 32768) and room < 7:
            at += room
            continue
        length, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
        piece, at = piece + data[at + 7 : at + 7 + length], at + 7 + length
        if kind in (1, 4):
            items, piece = Record.FromString(piece).history.item, b""
            rows.append({item.key or "/".join(item.nested_key): json.loads(item.value_json) for item in items})
    return rows


def test_an_offline_wandb_run_holds_the_metrics_the_timeline_and_the_findings(iobench, without_html, tmp_path):
    need_modules("wandb")
    folders = {f"WANDB_{name}_DIR": str(tmp_path / name) for name in ("CACHE", "CONFIG", "DATA")}
    pattern = small("training-read", require={"read.bytes": "<= 1"}, target="/dev/shm/" + tmp_path.name)
    outcome = iobench.run(pattern, "--wandb", expect=1, env=os.environ | OFFLINE | folders)
    rows = history_of(tmp_path)
    logged = next(row for row in rows if "read.bytes" in row)
    assert {name: logged[name] for name in outcome.metrics} == approx(outcome.metrics)
    timeline = [row for row in rows if "timeline/seconds" in row]
    width = timeline[1]["timeline/seconds"]
    assert sum(row["timeline/read/load/target"] for row in timeline) * width == approx(2_400_000)
    findings, checks = (
        json.loads(next(tmp_path.glob(f"wandb/offline-run-*/files/**/{name}_*")).read_text())
        for name in ("findings", "checks")
    )
    assert [row[1] for row in findings["data"]] == [finding["id"] for finding in outcome.json["findings"]] != []
    assert checks["data"] == [["", "read.bytes", "<= 1", 2_400_000, "fail", None]]


def test_the_final_figures_of_finished_tests_are_served_in_a_form_that_prometheus_accepts(tmp_path):
    need_programs("promtool")
    metrics, registry = LiveMetrics(), CollectorRegistry()
    registry.register(metrics)
    for name, busy in (("first", 0.5), ("second", 0.25), ("first", 0.75)):
        metrics.begin(name, [])
        metrics.conclude(
            Result.of(tmp_path, RunSummary(name=name, status="complete", metrics={"gpu.utilization": busy}))
        )
    served = [
        registry.get_sample_value("iobench_gpu_utilization_ratio", {"name": name}) for name in ("first", "second")
    ]
    assert served == [0.75, 0.25]
    subprocess.run(["promtool", "check", "metrics"], input=generate_latest(registry), check=True)


def test_the_live_figures_of_writes_and_waits_by_hand():
    recorder = Recorder(range(1), 0.0)
    flow = Flow("write", "save", "target")
    recorder.rows[flow].extend((0, 0, 0.0, math.nan, 1.0, size, "key", 0) for size in (100, 250))
    recorder.error(flow, 0, "key", 0.0, 1.0, "refused")
    ledger = StepLedger(recorder, True, True)
    # The second batch is 2 s late, and a save then takes 4 s.
    for arrival in (0.0, 3.0):
        ledger.book_step(0, arrival, 1.0, 0.0)
    ledger.book_block(1, 8.0)
    recorder.flush()
    metrics = LiveMetrics()
    metrics.begin("run", [])
    metrics.update(recorder.live_figures(with_steps=True).plus(Recorder(range(1, 2), 0.0).live_figures(False)))
    names = (
        "write_bytes",
        "write_requests",
        "errors",
        "steps",
        "compute_seconds",
        "data_wait_seconds",
        "save_wait_seconds",
    )
    assert [samples(metrics)[f"iobench_live_{name}_total"] for name in names] == [350, 2, 1, 2, 2, 2, 4]
    assert samples(metrics)["iobench_live_gpu_utilization_ratio"] == 0.25
