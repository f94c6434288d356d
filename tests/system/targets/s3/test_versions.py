"""Versioned buckets on a real MinIO. boto3 counts the versions, and MinIO's own policies refuse."""

import json
import secrets
import threading

import boto3
import pytest

import iobench as api
from iobench.cli.main import invoke
from iobench.engine.io.target_registry import target_at
from iobench.runner.storage.marked_folder import MARKER
from tests.support.leftovers import LOOK_ALIKE, cleaned, make
from tests.support.proxy import Fault
from tests.support.servers import Bucket
from tests.support.workloads import MIB

pytestmark = pytest.mark.usefixtures("without_html", "forked_workers")
# It writes 24 MiB, in parts, and holds 12 MiB at most.
SAVES = {"pattern": "checkpoint", "size_per_gpu": "6MiB", "count": 4, "keep": 1, "interval": 0, "processes": 1}
SAVES |= {"probes": False, "restore": False}


def set_versioning(bucket, status="Enabled"):
    bucket.server.client.put_bucket_versioning(Bucket=bucket.name, VersioningConfiguration={"Status": status})


def versions(bucket, prefix=""):
    """The size of each, by its key and id. A delete marker has None."""
    pages = bucket.server.client.get_paginator("list_object_versions").paginate(Bucket=bucket.name, Prefix=prefix)
    items = (item for page in pages for kind in ("Versions", "DeleteMarkers") for item in page.get(kind, []))
    return {(item["Key"], item["VersionId"]): item.get("Size") for item in items}


def bytes_in(bucket):
    return sum(size or 0 for (key, _), size in versions(bucket, "trial/iobench-").items() if MARKER not in key)


def delete_plainly(bucket, prefix):
    for key in bucket.objects():
        if key.startswith(prefix):
            bucket.server.client.delete_object(Bucket=bucket.name, Key=key)


def add_users_versions(bucket):
    for key in ("precious", "trial/precious", f"trial/{LOOK_ALIKE}/{MARKER}", f"trial/{LOOK_ALIKE}/data"):
        bucket.put(key, b"old")
        bucket.put(key, b"new")
    delete_plainly(bucket, "trial/")
    return versions(bucket)


@pytest.fixture
def versioned(bucket):
    set_versioning(bucket)
    return bucket


@pytest.fixture
def command(iobench, capsys):
    """Runs one in this process, on a file with this content, and gives what it printed."""

    def call(name, content, *flags, expect=0):
        assert invoke([name, str(iobench.write(content)), *map(str, flags)]) == expect
        return " ".join(capsys.readouterr().out.split())

    return call


def deny(monkeypatch, server, *actions):
    everything = {"Resource": ["arn:aws:s3:::*"]}
    statements = [{"Effect": "Allow", "Action": ["s3:*"]}, {"Effect": "Deny", "Action": list(actions)}]
    policy = json.dumps({"Version": "2012-10-17", "Statement": [one | everything for one in statements]})
    sts = boto3.client("sts", endpoint_url=server.url)
    keys = sts.assume_role(RoleArn="arn:minio:iam:::role/any", RoleSessionName="test", Policy=policy)["Credentials"]
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", keys["AccessKeyId"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", keys["SecretAccessKey"])
    monkeypatch.setenv("AWS_SESSION_TOKEN", keys["SessionToken"])


@pytest.mark.parametrize(("client", "status"), [("native", "Enabled"), ("s3fs", "Enabled"), ("native", "Suspended")])
def test_a_run_removes_its_own_versions_and_no_others(tmp_path, versioned, proxy, command, client, status):
    before, held = add_users_versions(versioned), []
    set_versioning(versioned, status)
    pattern = SAVES | {"target": versioned.target(proxy.url, client=client, part_size="5MiB")}
    planned = json.loads(command("plan", pattern, "--inspect", "--json"))["metrics"]
    assert versions(versioned) == before
    proxy.rule = lambda request: held.append(bytes_in(versioned)) if "list-type" in request.query else None
    summary = api.run(pattern, out=tmp_path / "result").summary
    assert (summary["error"], summary["left_behind"], versions(versioned)) == (None, [], before)
    assert planned["plan.space"] == (24 if status == "Enabled" else 12) * MIB > max(held) - 1000
    assert ("That makes 24 MiB in all" in " ".join(summary["assumptions"])) == (status == "Enabled")


def test_a_run_that_cannot_count_its_writes_removes_versions_as_it_goes(iobench, versioned, proxy):
    pattern = {"pattern": "throughput", "operation": "write", "objects": 2, "object_size": 1000, "duration": 600}
    pattern |= {"concurrency": 1, "processes": 1, "target": versioned.target(proxy.url)}
    has_trimmed, seen = threading.Event(), []

    def rule(request):
        if request.is_data and not has_trimmed.is_set():
            seen.append({version for version, size in versions(versioned).items() if size == 1000})
            if len(seen) > 1 and seen[-2] - seen[-1]:
                has_trimmed.set()

    proxy.rule = rule
    with iobench.start(pattern) as process:
        try:
            assert has_trimmed.wait(60)
            assert sum(size == 1000 for size, _ in versioned.objects().values()) == 2
        finally:
            process.terminate()
        assert "About once a second" in process.communicate(timeout=60)[1]
    assert versions(versioned) == {}


def test_clean_finds_folders_that_are_only_old_versions(versioned, command):
    spec = target_at(**versioned.target())
    own, adopted = make(spec), make(spec)
    versioned.put(f"trial/{own}/large", bytes(MIB - 1))
    copied = versioned.get(f"trial/{own}/{MARKER}")
    delete_plainly(versioned, f"trial/{own}/")
    delete_plainly(versioned, f"trial/{adopted}/{MARKER}")
    for key in (f"{LOOK_ALIKE}/{MARKER}", f"{own}x/{MARKER}", f"deeper/{own}/{MARKER}"):
        versioned.put(f"trial/{key}", copied)
        delete_plainly(versioned, f"trial/{key}")
    before = versions(versioned)
    said = command("clean", versioned.target(), "--dry-run")
    assert f"Would remove: {spec.url}/{own} (0 objects; 1 MiB in old versions)" in said
    assert versions(versioned) == before
    assert sorted(cleaned(spec)) == ["removed", "skipped"]
    assert versions(versioned) == {at: size for at, size in before.items() if not at[0].startswith(f"trial/{own}/")}


@pytest.mark.parametrize("allowed", range(5))
def test_a_clean_up_that_breaks_off_can_be_finished(versioned, proxy, allowed):
    name, deletes = make(target_at(**versioned.target())), []
    versioned.put(f"trial/{name}/inner/own", b"again")

    def rule(request):
        if request.method in ("DELETE", "POST") and "preflight" not in request.path:
            deletes.append(request)
        return Fault(reset=True) if len(deletes) > allowed else None

    proxy.rule = rule
    assert cleaned(target_at(**versioned.target(proxy.url, retries=0))) == ["failed"]
    assert cleaned(target_at(**versioned.target())) == ["removed"]
    assert versions(versioned) == {}


def test_more_versions_than_one_page_are_removed(versioned):
    spec = target_at(**versioned.target())
    name = make(spec)
    # With its delete marker, each makes two.
    keys = [f"trial/{name}/{number} a+%é" for number in range(520)]
    for key in keys:
        versioned.put(key, b"x")
    assert (cleaned(spec), versions(versioned)) == (["removed"], {})


@pytest.mark.parametrize(
    ("actions", "cause"),
    [
        (["s3:DeleteObjectVersion"], "may not delete versions"),
        (["s3:ListBucketVersions"], "may not list its versions"),
        (["s3:ListBucketVersions", "s3:GetBucketVersioning"], "may not list its versions"),
    ],
    ids=str,
)
def test_bytes_that_will_stay_are_foretold_and_counted(
    tmp_path, versioned, proxy, command, monkeypatch, actions, cause
):
    target = versioned.target(proxy.url)
    with monkeypatch.context() as patch:
        deny(patch, versioned.server, *actions)
        if "s3:ListBucketVersions" in actions:
            # MinIO lets a login list versions if it may list objects.
            proxy.rule = lambda request: Fault(status=403, code="AccessDenied") if "versions" in request.query else None
        planned = json.loads(command("plan", SAVES | {"target": target}, "--inspect", "--json"))
        assert "24 MiB" in " ".join(planned["assumptions"]) and versions(versioned) == {}
        assert planned["metrics"].get("plan.retained_bytes") == (24 * MIB if len(actions) == 1 else None)
        summary = api.run(SAVES | {"target": target}, out=tmp_path / "result").summary
        (note,) = [text for text in summary["assumptions"] if "versioned" in text]
        assert cause in note and "about 24 MiB" in note and summary["left_behind"] == []
        stays = pytest.approx(bytes_in(versioned), abs=1000)
        assert summary["targets"][0]["retained_bytes"] == stays
        before = versions(versioned)
        for flags, code in (["--dry-run"], 0), ([], 3 if "s3:DeleteObjectVersion" in actions else 0):
            (row,) = json.loads(command("clean", target, "--json", *flags, expect=code))["folders"]
            assert row["retained_bytes"] == stays
        assert versions(versioned) == before
    assert "24 MiB in old versions" in command("clean", versioned.target())
    assert versions(versioned) == {}


def test_bytes_that_only_the_run_can_count_are_counted_after_it(tmp_path, versioned, proxy, command):
    proxy.rule = lambda request: Fault(status=403, code="AccessDenied") if "versions" in request.query else None
    pattern = {"pattern": "throughput", "operation": "write", "objects": 2, "object_size": 10_000, "processes": 1}
    pattern |= {"duration": 0.3, "warmup": 0.1, "concurrency": 1, "target": versioned.target(proxy.url)}
    summary = api.run(pattern, out=tmp_path / "result").summary
    assert "not known beforehand. Allow it" in " ".join(summary["assumptions"])
    (row,) = json.loads(command("clean", pattern["target"], "--json"))["folders"]
    assert row["outcome"] == "emptied"
    assert summary["targets"][0]["retained_bytes"] == row["retained_bytes"] == bytes_in(versioned)


def test_a_lock_is_named_before_any_data_is_written_and_is_never_bypassed(iobench, minio, proxy, command):
    bucket = Bucket(minio, f"locked-{secrets.token_hex(4)}", set())
    minio.client.create_bucket(Bucket=bucket.name, ObjectLockEnabledForBucket=True)
    lock = {"ObjectLockEnabled": "Enabled", "Rule": {"DefaultRetention": {"Mode": "GOVERNANCE", "Days": 1}}}
    minio.client.put_object_lock_configuration(Bucket=bucket.name, ObjectLockConfiguration=lock)
    # No data gets through, so the run can say nothing that it learns from writing some.
    proxy.rule = lambda request: Fault(status=400, code="Planted") if request.is_data else None
    outcome = iobench.run(SAVES | {"target": bucket.target(proxy.url)}, expect=3)
    assert "object lock" in outcome.err and "about 24 MiB" in outcome.err
    assert "is left, with 16 KiB in old versions" in command("clean", bucket.target(), expect=3)
    proxy.rule = lambda request: Fault(status=403, code="AccessDenied") if "object-lock" in request.query else None
    assert "a version could not be removed" in command("check", bucket.target(proxy.url))


def test_a_dry_run_sends_only_reads_to_a_bucket_that_is_not_known_to_be_versioned(bucket, proxy, command):
    methods = set()

    def rule(request):
        methods.add(request.method)
        return Fault(status=403, code="AccessDenied") if "versioning" in request.query else None

    proxy.rule = rule
    command("clean", bucket.target(proxy.url), "--dry-run")
    assert "may be versioned" in command("plan", SAVES | {"target": bucket.target(proxy.url)}, "--inspect")
    assert methods - {"HEAD"} == {"GET"}


def test_mfa_delete_is_named(versioned, proxy, command):
    body = b"<VersioningConfiguration><Status>Enabled</Status><MfaDelete>Enabled</MfaDelete></VersioningConfiguration>"
    proxy.rule = lambda request: Fault(status=200, body=body) if "versioning" in request.query else None
    assert "only with an MFA code" in command("plan", SAVES | {"target": versioned.target(proxy.url)}, "--inspect")


def test_clean_does_not_call_a_bucket_empty_whose_versions_it_cannot_see(versioned, proxy, command):
    assert command("clean", versioned.target()) == "Nothing of iobench's is there."
    proxy.rule = lambda request: Fault(status=403, code="AccessDenied") if "versions" in request.query else None
    said = command("clean", versioned.target(proxy.url))
    assert "Nothing" not in said and "may not list its versions" in said


@pytest.mark.parametrize(
    ("client", "versioning", "listing"),
    [
        ("native", None, 501),
        ("native", 500, 500),
        ("native", 501, 501),
        ("native", 403, 403),
        ("s3fs", 403, 403),
        ("s3fs", 403, None),
    ],
)
def test_a_version_id_alone_does_not_make_a_bucket_versioned(bucket, proxy, command, client, versioning, listing):
    def as_r2(request):
        if status := versioning if "versioning" in request.query else listing if "versions" in request.query else None:
            return Fault(status=status, code="AccessDenied" if status == 403 else "NotImplemented")
        return Fault(headers={"x-amz-version-id": "7e6b"}) if request.method == "PUT" else None

    proxy.rule = as_r2
    assert "version" not in command("check", bucket.target(proxy.url, client=client))
    assert versions(bucket) == {}
