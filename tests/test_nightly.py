"""The nightly script, on a MinIO behind a link that can be halved."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.workloads import paced

SCRIPT = Path(__file__).parent.parent / "scripts/nightly.py"


@pytest.mark.paced
def test_two_nights_alike_pass_and_a_halved_link_fails(iobench, tmp_path, bucket, proxy):
    # The clause holds at half the link too, so that only the comparison can fail the third night.
    contract = iobench.write({"tests": [{"run": paced("unused", steps=40), "require": {"gpu.utilization": ">= 10%"}}]})
    command = [sys.executable, SCRIPT, "--endpoint", proxy.url, "--bucket", bucket.name, "--contract", contract]
    codes = []
    for rate in (10e6, 10e6, 5e6):
        proxy.down.rate = rate
        codes.append(subprocess.run(command, cwd=tmp_path, capture_output=True, check=False).returncode)
    assert codes == [0, 0, 1]
    *_, last, baseline = sorted(tmp_path.glob("iobench-results/nightly/*"))
    assert baseline.name == "baseline" and "gpu.utilization" in (last / "comparison.md").read_text()
    assert {"report.html", "report.md", "junit.xml", "metrics.csv", "metrics.prom"} < {
        path.name for path in last.iterdir()
    }
