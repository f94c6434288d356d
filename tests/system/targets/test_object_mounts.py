"""Mounts of object stores: one without rename, one with a cache of its own, and s3fs-fuse on MinIO."""

import pytest

from tests.support import mounts
from tests.support.command import tree
from tests.support.workloads import MIB, SMALL, moved, small

pytestmark = pytest.mark.usefixtures("without_html")
PER_GPU = {"checkpoint": {"layout": "per-gpu"}}


@pytest.mark.parametrize("name", SMALL)
def test_patterns_run_on_a_mount_without_rename_and_say_how_they_wrote(iobench, tmp_path, name):
    with mounts.like_mountpoint(tmp_path, "allow-delete") as mount:
        target = {"url": str(mount / "trial"), "part_size": "256KiB"}
        summary = iobench.run(small(name, target=target, **PER_GPU.get(name, {}))).json
    assert moved(summary["metrics"]) == SMALL[name][1:]
    assert summary["targets"][0]["commit"] == "in place" and "free_bytes" not in summary["targets"][0]
    assert any("written in place" in note for note in summary["assumptions"])
    assert tree(tmp_path / "bucket") == {}


@pytest.mark.parametrize("allowed", [[], ["allow-overwrite"]], ids=str)
def test_a_dataset_is_kept_reused_and_cleaned_without_rename(iobench, tmp_path, allowed):
    with mounts.like_mountpoint(tmp_path, "allow-delete", *allowed) as mount:
        pattern = small("training-read", target={"url": str(mount), "direct": True}, verify="full")
        (kept,) = iobench.run(pattern, "--keep").json["kept"]
        assert iobench.run(pattern).json["reused_dataset"] == kept
        assert "in place, without a rename" in iobench("check", mount).out
        iobench("clean", mount)
    assert tree(tmp_path / "bucket") == {}


@pytest.mark.parametrize("harm", ["unlink", "cut"])
def test_a_folder_whose_marker_was_being_rewritten_is_still_cleaned(iobench, tmp_path, harm):
    with mounts.like_mountpoint(tmp_path, "allow-delete") as mount:
        iobench.run(small("training-read", target=str(mount)), "--keep")
        (marker,) = tmp_path.glob("bucket/*/.iobench-marker.json")
        marker.write_text("{")
        if harm == "unlink":
            marker.unlink()
        iobench("clean", mount)
    assert tree(tmp_path / "bucket") == {}


def test_what_needs_more_than_whole_files_is_refused_or_called_not_offered(iobench, tmp_path):
    with mounts.like_mountpoint(tmp_path, "allow-delete", "allow-overwrite") as mount:
        shared = {"pattern": "checkpoint", "gpus": 2, "size_per_gpu": 9 * MIB, "layout": "shared-file"}
        assert "layout: per-gpu" in iobench.run(shared | {"target": str(mount)}, expect=2).complaint
        slow_client = {"url": str(mount), "client": "aiofiles"}
        assert "native client" in iobench.run(small("shuffle", target=slow_client), expect=3).complaint
        summary = iobench.run({"pattern": "consistency", "rounds": 1, "target": str(mount)}, expect=None).json
        assert summary["status"] == "complete" and "does not offer these: atomic rename" in " ".join(
            summary["headline"]
        )
    assert tree(tmp_path / "bucket") == {}


def test_a_mount_that_deletes_nothing_stops_the_run_at_its_first_file(iobench, tmp_path):
    with mounts.like_mountpoint(tmp_path) as mount:
        outcome = iobench.run(small("training-read", target=str(mount)), expect=3)
    (folder,) = (tmp_path / "bucket").iterdir()
    assert "--allow-delete" in outcome.complaint and len(list(folder.iterdir())) == 1
    assert [text.split()[0] for text in outcome.json["left_behind"]] == [str(mount / folder.name)]


# s3fs-fuse 1.90 loses bytes of a file that several writers each open and sync, with or without iobench.
@pytest.mark.parametrize(("name", "keys"), [("training-read", {}), ("checkpoint", {"layout": "per-gpu"})])
def test_patterns_run_on_a_fuse_mount_of_minio(iobench, tmp_path, bucket, name, keys):
    with mounts.s3fs_fuse(tmp_path, bucket) as mount:
        summary = iobench.run(small(name, target=str(mount / "trial"), verify="full", **keys)).json
    assert moved(summary["metrics"]) == SMALL[name][1:]
    assert (summary["targets"][0]["kind"], summary["targets"][0]["commit"]) == ("FUSE (s3fs)", "rename")
    assert bucket.objects() == {}


def test_a_pass_on_a_file_system_with_its_own_cache_is_inconclusive_until_that_is_off(iobench, tmp_path):
    require = {"read.throughput": ">= 1 kB/s", "read.latency_max": "<= 1us", "requests.errors": "<= 0"}
    with mounts.like_mountpoint(tmp_path, "allow-delete", subtype="juicefs") as mount:
        pattern = small("training-read", target=str(mount), require=require)
        unknown = iobench.run(pattern, expect=1).json
        sure = iobench.run(pattern, "--set", "target.own_cache=false", expect=1).json
        assert "--cache-size 0" in " ".join(iobench("check", mount, "--json").json["warnings"])
    assert [check["verdict"] for check in unknown["checks"]] == ["inconclusive", "fail", "pass"]
    assert [check["verdict"] for check in sure["checks"]] == ["pass", "fail", "pass"]
    (finding,) = (finding for finding in unknown["findings"] if finding["id"] == "hidden-cache")
    assert "unknown" in finding["title"] and "--cache-size 0" in finding["remedy"]
    assert finding["severity"] == "warning"
