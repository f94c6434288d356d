"""The general layers name no workload, and never guess one. import-linter holds their imports."""

import re
from pathlib import Path

import pytest

import iobench
from iobench.analysis.metrics.catalogue import GENERAL_METRICS
from iobench.patterns.registry import installed_definitions, pattern_class, pattern_names

GENERAL = ("analysis", "commands", "reports", "runner")
# The names of these patterns are everyday words too, so they count only as strings of their own.
EVERYDAY = {name: rf"""== ["']{name}["']|`{name}`""" for name in ("throughput", "limits", "together")}
# Any workload, and any profile, can stand still for saves. The released names of that stay.
SHARED = re.compile(r"checkpoint[_-]stall")


def marks_of_workloads():
    marks = [EVERYDAY.get(name, name.replace("-", "[-_]")) for name in pattern_names()]
    marks += [rf"(?-i:\b{pattern_class(name)[1].__name__}\()" for name in pattern_names()]
    families = {name.partition(".")[0] for name in installed_definitions()}
    # A pattern may add a member to a general family, and then only that member is its own.
    families -= {name.partition(".")[0] for name in GENERAL_METRICS}
    marks += [re.escape(name) for name in installed_definitions() if name.partition(".")[0] not in families]
    marks += [rf"""["'`]{family}[.-]""" for family in sorted(families)]
    # A pattern's description of itself is only ever copied into the summary.
    marks += [r"\.facts(\[|\.get)", r"\bin [\w.]*\.facts\b(?!\.)"]
    return re.compile("|".join(marks), re.IGNORECASE)


def offences(text):
    return [found[0] for found in marks_of_workloads().finditer(SHARED.sub("", text))]


@pytest.mark.parametrize("layer", GENERAL)
def test_a_general_layer_names_no_workload(layer):
    files = [path for path in (Path(iobench.__file__).parent / layer).rglob("*.*") if path.suffix != ".pyc"]
    assert len(files) > 10
    assert {path.name: found for path in files if (found := offences(path.read_text()))} == {}


@pytest.mark.parametrize(
    "line",
    [
        'if pattern.pattern == "throughput":',
        "# As small-files does.",
        "from iobench.patterns.model_load import weights",
        'metrics["files.load_time"]',
        'metrics["read.amplification"]',
        'f"tier.{name}.write_time"',
        'name.startswith("shuffle-")',
        'if "step_time" in run.facts:',
        'summary.facts.get("tiers")',
    ],
)
def test_naming_one_is_noticed(line):
    assert offences(line)
