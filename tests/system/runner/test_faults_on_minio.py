"""Storage that fails, in every phase. Each fault ends in a counted retry or a clear error, and leaves nothing."""

import json
import os
import threading
from collections import Counter

import pytest

import iobench as api
from iobench.cli.main import invoke
from tests.support import servers
from tests.support.faults import (
    PHASES,
    READ,
    WRITTEN,
    every_phase,
    planting,
)
from tests.support.needs import need_programs
from tests.support.proxy import Fault, Proxy, every
from tests.support.workloads import MIB, moved, small

pytestmark = pytest.mark.usefixtures("without_html", "forked_workers")


def is_completion(request):
    return request.method == "POST" and "uploadId" in request.path


PASSING = {
    "reset": (Fault(reset=True), lambda request: True),
    "429": (Fault(status=429, code="TooManyRequests"), lambda request: True),
    "503": (Fault(status=503, code="SlowDown"), lambda request: True),
    "expired": (Fault(status=400, code="ExpiredToken"), lambda request: True),
    "lost answer": (Fault(lose_answer=True), lambda request: ".committed" not in request.path),
    "truncated": (Fault(truncate=0.5), lambda request: request.method == "GET"),
    "stalled": (Fault(stall=0.5), lambda request: request.method == "GET" and request.number),
    "error in a 200": (Fault(status=200, code="InternalError"), is_completion),
}


@pytest.mark.parametrize(("name", "client"), [(name, client) for name in PASSING for client in ("native", "s3fs")])
def test_a_passing_fault_in_every_phase_is_a_counted_retry(tmp_path, bucket, proxy, name, client):
    (fault, applies), planted, seen = PASSING[name], Counter(), set()

    def plant(phase, request):
        # Once for each kind of request in each phase.
        kind = (phase, request.method, "uploadId" in request.path, "/uploads/" in request.path)
        if applies(request) and kind not in seen:
            seen.add(kind)
            planted[phase] += 1
            return fault
        return None

    proxy.rule = planting(plant)
    target = bucket.target(proxy.url, client=client, part_size="5MiB", timeout=2 if name == "stalled" else 60)
    result = api.run(every_phase(target), out=tmp_path / "result")
    assert (result.summary["error"], result.summary["left_behind"]) == (None, [])
    assert len(planted) >= 3 and moved(result.metrics) == (READ, WRITTEN)
    assert result.metrics["requests.retries"] == sum(planted[phase] for phase in ("run", "save", "drain", "restore"))
    read = sum(result.metrics[name] for name in ("read.bytes", "tier.first.read_bytes", "tier.second.read_bytes"))
    # aiohttp drops the part of a broken body that it had not yet handed over.
    assert read == proxy.bytes_down or (client, name) == ("s3fs", "truncated")
    assert (bucket.objects(), bucket.uploads()) == ({}, [])


LASTING = {
    "503 storm": (Fault(status=503, code="SlowDown"), "throttling"),
    "resets": (Fault(reset=True), "gave up after 2 attempts"),
    "redirect": (
        Fault(status=301, code="PermanentRedirect", headers={"x-amz-bucket-region": "eu-west-2"}),
        "eu-west-2",
    ),
    "expired": (Fault(status=400, code="ExpiredToken"), "have expired"),
    "clock skew": (Fault(status=403, code="RequestTimeTooSkewed"), "clock"),
    "full": (Fault(status=507, code="XMinioStorageFull"), "is full"),
    "quota": (Fault(status=405, code="MethodNotAllowed"), "quota is used up"),
    "ignored range": (Fault(ignore_range=True), "ignored the Range"),
    "flipped bit": (Fault(flip_bit=True), "wrong bytes"),
}
ONLY_IN = {
    "full": ("prepare", "save", "drain"),
    "quota": ("save",),
    "ignored range": ("run", "drain", "restore"),
    "flipped bit": ("run", "drain", "restore"),
}
LASTING_CASES = [(name, phase, "native") for name in LASTING for phase in ONLY_IN.get(name, PHASES[:-1])]
LASTING_CASES += [(name, "drain", "s3fs") for name in LASTING]


@pytest.mark.parametrize(("name", "phase", "client"), LASTING_CASES)
def test_a_lasting_fault_is_a_clear_error_and_leaves_nothing(
    iobench, tmp_path, bucket, proxy, capsys, name, phase, client
):
    fault, cause = LASTING[name]
    methods = ("PUT",) if name in ("full", "quota") else ("GET",) if name in ONLY_IN else ("GET", "PUT")
    proxy.rule = planting(
        lambda now, request: fault if now == phase and request.is_data and request.method in methods else None
    )
    pattern = iobench.write(every_phase(bucket.target(proxy.url, client=client, part_size="5MiB", retries=1)))
    assert invoke(["run", str(pattern), "--json", "--out", str(tmp_path / "result")]) == 3
    out, err = capsys.readouterr()
    summary = json.loads(out)
    assert summary["status"] == "failed" and cause in summary["error"] and cause in err.splitlines()[-1]
    if phase != "prepare":
        assert summary["metrics"]["requests.errors"] >= 1
        assert summary["metrics"]["read.bytes"] == (0 if phase == "run" else READ)
    assert (bucket.objects(), bucket.uploads()) == ({}, [])


@pytest.mark.parametrize("name", [name for name in LASTING if name not in ONLY_IN])
def test_a_lasting_fault_in_the_clean_up_says_what_is_left(iobench, bucket, proxy, name):
    fault, cause = LASTING[name]
    proxy.rule = planting(lambda now, request: fault if now == "clean up" else None)
    summary = iobench.run(every_phase(bucket.target(proxy.url, part_size="5MiB", retries=1)), expect=3).json
    assert (summary["status"], moved(summary["metrics"])) == ("complete", (READ, WRITTEN))
    assert all(cause in text for text in summary["left_behind"])
    named = {text.split("/")[4].split()[0] for text in summary["left_behind"]}
    assert {key.split("/")[1] for key in bucket.objects()} == named != set()
    assert invoke(["clean", str(iobench.write(bucket.target()))]) == 0
    assert (bucket.objects(), bucket.uploads()) == ({}, [])


@pytest.mark.parametrize("client", ["native", "s3fs"])
def test_retries_equal_the_proxys_count_of_refusals(iobench, bucket, proxy, client):
    proxy.rule = every(7, Fault(status=503, code="SlowDown"))
    metrics = iobench.run(small("training-read", target=bucket.target(proxy.url, client=client))).metrics
    assert metrics["requests.retries"] == metrics["requests.throttled"] == proxy.faults > 0
    assert metrics["read.requests"] + metrics["requests.retries"] == proxy.attempts["GET"]
    assert metrics["read.latency_max"] >= 0.05


def test_renewed_credentials_are_picked_up_from_their_file(iobench, tmp_path, bucket, proxy, monkeypatch):
    def write_credentials(key, secret):
        (tmp_path / "new").write_text(f"[default]\naws_access_key_id={key}\naws_secret_access_key={secret}\n")
        (tmp_path / "new").replace(tmp_path / "credentials")

    def rule(request):
        if "old-access-key" in request.headers["authorization"]:
            write_credentials(servers.ACCESS_KEY, servers.SECRET_KEY)
            return Fault(status=400, code="ExpiredToken")
        return None

    proxy.rule = rule
    write_credentials("old-access-key", "old-secret")
    environment = {name: value for name, value in os.environ.items() if "ACCESS_KEY" not in name}
    environment["AWS_SHARED_CREDENTIALS_FILE"] = str(tmp_path / "credentials")
    iobench.run(small("training-read", target=bucket.target(proxy.url)), env=environment)
    assert proxy.faults == 1


def test_a_denied_delete_says_what_is_left_and_clean_finishes_later(iobench, bucket, proxy):
    def deny(request):
        deletes = request.method == "DELETE" or request.path.endswith("?delete")
        return Fault(status=403, code="AccessDenied") if deletes and "preflight" not in request.path else None

    proxy.rule = deny
    outcome = iobench.run(small("training-read", target=bucket.target(proxy.url)), expect=3)
    assert outcome.json["status"] == "complete"
    assert "is left, with 6 objects and its marker" in outcome.complaint and "access denied" in outcome.complaint
    assert {key.split("/")[1] for key in bucket.objects()} == {
        text.split("/")[4].split()[0] for text in outcome.json["left_behind"]
    }
    proxy.rule = lambda request: (
        Fault(status=400, code="MissingContentMD5") if request.path.endswith("?delete") else None
    )
    iobench("clean", iobench.write(bucket.target(proxy.url)))
    assert bucket.objects() == {}


def test_a_run_outlasts_a_restart_of_the_server_in_every_phase(tmp_path):
    need_programs("minio")
    with servers.start_minio(tmp_path / "minio") as server, Proxy(server.url) as proxy:
        bucket, restarts = server.new_bucket(), {}

        def restart(phase, request):
            if phase not in restarts and (request.is_data or phase == "clean up"):
                for earlier in restarts.values():
                    earlier.join()
                server.stop()
                restarts[phase] = threading.Thread(target=server.start)
                restarts[phase].start()

        proxy.rule = planting(restart)
        result = api.run(every_phase(bucket.target(proxy.url, part_size="5MiB")), out=tmp_path / "result")
        restarts["clean up"].join()
        assert (list(restarts), result.summary["error"], moved(result.metrics)) == (PHASES, None, (READ, WRITTEN))
        assert (bucket.objects(), bucket.uploads()) == ({}, []) and result.metrics["requests.retries"] >= 4


def test_a_refused_abort_does_not_keep_the_objects_and_is_said(iobench, bucket, proxy):
    def rule(request):
        if request.method == "GET" and "uploads" in request.path.partition("?")[2].split("&"):
            return Fault(status=403, code="AccessDenied")
        return every(2, Fault(status=503))(request)

    proxy.rule = rule
    pattern = {"pattern": "checkpoint", "size_per_gpu": "6MiB", "count": 1, "interval": 0, "request_size": "2MiB"}
    outcome = iobench.run(pattern | {"target": bucket.target(proxy.url, part_size="5MiB"), "processes": 1}, expect=3)
    assert "may be unfinished" in outcome.complaint
    assert [key.split("/")[2] for key in bucket.objects()] == [".iobench-marker.json", "uploads"]


@pytest.mark.parametrize("place", ["folder", "minio"])
def test_sampled_checks_catch_an_object_that_holds_anothers_bytes(tmp_path, request, place):
    target = request.getfixturevalue("bucket").target() if place == "minio" else str(tmp_path / "data")
    pattern = {"pattern": "throughput", "objects": 2, "object_size": "2MiB", "request_size": "1MiB", "processes": 1}
    assert api.run(pattern | {"target": target}, out=tmp_path / "first", keep=True).summary["error"] is None
    if place == "minio":
        bucket = request.getfixturevalue("bucket")
        first, second = (key for key in bucket.objects() if "/object-" in key)
        bucket.put(second, bucket.get(first))
    else:
        first, second = sorted(tmp_path.glob("data/*/object-*"))
        second.write_bytes(first.read_bytes())
    error = api.run(pattern | {"target": target}, out=tmp_path / "second").summary["error"]
    assert "wrong bytes" in error and "object-000000001" in error


def test_sampled_checks_hold_across_a_resumed_read_of_a_large_body(tmp_path, bucket, proxy):
    proxy.rule = lambda request: {1: Fault(truncate=0.5), 3: Fault(stall=0.3)}.get(
        request.number * (request.method == "GET")
    )
    pattern = {"pattern": "throughput", "objects": 2, "object_size": "5MiB", "concurrency": 1}
    metrics = api.run(pattern | {"target": bucket.target(proxy.url, timeout=2)}, out=tmp_path / "result").metrics
    assert (metrics["read.bytes"], metrics["requests.retries"], proxy.bytes_down) == (10 * MIB, 2, 10 * MIB)
