"""The log of a run."""

import logging
from pathlib import Path

import pytest

import iobench as api
from iobench.base.log import log
from tests.support.files import call, in_empty_folder, write  # noqa: F401
from tests.support.workloads import small

pytestmark = pytest.mark.usefixtures("without_html")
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
