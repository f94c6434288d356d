"""A night's own MinIO keeps its data in a temporary folder, which a kill leaves behind."""

import os

from tests.support.killing import kill_after
from tests.support.needs import need_programs
from tests.support.workloads import paced


def test_the_next_night_removes_that_folder_and_no_other(iobench, without_html, tmp_path):
    need_programs("minio")
    (scratch := tmp_path / "scratch").mkdir()
    (scratch / "iobench-minio-mine").mkdir()
    environment = os.environ | {"TMPDIR": str(scratch)}
    limits = {"pattern": "limits", "size_per_gpu": "16MiB", "duration": "0.2s"}
    contract = iobench.write({"tests": [{"run": paced("./data", 1), "require": {"steps": ">= 1"}}, {"run": limits}]})
    kill_after(iobench.begin("nightly", contract, "--minio", env=environment), "Measuring")
    assert len(list(scratch.iterdir())) == 2
    iobench("nightly", contract, "--minio", "--set", "tests.0.run.steps=2", env=environment)
    assert [path.name for path in scratch.iterdir()] == ["iobench-minio-mine"]
