"""The storage's bill for real runs."""

from pytest import approx

import iobench as api
from tests.support.proxy import Proxy
from tests.support.workloads import small

DAY = 86_400


def test_the_billed_requests_are_those_that_a_proxy_counts(moto, tmp_path, without_html):
    with Proxy(moto.url) as proxy:
        target = moto.new_bucket().target(proxy.url, prices={"per_1000_gets": 1000})
        summary = api.run(small("training-read", target=target, processes=1), out=tmp_path / "out").summary
    metrics = summary["metrics"]
    steps_a_day = DAY * metrics["gpu.utilization"] / 0.005
    assert metrics["job.storage_bill_per_day"] == approx(proxy.attempts["GET"] / metrics["steps"] * steps_a_day)


def test_where_no_bill_can_be_worked_out_the_result_says_so(tmp_path, without_html):
    target = {
        "url": str(tmp_path / "data"),
        "prices": {"per_gb_month": 0.023, "per_1000_puts": 0.005, "per_1000_gets": 0.0004},
    }
    cached = small("training-read", target=target | {"cache": {"directory": str(tmp_path / "cache")}}, processes=1)
    for number, pattern in enumerate([cached, small("throughput", target=target, processes=1)]):
        summary = api.run(pattern, out=tmp_path / str(number)).summary
        assert "job.storage_bill_per_day" not in summary["metrics"]
        assert any(note.startswith("The storage's bill is not known") for note in summary["assumptions"])
