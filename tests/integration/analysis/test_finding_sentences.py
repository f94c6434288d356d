"""Over many seeded runs, no finding contradicts the run's figures or advises what is in force or cannot be set."""

import random
import re

import pytest
import yaml
from pytest import approx

from iobench.base.units import parse_rate, parse_time
from iobench.config.overrides import Setting
from iobench.config.patterns import open_pattern
from tests.support.planted import CAUSES, PAIRS, planted

# Figures are shown with three digits.
ROUNDED = 0.011
PLANTED = [(), *((cause,) for cause in CAUSES), *PAIRS]
SETTINGS = [
    {},
    {},
    {"prefetch": 0},
    {"order": "random-samples"},
    {"readers": 16},
    {"request_size": "32MB"},
    {"checkpoint": {"size_per_gpu": "2MB", "every": 50, "mode": "async"}},
    {"require": {"gpu.utilization": ">= 97%"}},
]
RATE, TIME = r"([\d.,]+ [kMG]?B/s)", r"([\d.,]+ (?:µs|ms|s|min))"


def in_force(pattern, key):
    for part in key.split("."):
        pattern = (pattern or {}).get(part)
    return pattern


def with_settings(pattern, settings):
    """Raises if one cannot be set."""
    given = (Setting(key, value, "--set") for key, value in settings.items())
    return open_pattern(pattern).with_settings(*given).build().model_dump(mode="json")


def check_advice(finding, summary, given):
    for key, value in re.findall(r"`([\w.]+): ([^`]+)`", finding["remedy"]):
        if not key.startswith("target.cache"):
            changed = with_settings(given, {key: yaml.safe_load(value)})
            assert in_force(changed, key) != in_force(summary["pattern"], key)
    if change := finding.get("change"):
        with_settings(given, change["set"])
        assert all(value > summary["pattern"][key] for key, value in change["set"].items())
        assert summary["metrics"]["gpu.utilization"] < change["utilization"] <= 1
        assert not change["measured"] or "remedy" in [probe["name"] for probe in summary["probes"]]


def check_figures(finding, job, metrics):
    text = f"{finding['evidence']} {finding['remedy']}"
    assert not re.search(r"\b(nan|inf|None)\b|(?<![\w`])-\d", text)
    for need in re.findall(f"The GPUs need {RATE}", text):
        assert parse_rate(need) == approx(job.demand, rel=ROUNDED)
    # What a limit allows lies below the need, and not far below what the run got in spite of it.
    for limit in re.findall(f"(?:at most|that is|in flight get) {RATE}", text):
        assert 0.85 * metrics["read.throughput"] <= parse_rate(limit) < job.demand * (1 + ROUNDED)
    for factor in re.findall(r"\(([\d.]+) × as much\)", text):
        assert float(factor) >= 1
    for slow, usual in re.findall(f"took {TIME} at the median, against {TIME}", text):
        assert parse_time(usual) < parse_time(slow) <= metrics["read.latency_max"] * (1 + ROUNDED)
    for mean, most, usual in re.findall(f"{TIME} on average and up to {TIME}, against a median of {TIME}", text):
        assert parse_time(usual) < parse_time(mean) <= parse_time(most) <= metrics["read.latency_max"] * (1 + ROUNDED)
    for most, queue in re.findall(f"took .* and up to {TIME}, .* The queue covers {TIME}", text):
        assert parse_time(most) >= parse_time(queue)
    for slower, queue in re.findall(f"slower ones took {TIME}, and the queue lasts for {TIME}", text):
        assert parse_time(slower) >= parse_time(queue)


@pytest.mark.parametrize("seed", range(64))
def test_findings_agree_with_the_figures_and_the_settings(seed):
    draw = random.Random(seed)
    keys, probes = draw.choice(SETTINGS), draw.random() < 0.7
    job, summary = planted(PLANTED[seed % len(PLANTED)], seed, probes=probes, **keys)
    metrics, findings = summary["metrics"], summary["findings"]
    for finding in findings:
        check_advice(finding, summary, job.pattern(**keys))
        check_figures(finding, job, metrics)
    lost, claimed = 1 - metrics["gpu.utilization"], [finding["gpu_time_lost"] for finding in findings]
    assert claimed == sorted(claimed, reverse=True) and lost - 0.05 <= sum(claimed) <= lost + 1e-9
    if any(check["verdict"] == "fail" for check in summary["checks"]):
        assert any(finding["gpu_time_lost"] or finding["severity"] != "info" for finding in findings)
