"""Live and final figures, as a real Prometheus takes them."""

import contextlib
import json
import subprocess
import time
import urllib.request
from urllib.parse import quote

import psutil
import pytest
from prometheus_client import CollectorRegistry, generate_latest
from pytest import approx

from iobench.reports.live import LiveMetrics
from iobench.results.files.result import Result
from iobench.results.summary import RunSummary
from tests.support.command import finish
from tests.support.needs import need_programs
from tests.support.proxy import Fault
from tests.support.servers import free_port
from tests.support.workloads import paced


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
