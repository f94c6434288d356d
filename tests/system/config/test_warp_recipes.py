"""warp's recipes on a real server, as a proxy sees them."""

from collections import Counter

import pytest
from pytest import approx

from tests.support.files import call, in_empty_folder, sets, write  # noqa: F401
from tests.support.proxy import OWN_BOOKKEEPING
from tests.support.recipes import HELM, warp


def watch(proxy):
    """Every request on one of the pattern's objects."""
    seen = []
    proxy.rule = lambda request: seen.append(request) if "object-" in request.path else None
    return seen


@pytest.mark.usefixtures("without_html")
def test_coreweaves_recipe_reads_whole_objects_and_touches_nothing_that_it_names(iobench, minio, bucket, proxy):
    (other := minio.new_bucket()).put("precious", b"data")
    seen, before = watch(proxy), other.objects()
    file = write(HELM.replace("production", other.name).replace("127.0.0.1:9", minio.url.removeprefix("http://")))
    smaller = sets("warp.objects=40", "warp.obj.size=150KiB", "warp.duration=1s")
    outcome = iobench("run", file, "--json", "--target", iobench.write(bucket.target(proxy.url)), *smaller)
    gets = [request for request in seen if request.method == "GET"]
    assert (outcome.metrics["read.requests"], outcome.metrics["read.bytes"]) == (len(gets), len(gets) * 150 * 1024)
    assert len(gets) >= 300 and not any("range" in request.headers for request in gets)
    assert (other.objects(), bucket.objects()) == (before, {})
    assert "of-the-recipe" not in outcome.out + outcome.err + call("convert", file).out


@pytest.mark.parametrize(
    ("given", "shares"), [({}, (45, 30, 15, 10)), ({"get": 6, "stat": 0, "put": 3, "delete": 1}, (60, 0, 30, 10))]
)
@pytest.mark.usefixtures("without_html")
def test_the_proxy_sees_the_mix(iobench, bucket, proxy, given, shares):
    seen = watch(proxy)
    params = {"duration": "3s", "objects": 50, "concurrent": 8, "obj": {"size": "10KiB"}, "distribution": given}
    target = iobench.write(bucket.target(proxy.url))
    summary = iobench("run", write(warp("mixed", params)), "--json", "--target", target).json
    metrics, read_row = summary["metrics"], summary["own_sections"][0]["blocks"][0]["rows"][0]
    counts = Counter(request.method for request in seen if not OWN_BOOKKEEPING.search(request.path))
    counts["PUT"] -= 50
    in_order = [counts[method] for method in ("GET", "HEAD", "PUT", "DELETE")]
    assert [100 * count / counts.total() for count in in_order] == approx(shares, abs=3)
    assert [metrics.get(f"{kind}.requests", 0) for kind in ("read", "stat", "write", "delete")] == in_order
    assert read_row[1] == f"{counts['GET'] / counts.total():.1%}"
    assert float(read_row[2].removesuffix("/s").replace(",", "")) == approx(
        counts["GET"] / metrics["elapsed"], rel=0.01
    )
    assert bucket.objects() == {}
