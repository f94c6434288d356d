"""Disks that fill up or turn read-only. Each ends in a clear error that says what is left."""

import subprocess

import pytest

from iobench.cli.main import invoke
from tests.support.command import finish, tree
from tests.support.namespaces import wait_until
from tests.support.workloads import small

pytestmark = pytest.mark.usefixtures("without_html")


def remount(disk, options):
    """A disk cannot turn read-only while a file is open for writing, so this may take a few tries."""
    command = ["mount", "-o", f"remount,{options}", disk]
    wait_until(lambda: subprocess.run(command, capture_output=True, check=False).returncode == 0, "the remount")


def start_saving_to(iobench, disk, phase, client):
    """Returns once the first checkpoint is committed on the disk, by a save or by a drain."""
    tiers = [{"name": "first", "target": "data"}] * (phase == "drain")
    tiers += [{"name": "small", "target": {"url": str(disk), "client": client}}]
    pattern = {"pattern": "checkpoint", "size_per_gpu": "12MiB", "interval": 1, "count": 50, "keep": 1}
    process = iobench.start(pattern | {"tiers": tiers, "processes": 1})
    wait_until(lambda: list(disk.glob("*/*.committed")), "the first checkpoint")
    return process


ON_A_DISK = [("save", "native"), ("save", "aiofiles"), ("drain", "native")]


@pytest.mark.parametrize(("phase", "client"), ON_A_DISK)
def test_a_disk_that_fills_up_is_a_clear_error(iobench, tmp_path, small_disk, phase, client):
    process = start_saving_to(iobench, small_disk, phase, client)
    remount(small_disk, "size=14m")
    outcome = finish(process)
    assert (outcome.code, outcome.json["status"], tree(small_disk)) == (3, "failed", {})
    assert "the storage is full" in outcome.complaint and not (tmp_path / "data").exists()
    assert outcome.metrics["tier.small.durable_time"] > 0 and outcome.metrics["requests.errors"] >= 1


def test_a_disk_that_fills_up_while_preparing_is_a_clear_error(iobench, small_disk):
    # The check for free space passes, since it is the room for files that runs out.
    remount(small_disk, "nr_inodes=8")
    outcome = iobench.run(small("training-read", target=str(small_disk)), expect=3)
    assert "the storage is full" in outcome.complaint and "shard-" in outcome.complaint
    assert (outcome.metrics, tree(small_disk)) == ({}, {})


@pytest.mark.parametrize(("phase", "client"), ON_A_DISK)
def test_a_disk_that_turns_read_only_says_what_is_left(iobench, small_disk, phase, client):
    process = start_saving_to(iobench, small_disk, phase, client)
    remount(small_disk, "ro")
    outcome, (folder,) = finish(process), small_disk.iterdir()
    assert (outcome.code, outcome.json["status"]) == (3, "failed") and "read-only" in outcome.json["error"]
    assert f"{folder} is left, with {len(tree(folder)) - 1} objects and its marker" in outcome.complaint
    remount(small_disk, "rw")
    assert (invoke(["clean", str(small_disk)]), tree(small_disk)) == (0, {})


def test_a_read_only_folder_is_a_clear_error(iobench, small_disk):
    remount(small_disk, "ro")
    outcome = iobench.run(small("checkpoint", target=str(small_disk)), expect=3)
    assert "read-only" in outcome.complaint and outcome.json["left_behind"] == []
