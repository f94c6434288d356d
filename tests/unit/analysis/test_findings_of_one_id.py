"""A finding never hides another that has the same id."""

import pytest

import iobench as api
from iobench.reports import render
from iobench.results.files.result import Result
from iobench.results.summary import RunSummary
from tests.support.simulation import Store, at_rate, simulate
from tests.support.workloads import paced


class Twice(api.Pattern):
    async def run(self, gpu):
        async with gpu.phase():
            for step in range(3):
                await gpu.storage().write(gpu.blob(f"{step}", 1000))
                await gpu.compute(1.0)

    def own_rules(self):
        def rule(title, share):
            return lambda case: api.Finding("too-short", title, "", "", share)

        return [rule("First", 0.01), rule("Second", 0.02)]


@pytest.fixture(scope="module")
def summary():
    return simulate(Twice(pattern="twice"), Store(lambda *_: 0.1))


def test_a_plugins_findings_hide_neither_each_other_nor_a_general_one(summary):
    titles = [one["title"] for one in summary["findings"] if one["id"] == "too-short"]
    assert titles == ["Second", "First", "The run is too short to trust"]


def test_their_prometheus_series_has_their_sum(summary, tmp_path):
    text = render(Result.of(tmp_path, RunSummary.model_validate(summary)), "prometheus")
    (line,) = (line for line in text.splitlines() if 'finding="too-short"' in line and 'severity="info"' in line)
    assert float(line.split()[-1]) == pytest.approx(0.03)


def test_a_run_that_never_reached_a_save_is_told_so_beside_its_few_steps():
    pattern = paced("null://", 1, 40, duration="0.32s", checkpoint={"size_per_gpu": "1MB", "every": 7}, prefetch=0)
    found = simulate(pattern, Store(at_rate(1e6)))["findings"]
    evidence = " ".join(one["evidence"] for one in found if one["id"] == "too-short")
    assert "before any save" in evidence and "batches" in evidence


def test_few_steps_are_said_once():
    found = simulate(paced("null://", 1, 8), Store(at_rate(1e9)))["findings"]
    assert [one["id"] for one in found] == ["too-short"]
