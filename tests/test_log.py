"""The log, and whose fault an exception is said to be."""

import logging
from pathlib import Path

import pytest

import iobench as api
from iobench.base.log import log, logging_to_folder
from tests.support.files import call, in_empty_folder, write  # noqa: F401
from tests.support.workloads import small

pytestmark = pytest.mark.usefixtures("without_html")
RESULT = Path(__file__).parent / "fixtures/result-1"
PATTERN = "{pattern: shuffle, size_per_gpu: 1MB, target: data, processes: 1}"


@pytest.mark.parametrize(
    "words", [["run", "job.yaml"], ["run", "job.yaml", "--verbose"], ["-v", "run", "job.yaml", "-v"]]
)
def test_the_log_is_in_the_folder_and_with_verbose_on_standard_error(words):
    write(PATTERN)
    outcome = call(*words, "--json", "--out", "out")
    lines = Path("out/iobench.log").read_text().splitlines()
    for event in ("Made ", "Measuring begins", "Saved the measurement", "Removed ", "ends as complete"):
        assert sum(event in line for line in lines) == 1, event
    assert outcome.err.count("Measuring begins") == (len(words) > 2) and outcome.json["status"] == "complete"


def test_bad_input_that_shows_late_leaves_no_log_behind():
    outcome = call("run", write("{pattern: training-read, dataset: {url: nowhere}}"))
    assert outcome.code == 2 and [path.name for path in Path().iterdir()] == ["job.yaml"]


def test_a_line_has_no_secret_and_cannot_pass_for_another(tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "an-unusual-secret-key")
    with logging_to_folder(tmp_path):
        log.info("%s and %s", "an-unusual-secret-key", "ftp://user:password@host/\x1b[31m\nforged \udcff")
    first, second = (tmp_path / "iobench.log").read_text().splitlines()
    assert first.endswith("INFO *** and ftp://***@host/\\x1b[31m") and second == "    forged \\udcff"


def test_a_scripts_own_logging_is_left_alone(tmp_path):
    records = []
    handler = logging.Handler()
    handler.emit = records.append
    logging.root.addHandler(handler)
    try:
        api.run(small("shuffle", target="null://", processes=1), out=tmp_path / "out")
    finally:
        logging.root.removeHandler(handler)
    assert [record for record in records if record.name == "iobench"] == []
    assert [type(one) for one in log.handlers if "pytest" not in type(one).__module__] == [logging.NullHandler]


@pytest.mark.parametrize("error", [KeyError, TypeError, ValueError, AttributeError, AssertionError])
@pytest.mark.parametrize(
    ("broken", "words"),
    [
        ("iobench.reports.outline.run.fill", ["report", RESULT]),
        ("iobench.analysis.comparison._changes", ["compare", RESULT, RESULT]),
        ("iobench.analysis.job_model._costs", ["goodput", RESULT]),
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
