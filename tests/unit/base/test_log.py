"""The log, and whose fault an exception is said to be."""

import pytest

from iobench.base.log import log, logging_to_folder
from tests.support.files import call, in_empty_folder  # noqa: F401
from tests.support.paths import FIXTURES

RESULT = FIXTURES / "result-1"


def test_a_line_has_no_secret_and_cannot_pass_for_another(tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "an-unusual-secret-key")
    with logging_to_folder(tmp_path):
        log.info("%s and %s", "an-unusual-secret-key", "ftp://user:password@host/\x1b[31m\nforged \udcff")
    first, second = (tmp_path / "iobench.log").read_text().splitlines()
    assert first.endswith("INFO *** and ftp://***@host/\\x1b[31m") and second == "    forged \\udcff"


@pytest.mark.parametrize("error", [KeyError, TypeError, ValueError, AttributeError, AssertionError])
@pytest.mark.parametrize(
    ("broken", "words"),
    [
        ("iobench.reports.outline.run.fill", ["report", RESULT]),
        ("iobench.analysis.compare.comparison._changes", ["compare", RESULT, RESULT]),
        ("iobench.analysis.job.figures._of_costs", ["goodput", RESULT]),
        ("iobench.patterns.training_read.pattern.TrainingRead._plan_reads", ["plan", "quickstart"]),
        ("importlib.metadata.EntryPoint.load", ["plan", "quickstart"]),
    ],
)
def test_a_fault_in_iobench_is_never_called_bad_input(monkeypatch, broken, words, error):
    def crash(*_):
        raise error("planted")

    monkeypatch.setattr(broken, crash)
    outcome = call(*words)
    assert outcome.code == 3 and "a fault in iobench itself, not in your input" in outcome.complaint
    assert "Traceback" not in outcome.err and "Traceback" in call(*words, "--verbose").err
