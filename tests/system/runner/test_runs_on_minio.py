"""Whole runs, as a user starts them, on a real MinIO."""

import pytest

import iobench as api
from iobench.cli.main import invoke
from tests.support.workloads import SMALL, moved, small

pytestmark = pytest.mark.usefixtures("without_html", "forked_workers")
CLIENTS = [(name, "native") for name in SMALL]
CLIENTS += [(name, "s3fs") for name in ("training-read", "checkpoint", "shuffle", "throughput")]


@pytest.mark.parametrize(("name", "client"), CLIENTS)
def test_patterns_run_on_minio_and_move_what_the_proxy_counts(tmp_path, bucket, proxy, name, client):
    bucket.put("trial/precious", b"keep me")
    before = bucket.objects()
    result = api.run(small(name, target=bucket.target(proxy.url, client=client, part_size="5MiB")), out=tmp_path / "r")
    assert (result.summary["error"], moved(result.metrics)) == (None, SMALL[name][1:])
    assert result.metrics["read.bytes"] == proxy.bytes_down
    assert result.metrics["read.requests"] == proxy.attempts["GET"]
    assert result.metrics["write.bytes"] + result.metrics.get("dataset.bytes", 0) == proxy.bytes_up
    assert (bucket.objects(), bucket.uploads()) == (before, [])


def test_a_kept_dataset_is_reused_until_it_is_cleaned(iobench, bucket, proxy):
    pattern = small("training-read", target=bucket.target(proxy.url))
    (kept,) = iobench.run(pattern, "--keep").json["kept"]
    stored = bucket.objects()
    proxy.reset_counts()
    again = iobench.run(pattern, "--gpus", 2).json
    assert (again["reused_dataset"], proxy.bytes_up, bucket.objects()) == (kept, 0, stored)
    assert iobench.run(pattern, "--set", "seed=1").json["reused_dataset"] is None
    target = iobench.write(bucket.target())
    assert f"Would remove: {kept} (6 objects)" in iobench("clean", target, "--dry-run").out
    assert bucket.objects() == stored
    iobench("clean", target)
    assert bucket.objects() == {}


@pytest.mark.parametrize("client", ["native", "s3fs"])
def test_a_wrong_bucket_login_or_endpoint_gets_one_line(bucket, client, monkeypatch, capsys):
    def complaint(url, endpoint):
        assert invoke(["check", url, "--set", f"endpoint={endpoint}", "--set", f"client={client}"]) == 3
        (line,) = capsys.readouterr().err.splitlines()
        return line

    assert "the bucket does not exist" in complaint("s3://no-such-bucket", bucket.server.url)
    assert "no-such-bucket" not in str(bucket.server.client.list_buckets())
    # A store that has never answered is not waited for as one in an outage is.
    unreachable = complaint(f"s3://{bucket.name}", "http://127.0.0.1:9")
    assert "cannot reach http://127.0.0.1:9" in unreachable and "gave up after 6 attempts" in unreachable
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "a-wrong-secret-key")
    assert "the login was refused" in complaint(f"s3://{bucket.name}", bucket.server.url)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert "no S3 credentials" in complaint(f"s3://{bucket.name}", bucket.server.url)
