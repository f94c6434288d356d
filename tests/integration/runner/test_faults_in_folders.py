"""Signals, deaths and failing calls on a folder. Each ends in a clear error, and leaves nothing."""

import errno
import os

import pytest

import iobench as api
from iobench.cli.main import invoke
from tests.support.command import PROGRAM, finish, tree
from tests.support.faults import (
    KILLS,
    check_ending,
    every_phase,
    is_gone,
    strike,
    workers_of,
)
from tests.support.namespaces import wait_until
from tests.support.workloads import small

pytestmark = pytest.mark.usefixtures("without_html")


@pytest.mark.parametrize("kill", KILLS)
def test_a_signal_or_a_death_leaves_nothing_in_a_folder(iobench, tmp_path, kill):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/precious").write_text("keep me")
    pattern = every_phase("data") | {"duration": 100}
    iobench.program = PROGRAM
    process = iobench.start(pattern, "--out", "result")
    wait_until(lambda: list(tmp_path.glob("data/*/checkpoint-000002.committed")), "the second save")
    assert "In use" in iobench("clean", "data").out
    check_ending(iobench, tmp_path, process, kill, strike(process, kill), {"url": str(tmp_path / "data")}, True)
    assert tree(tmp_path / "data") == {"precious": b"keep me"}


def test_a_worker_that_hangs_is_named_and_ended(iobench, tmp_path):
    process = iobench.start(every_phase("data") | {"duration": 100}, env=os.environ | {"IOBENCH_HOST_TIMEOUT": "3s"})
    wait_until(lambda: list(tmp_path.glob("data/*/*.committed")), "the first save")
    (worker,) = workers_of(process)
    worker.suspend()
    outcome = finish(process)
    assert outcome.code == 3 and f"(pid {worker.pid}) hung" in outcome.complaint
    assert is_gone(worker) and not (tmp_path / "data").exists()


def test_a_file_that_cannot_be_deleted_is_named(tmp_path, monkeypatch):
    unlink = os.unlink

    def refuse(path, **options):
        if str(path).endswith("3.bin"):
            raise PermissionError(errno.EPERM, "planted")
        unlink(path, **options)

    monkeypatch.setattr(os, "unlink", refuse)
    (left,) = api.run(small("training-read", target=str(tmp_path / "data")), out=tmp_path / "result").summary[
        "left_behind"
    ]
    assert "with 1 object and its marker" in left and "shard-000000003.bin: not permitted" in left


def test_a_folder_that_stops_answering_ends_the_run(iobench, tmp_path):
    pattern = small("training-read", target={"url": "data", "timeout": 1}, gpus=1, processes=1)
    # A busy disk may take longer than that to store the dataset.
    iobench.run(pattern | {"target": "data"}, "--keep")
    # Opening a pipe that no one writes blocks, as a dead mount does.
    process = iobench.start(pattern | {"epochs": 1000})
    wait_until(lambda: list(tmp_path.glob("data/iobench-run-*/.iobench-marker.json")), "the run to begin")
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "pipe").replace(next(tmp_path.glob("data/*/shard-*2.bin")))
    outcome = finish(process)
    assert outcome.code == 3 and "did not answer" in outcome.complaint


def test_a_failed_fsync_is_never_taken_for_a_durable_write(tmp_path, monkeypatch, capsys):
    failures = iter([OSError(errno.ESTALE, "planted")])

    def fsync(descriptor):
        if "preflight" in os.readlink(f"/proc/self/fd/{descriptor}") and (failure := next(failures, None)):
            raise failure

    monkeypatch.setattr(os, "fsync", fsync)
    assert invoke(["check", str(tmp_path)]) == 3
    assert "stale file handle" in capsys.readouterr().err
