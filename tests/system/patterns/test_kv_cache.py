"""`kv-cache`'s bytes against a proxy's counts."""

from tests.support.kv_cache import line, prompts, with_trace


def test_on_minio_the_bytes_are_the_proxys(iobench, tmp_path, bucket, proxy):
    lines = [line(0.02 * number, ids) for number, ids in enumerate(prompts(7, requests=60))]
    pattern = with_trace(tmp_path, *lines, gpus=2, processes=2, prefill_speed=50_000, capacity="4MB", verify="full")
    found = iobench.run(pattern | {"target": bucket.target(proxy.url), "readers": 4}, "--out", "out").metrics
    assert found["read.bytes"] == proxy.bytes_down >= 100_000 * found["kv.storage_hit_chunks"] > 0
    assert found["write.bytes"] == proxy.bytes_up and bucket.objects() == {}
    assert "Percentile of the requests" in (tmp_path / "out/report.html").read_text()
