"""A planted cause is the top finding, and the only warning. Without one there is no warning."""

import re

import pytest
from pytest import approx

import iobench as api
from tests.support.causes import CAUSES, HEALTHY, Bench

pytestmark = [pytest.mark.paced, pytest.mark.usefixtures("without_html")]


def diagnose(cause, bucket, proxy, folder, **keys):
    summary = api.run(cause(Bench(bucket, proxy, folder, 0.5)) | keys, out=folder / "result").summary
    assert summary["status"] == "complete", summary["error"]
    lost = [finding["gpu_time_lost"] for finding in summary["findings"]]
    assert lost == sorted(lost, reverse=True) and sum(lost) <= 1 - summary["metrics"].get("gpu.utilization", 0) + 1e-9
    return summary


def warnings(summary):
    return [finding["id"] for finding in summary["findings"] if finding["severity"] != "info"]


@pytest.mark.parametrize("name", CAUSES)
def test_a_planted_cause_is_the_top_finding(name, bucket, proxy, tmp_path):
    summary = diagnose(CAUSES[name], bucket, proxy, tmp_path)
    assert warnings(summary)[:1] == [name], summary["findings"]
    assert all(finding["gpu_time_lost"] < 0.15 for finding in summary["findings"][1:])
    assert re.search(r"\d", summary["findings"][0]["evidence"]) and summary["findings"][0]["remedy"]


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_run_has_no_warning_and_needs_no_probe(name, bucket, proxy, tmp_path):
    summary = diagnose(HEALTHY[name], bucket, proxy, tmp_path, probes=True)
    assert (warnings(summary), summary["probes"]) == ([], [])


def test_a_probe_measures_the_remedy_for_slow_requests(bucket, proxy, tmp_path):
    summary = diagnose(CAUSES["latency-bound"], bucket, proxy, tmp_path, probes=True)
    # Two readers at 190 ms a request bring a batch every 95 ms, for a 50 ms step.
    assert summary["metrics"]["gpu.utilization"] == approx(50 / 95, abs=0.03)
    assert warnings(summary) == ["latency-bound"]
    assert re.search(r"`readers: 8` raised utilization from 5\d% to (9\d|100)%", summary["findings"][0]["remedy"])
    assert summary["metrics"]["read.bytes"] == 32_000_000 < proxy.bytes_down


@pytest.mark.parametrize("client", ["native", "s3fs"])
def test_half_the_bandwidth_gives_half_the_utilization_and_probes_show_a_full_link(bucket, proxy, tmp_path, client):
    def half(bench):
        proxy.down.rate = 4e6
        return bench.reading() | {"target": bench.target(client=client)}

    summary = diagnose(half, bucket, proxy, tmp_path, probes=client == "native")
    assert summary["metrics"]["gpu.utilization"] == approx(0.5, abs=0.03)
    assert warnings(summary) == ["bandwidth-limit"]
    if client == "native":
        assert [probe["name"] for probe in summary["probes"]] == ["readers", "null", "gpus"]
    else:
        assert summary["metrics"]["read.bytes"] == proxy.bytes_down


def test_a_ram_tier_hides_the_link_that_a_synchronous_save_waits_for(bucket, proxy, tmp_path, ram):
    proxy.up.rate = 10e6
    pattern = {"pattern": "checkpoint", "gpus": 2, "size_per_gpu": "10MB", "count": 2, "interval": 2.3}
    target = bucket.target(proxy.url, part_size="5MiB")
    direct = api.run(pattern | {"target": target, "interval": 0}, out=tmp_path / "direct").metrics
    assert direct["checkpoint.blocked_time"] == approx(2, rel=0.1)
    tiers = [{"name": "ram", "target": str(ram), "survives_node_loss": False}, {"name": "object", "target": target}]
    tiered = api.run(pattern | {"tiers": tiers}, out=tmp_path / "tiered").metrics
    assert tiered["checkpoint.blocked_time"] < 2 / 8
    assert tiered["tier.object.write_time"] == approx(2, rel=0.1)
