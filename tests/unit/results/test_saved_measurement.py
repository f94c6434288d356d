"""A result can be analysed again from what its folder holds."""

from pathlib import Path

import pytest

from iobench.analysis.diagnosis import rules
from iobench.analysis.summary import summarize
from iobench.config.patterns import open_pattern
from iobench.results.files.measurement_file import load_raw, save_raw
from tests.support import scenarios
from tests.support.simulation import raw_run


@pytest.mark.parametrize("name", scenarios.PATTERNS)
def test_a_saved_measurement_gives_the_same_summary(tmp_path, name):
    pattern = open_pattern(scenarios.PATTERNS[name]).build()
    raw = raw_run(pattern, scenarios.stores("slowing down"), processes=2)
    save_raw(tmp_path, raw)
    assert summarize(load_raw(tmp_path), pattern) == summarize(raw, pattern)


def test_each_general_rule_is_found_once():
    found = rules.general_rules()
    assert (
        len({rule.__module__ for rule in found})
        == len(found)
        == len(list(Path(rules.general_findings.__path__[0]).glob("[!_]*.py")))
    )
