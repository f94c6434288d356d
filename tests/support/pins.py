"""Figures that must not change by accident. After a change on purpose, run `python -m tests.support.pins`."""

import gzip
import json
import os
import shutil
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

from numpy.random import default_rng as _new_generator

from iobench.config.shipped import shipped
from tests.support import scenarios
from tests.support.files import call, planned
from tests.support.paths import FIXTURES, ROOT

FILE = ROOT / "tests" / "pins.json.gz"
# The rest is the pattern's own keys, or was stored with the measurement.
_OF_THE_ANALYSIS = (
    "headline",
    "metrics",
    "per_gpu",
    "epochs",
    "findings",
    "checks",
    "costs",
    "goodput",
    "assumptions",
    "own_sections",
    "problems",
)


def _plan(name):
    # Planned memory goes by the workers, which would otherwise follow the machine's cores.
    plan = planned(name, "--set", "processes=2")
    return {key: plan[key] for key in ("metrics", "assumptions")}


def _analysis(measurement):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(measurement, f"{scratch}/result"))
        assert call("report", folder).code == 0
        summary = json.loads((folder / "summary.json").read_text())
    return {key: summary.get(key) for key in _OF_THE_ANALYSIS}


def _scenario(pattern, storage):
    # Of over 2,000 requests, the rules see a random sample.
    with mock.patch("numpy.random.default_rng", lambda seed=0: _new_generator(seed)):
        summary = scenarios.summary_of(pattern, storage)
    findings = [[finding[key] for key in ("id", "severity", "gpu_time_lost")] for finding in summary["findings"]]
    return {key: summary[key] for key in ("metrics", "per_gpu", "epochs")} | {"findings": findings}


_MEASUREMENTS = [FIXTURES / "measurement-1", *sorted((FIXTURES / "measurements-1").iterdir())]
PINNED = {f"plan of {name}": partial(_plan, name) for name in shipped("pattern")}
PINNED |= {f"analysis of {folder.name}": partial(_analysis, folder) for folder in _MEASUREMENTS}
PINNED |= {
    f"{pattern} on {storage}": partial(_scenario, pattern, storage)
    for pattern in scenarios.PATTERNS
    for storage in scenarios.STORAGE
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as state:
        # A plan would otherwise quote this machine's own checks.
        os.environ["XDG_STATE_HOME"] = state
        FILE.write_bytes(gzip.compress(json.dumps({name: work() for name, work in PINNED.items()}).encode(), mtime=0))
