"""Figures that must not change by accident. After a change on purpose, run `python -m tests.support.pins`."""

import gzip
import json
import shutil
import tempfile
from functools import partial
from pathlib import Path

from iobench.config.shipped import shipped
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


_MEASUREMENTS = [FIXTURES / "measurement-1", *sorted((FIXTURES / "measurements-1").iterdir())]
PINNED = {f"plan of {name}": partial(_plan, name) for name in shipped("pattern")}
PINNED |= {f"analysis of {folder.name}": partial(_analysis, folder) for folder in _MEASUREMENTS}

if __name__ == "__main__":
    FILE.write_bytes(gzip.compress(json.dumps({name: work() for name, work in PINNED.items()}).encode(), mtime=0))
