"""Runs through the Python API, inside a running event loop too."""

import asyncio
import signal

import pytest

import iobench as api
from tests.support.files import call, in_empty_folder  # noqa: F401
from tests.support.workloads import small

pytestmark = pytest.mark.usefixtures("without_html")
READS = small("throughput", target="./data", processes=1)


def test_a_run_works_under_an_event_loop_and_records_no_command(monkeypatch):
    monkeypatch.setattr("sys.argv", ["train.py", "--token", "not-for-results"])
    handler = signal.getsignal(signal.SIGTERM)

    async def notebook():
        return api.run(READS, out="out")

    result = asyncio.run(notebook())
    assert (result.metrics["read.bytes"], "command" in result.summary) == (5_000_005, False)
    assert "not-for-results" not in (result.folder / "iobench.log").read_text()
    assert "To repeat it" not in call("report", "out").out and signal.getsignal(signal.SIGTERM) == handler


def test_a_night_gives_its_comparison():
    limits = {"pattern": "limits", "size_per_gpu": "16MiB", "duration": "0.2s", "processes": 1}
    contract = {"target": "./data", "tests": [{"run": READS, "require": {"requests.errors": "<= 0"}}, {"run": limits}]}
    first, second = (api.nightly(contract, history="nights") for _ in range(2))
    assert first.summary["comparison"] is None and isinstance(second, api.Result)
    assert second.summary["comparison"]["old"]["folder"] == "nights/baseline"
