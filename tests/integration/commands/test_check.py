"""The load that `check` sends, and what `plan` makes of it."""

import os

from tests.support.proxy import Fault, Proxy


def test_plan_counts_hosts_from_the_check_before_it(iobench, tmp_path):
    capacity = iobench("check", "trial", "--json").json["capacity"]
    assert not (tmp_path / "trial").exists()
    assert (capacity["cores"], capacity["small_reads"]["request_bytes"]) == (len(os.sched_getaffinity(0)), 4096)
    reads = capacity["large_reads"]
    assert 0 < reads["reached"] <= reads["possible"]
    wanted = 0.75 * 9.5 * reads["possible"] * reads["request_bytes"]
    pattern = {"pattern": "throughput", "object_size": "1GiB", "require": {"read.throughput": f">= {wanted:.0f} B/s"}}
    assert iobench("plan", iobench.write(pattern), "--target", "trial", "--json").metrics["plan.hosts"] == 10


def test_a_store_that_refuses_the_load_passes_the_check_without_a_figure(iobench, moto):
    bucket = moto.new_bucket()
    with Proxy(moto.url) as proxy:
        proxy.rule = lambda r: Fault(status=403, code="Quota") if r.method == "PUT" and "flat-out" in r.path else None
        said = iobench("check", iobench.write(bucket.target(proxy.url))).out
    assert "It is not known how much this host can drive: a request failed under load" in said
    assert bucket.objects() == {}
