"""`sweep.yaml` gives the very points that the command line gave, from anywhere and without secrets."""

import shutil
from pathlib import Path

import pytest

from iobench.base.errors import InputError
from iobench.commands.sweep.points import Sweep
from iobench.config.overrides import Setting
from iobench.config.patterns import open_pattern
from iobench.config.writing import to_yaml
from tests.support.files import in_empty_folder, refused  # noqa: F401
from tests.support.paths import FIXTURES
from tests.support.workloads import small

TEAMS = {"pattern": "throughput", "gpus": 2, "sharing": "own", "object_size": "1MB", "teams": [{"durable": False}, {}]}


def saved(sweep, folder):
    (file := folder / "sweep.yaml").write_text(to_yaml(sweep.written_out({}), ""))
    return file


@pytest.mark.parametrize(
    ("source", "vary"),
    [
        ("quickstart", {"readers": ["1", "2"], "step_time": ["10ms", "1s"]}),
        ("shared-storage", {"gpus": ["8", "13"]}),
        (str(FIXTURES / "dlio/transformer.yaml"), {"gpus": ["2", "4"]}),
        (TEAMS, {"concurrency": ["1", "8"]}),
    ],
    ids=["grid", "together", "dlio", "teams"],
)
def test_the_points_read_back_alike(source, vary, tmp_path, monkeypatch):
    first = Sweep.of(open_pattern(source), vary)
    file = saved(first, tmp_path)
    monkeypatch.chdir("/")
    before, after = (
        [(point.settings, point.run.pattern.model_dump(), point.run.notes) for point in sweep.points]
        for sweep in (first, Sweep.load(file))
    )
    assert after == before and before[0] != before[1]


def test_a_varied_secret_is_not_written(tmp_path):
    pattern = small("throughput", target="s3://bucket")
    file = saved(Sweep.of(open_pattern(pattern), {"target.headers.X-Api-Key": ["first-key", "second-key"]}), tmp_path)
    assert "-key" not in file.read_text()
    with pytest.raises(InputError, match="IOBENCH_TARGET_HEADERS_X_API_KEY is not set"):
        Sweep.load(file)


def test_a_search_whose_keys_follow_its_gpus_is_not_resumed_with_other_ones(tmp_path):
    workload = open_pattern(str(FIXTURES / "dlio/tokens.yaml"))
    sweep = Sweep.of(workload.with_settings(Setting("gpus", 8, ""), Setting("require.steps", ">= 1", "")), {})
    with pytest.raises(InputError, match="other keys of its pattern change with the number of GPUs"):
        Sweep.load(saved(sweep, tmp_path))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text.replace("format: 1", "format: 2"), "newer than this iobench"),
        (lambda text: text[:60], "not as iobench writes it"),
        (lambda text: text + "\0{", "not as iobench writes it"),
        (lambda text: text.replace("size: 1MB", "size: 2MB"), "has another `size` for point 1"),
    ],
    ids=["newer", "cut", "damaged", "edited"],
)
def test_a_file_that_was_changed_is_refused(change, cause):
    file = shutil.copytree(FIXTURES / "half-sweep-1", Path("out")) / "sweep.yaml"
    file.write_text(change(file.read_text()))
    assert cause in refused("sweep", "--resume", "out")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "give a pattern, or --resume"),
        (["--resume", FIXTURES / "sweep-1"], "has no sweep.yaml"),
        (["--resume", FIXTURES / "half-contract-1"], "holds a contract"),
        (["--resume", "x", "--vary", "gpus=1,2"], "takes all from its folder"),
    ],
)
def test_what_cannot_be_resumed_is_refused(arguments, cause):
    assert cause in refused("sweep", *arguments)
