"""The Python API gives what the command line prints."""

import html

import pytest

import iobench as api
from tests.support.files import call, in_empty_folder  # noqa: F401
from tests.support.paths import FIXTURES
from tests.support.workloads import paced

JOB = paced("./data", job={"gpus": 100})


def test_needs_are_the_commands_and_can_become_a_contract():
    assert api.needs(JOB, utilization="50%")["need.read_throughput"] == pytest.approx(100 * 4e6 / 2)
    found = api.needs(["unet3d-h100"], {"job.gpus": 64}, gpus=2, out="contract.yaml")
    assert found == call("needs", "unet3d-h100", "--set", "job.gpus=64", "--json").metrics
    assert call("validate", "contract.yaml", "--dry-run").code == 0


def test_rank_takes_results_and_folders():
    folders = [FIXTURES / "contract-1", FIXTURES / "history-1/baseline"]
    assert api.rank([api.load_result(folders[0]), folders[1]]) == call("rank", *folders, "--json").json


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (
            lambda: api.load_result(FIXTURES / "result-1").table("timelines"),
            "Choose from timeline, histograms, requests",
        ),
        (lambda: api.rank("north"), "two or more"),
        (lambda: api.needs([]), "one or more"),
        (lambda: api.needs(JOB, goodput="much"), "goodput: "),
        (lambda: api.nightly(keep_nights=0), "keep_nights: "),
        (lambda: api.explain("quickstart", "quickstart"), "no recipe that moves bytes"),
    ],
)
def test_bad_input_names_its_cause(ask, cause):
    with pytest.raises(api.InputError, match=cause):
        ask()


def test_a_result_shows_its_report_in_a_notebook_and_one_line_elsewhere():
    result = api.load_result(FIXTURES / "contract-1")
    assert html.escape(call("report", result.folder, "--format", "html").out) in result._repr_html_()
    assert repr(result) == f"<iobench.Result: the contract 'stored', complete, in {result.folder}>"
