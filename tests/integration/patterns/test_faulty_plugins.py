"""What becomes of a run when a plugin's pattern hangs, waits or crashes."""

import pytest
from pytest import approx

from tests.support.command import PROGRAM
from tests.support.plugins import with_pattern

pytestmark = pytest.mark.usefixtures("without_html")


ONE_SIDED = """
from iobench import Pattern

class Custom(Pattern):
    async def run(self, gpu):
        if gpu.rank == 0:
            await gpu.barrier()
"""
PATIENT = """
import asyncio
from iobench import Pattern

class Custom(Pattern):
    async def run(self, gpu):
        await gpu.storage().write(gpu.blob(f"from-{gpu.rank}", 1000))
        await gpu.compute(0.5)
        if gpu.rank == 0:
            await asyncio.sleep(7)
        await gpu.compute(0.5)
"""


def test_a_pattern_whose_gpus_never_meet_is_stopped_and_told_why(iobench, tmp_path):
    environment = with_pattern(tmp_path, "one-sided", ONE_SIDED) | {"IOBENCH_HOST_TIMEOUT": "3s"}
    outcome = iobench.run({"pattern": "one-sided", "gpus": 2, "target": "data"}, env=environment, expect=3)
    assert "Each must call the same barriers" in outcome.complaint
    assert list(tmp_path.glob("data/*")) == []


def test_a_long_wait_outside_the_storage_is_no_deadlock(iobench, tmp_path):
    environment = with_pattern(tmp_path, "patient", PATIENT) | {"IOBENCH_HOST_TIMEOUT": "3s"}
    metrics = iobench.run({"pattern": "patient", "gpus": 2, "target": "null://"}, env=environment).metrics
    assert metrics["gpu.utilization"] == approx(1 / 8, abs=0.02)


CRASHING = """
from iobench import Pattern

class Custom(Pattern):
    async def run(self, gpu):
        await gpu.storage().write(gpu.blob("one", 1000))
        return {}["missing"]
"""


def test_an_exception_in_a_plugin_is_named_as_the_plugins_and_logged(iobench, tmp_path):
    iobench.program = PROGRAM
    environment = with_pattern(tmp_path, "crashing", CRASHING)
    outcome = iobench.run({"pattern": "crashing", "target": "null://"}, "--out", "out", env=environment, expect=3)
    assert (
        "a fault in the plugin custom, not in your input. It raised KeyError: 'missing' (custom, line 7)"
        in outcome.complaint
    )
    assert 'return {}["missing"]' in (tmp_path / "out/iobench.log").read_text()
    assert outcome.metrics["write.bytes"] == 1000
