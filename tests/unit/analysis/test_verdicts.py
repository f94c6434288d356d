"""When a requirement passes, fails or stays open."""

import pytest

from iobench.analysis.checks import judge, judge_repeats, parse_requirement
from iobench.analysis.metrics.catalogue import Catalogue
from iobench.patterns.registry import installed_definitions
from iobench.results.summary import RunSummary
from tests.support.summaries import finding

CLIENT_BOUND = finding("client-bound", doubts=["gpu.", "read."])
FROM_RAM = finding("page-cache", doubts=["gpu.", "read."])
CATALOGUE = Catalogue(installed_definitions())


def result(value, name="gpu.utilization", findings=(), status="complete", requests=5000):
    metrics = {name: value, "read.requests": requests, "cache.miss_requests": 8}
    return RunSummary(name="", status=status, metrics=metrics, findings=list(findings))


@pytest.mark.parametrize(
    ("name", "text", "summary", "verdict"),
    [
        ("gpu.utilization", ">= 90%", result(0.9), "pass"),
        ("gpu.utilization", "> 0.9", result(0.9), "fail"),
        ("gpu.utilization", ">= 90%", result(0.5, findings=[CLIENT_BOUND]), "inconclusive"),
        ("gpu.utilization", ">= 90%", result(0.95, findings=[CLIENT_BOUND]), "pass"),
        ("gpu.utilization", ">= 90%", result(0.95, findings=[FROM_RAM]), "inconclusive"),
        ("gpu.utilization", ">= 90%", result(0.5, findings=[FROM_RAM]), "fail"),
        ("gpu.utilization", ">= 90%", result(0.95, status="interrupted"), "inconclusive"),
        ("write.throughput", ">= 8 Gbit/s", result(1e9, "write.throughput", [FROM_RAM]), "pass"),
        ("read.latency_p99", "<= 200ms", result(0.1, "read.latency_p99", requests=100), "pass"),
        ("read.latency_p99", "<= 200ms", result(0.1, "read.latency_p99", requests=99), "inconclusive"),
        ("read.latency_p999", "<= 200ms", result(0.3, "read.latency_p999", requests=999), "inconclusive"),
        ("cache.miss_latency_p99", "<= 1s", result(0.1, "cache.miss_latency_p99"), "inconclusive"),
        ("restore.time", "<= 1 min", result(1), "inconclusive"),
        ("requests.errors", "<= 0", result(1, "requests.errors", status="failed"), "fail"),
        ("requests.errors", "<= 0", result(0, "requests.errors", status="failed"), "inconclusive"),
        ("read.latency_max", "<= 1s", result(3, "read.latency_max", status="interrupted"), "fail"),
        ("gpu.utilization", ">= 90%", result(0.5, status="failed"), "inconclusive"),
    ],
)
def test_a_verdict_is_given_only_where_the_measurement_carries_it(name, text, summary, verdict):
    check = judge(parse_requirement(name, text, CATALOGUE), summary)
    assert (check.verdict, bool(check.reason)) == (verdict, verdict == "inconclusive")


@pytest.mark.parametrize(
    ("values", "verdict"),
    [([0.91, 0.99, 0.95], "pass"), ([0.5, 0.89, 0.6], "fail"), ([0.89, 0.99, 0.95], "inconclusive")],
)
def test_repeats_must_agree(values, verdict):
    requirement = parse_requirement("gpu.utilization", ">= 90%", CATALOGUE)
    check = judge_repeats("gpu.utilization", ">= 90%", [judge(requirement, result(value)) for value in values], 3)
    assert (check.verdict, check.value, check.values) == (verdict, values[2], values)
