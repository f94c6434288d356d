"""`consistency` on MinIO and MooseFS, sound and with planted or configured faults."""

import time
from itertools import pairwise

import pytest
from pytest import approx

from tests.support import namespaces
from tests.support.consistency import PATTERN, is_sound, results, wrong
from tests.support.proxy import Fault

pytestmark = pytest.mark.usefixtures("without_html")
CACHES_OFF = ["mfscachemode=NONE", "mfsattrcacheto=0", "mfsentrycacheto=0", "mfsdirentrycacheto=0"]
MISSING = Fault(status=404, code="NoSuchKey")


def test_minio_is_sound(iobench, bucket):
    summary = iobench.run(PATTERN | {"gpus": 3, "target": bucket.target()}).json
    assert is_sound(summary, checks=3 * 3 * 5) and bucket.objects() == {}
    assert results(summary)["Locks (flock)"] == "only for folders"


@pytest.fixture
def on_moosefs(iobench, tmp_path, hosts):
    def run(options, **keys):
        for name in ("shared", "moosefs"):
            (tmp_path / name).mkdir()
        with namespaces.moosefs(tmp_path / "moosefs", options=options) as mounts:
            launcher = hosts(*(f"mount --bind {mount} {tmp_path}/shared" for mount in mounts))
            return iobench.run(PATTERN | {"target": "shared"} | keys, launcher=launcher).json

    return run


def test_two_moosefs_mounts_without_caches_are_sound(on_moosefs):
    summary = on_moosefs(CACHES_OFF)
    assert is_sound(summary, checks=3 * (2 * 7 + 4))
    assert "2 GPUs on 2 hosts" in summary["headline"][0]


def test_a_mounts_cache_of_names_and_its_local_locks_are_found(on_moosefs):
    summary = on_moosefs([*CACHES_OFF, "mfsnegentrycacheto=2", "mfsnobsdlocks"], rounds=1)
    assert wrong(summary) == ["Read after a write", "Listing after a write", "Locks (flock)"]
    assert 0.5 < summary["metrics"]["consistency.visibility_max"] < 3
    assert "GPU 0 and GPU 1 each got it" in summary["own_sections"][0]["blocks"][1]["items"][-1]


def hiding(seconds, looks, only=""):
    """A rule that hides each new object for so long. `looks` gets the times of the GETs that it refuses."""
    shows_at = {}

    def rule(request):
        now = time.monotonic()
        if request.method == "PUT":
            shows_at.setdefault(request.path, now + seconds)
        elif request.method in ("GET", "HEAD") and only in request.path and now < shows_at.get(request.path, now):
            looks.setdefault((request.method, request.path), []).append(now)
            return MISSING
        return None

    return rule


@pytest.mark.paced
@pytest.mark.parametrize("delay", [0.4, 1.3])
def test_a_proxy_that_hides_new_objects_is_caught_with_its_delay(iobench, bucket, proxy, delay):
    proxy.rule = hiding(delay, looks := {})
    pattern = PATTERN | {"rounds": 2, "target": bucket.target(proxy.url), "require": {"consistency.violations": "<= 0"}}
    summary = iobench.run(pattern, expect=1).json
    assert (summary["metrics"]["consistency.violations"], wrong(summary)) == (4, ["Read after a write"])
    assert summary["metrics"]["consistency.visibility_max"] == approx(delay, abs=0.08)
    ((finding,), (check,)) = summary["findings"], summary["checks"]
    assert (finding["id"], check["verdict"]) == ("inconsistent", "fail") and "wrote gpu-" in finding["evidence"]
    gaps = sorted(b - a for (_, path), times in looks.items() if "gpu-" in path for a, b in pairwise(times))
    assert gaps[len(gaps) * 9 // 10] < 0.05 and any("preflight" in path for _, path in looks)
    assert bucket.objects() == {}


def test_an_object_that_never_shows_ends_the_wait(iobench, bucket, proxy):
    proxy.rule = hiding(1000, {}, only="gpu-0")
    summary = iobench.run(PATTERN | {"rounds": 1, "patience": 0.3, "target": bucket.target(proxy.url)}).json
    assert wrong(summary) == ["Read after a write", "Read after an overwrite"]
    assert "had still not seen the change" in summary["findings"][0]["evidence"]


def test_a_delete_that_is_acknowledged_and_not_done_is_caught(iobench, bucket, proxy):
    proxy.rule = lambda request: MISSING if request.method == "DELETE" and "gpu-" in request.path else None
    target = bucket.target(proxy.url)
    summary = iobench.run(PATTERN | {"rounds": 2, "patience": 0.2, "target": target}).json
    assert wrong(summary) == ["Read after a delete", "Listing after a delete"]
