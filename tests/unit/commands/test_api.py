"""The Python API gives what the commands give."""

import pytest
from pytest import approx

import iobench as api
from tests.support.files import call
from tests.support.paths import FIXTURES

RESULT = FIXTURES / "result-1"


def test_every_exported_name_is_there():
    assert all(callable(getattr(api, name)) for name in api.__all__)


def test_compare_and_goodput_give_the_commands_json():
    assert (
        api.compare(RESULT, api.load_result(RESULT), "5%")
        == call("compare", RESULT, RESULT, "--tolerance", "5%", "--json").json
    )
    assert (
        api.goodput(RESULT, {"job.gpus": 64}, mttf="2h")
        == call("goodput", RESULT, "--gpus", 64, "--mttf", "2h", "--json").json
    )
    assert api.goodput(save=17, mttf="7.9h", restart=300)["goodput"] == approx(0.9557, abs=0.00005)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: api.validate("quickstart"), "nor a shipped contract"),
        (lambda: api.validate({"tests": [{"run": "quickstart"}]}), "nothing to judge"),
        (lambda: api.sweep("quickstart"), "either vary"),
        (lambda: api.sweep("quickstart", {"gpus": "1,2"}), "a list of values"),
        (lambda: api.sweep("quickstart", {"gpus": 2}), "a list of values"),
        (lambda: api.sweep("quickstart", {"reeders": [1]}), "Did you mean 'readers'"),
        (lambda: api.compare(RESULT, RESULT, 10), "tolerance: '10' is more than 100%"),
        (lambda: api.compare(RESULT, "nowhere"), "no result folder"),
        (lambda: api.goodput(save="1GB", mttf="1h"), "save: '1GB' is a size"),
        (lambda: api.goodput(save=17), "mean time to failure"),
    ],
)
def test_bad_input_raises_input_error(mistake, cause):
    with pytest.raises(api.InputError, match=cause):
        mistake()
