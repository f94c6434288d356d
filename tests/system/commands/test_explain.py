"""`iobench explain`, on a link whose delay and bandwidth give each rung by hand, and under MPI."""

import pytest
from pytest import approx

from tests.support.explanations import LOADER, QUICK, WARP, rates
from tests.support.files import in_empty_folder, sets, write  # noqa: F401
from tests.support.proxy import Fault
from tests.support.recipes import FIO


@pytest.mark.paced
@pytest.mark.long
def test_the_rungs_of_a_loader_match_the_values_worked_by_hand(iobench, tmp_path, bucket, proxy):
    # A GET waits 200 ms, and all share 24 MB/s. Busy cores add up to 15 ms, which must stay within the tolerance.
    proxy.rule = lambda request: Fault(delay=0.2) if request.is_data and request.method == "GET" else None
    proxy.down.rate = 24e6
    loader = LOADER | {"dataset": LOADER["dataset"] | {"sample_size": "200KB"}, "step_time": "800ms", "steps": 10}
    job = iobench.write(loader | {"target": bucket.target(proxy.url)})
    flags = sets("warp.duration=6s", "warp.obj.size=1MB")
    summary = iobench("explain", write(WARP % "get"), job, *flags, "--json", "--out", "result").json
    one_stream = 200e3 / (0.2 + 200e3 / 24e6)
    by_hand = {"recipe": 24e6, "cold_data": 24e6, "request_size": 16 * one_stream, "in_flight": 4 * one_stream}
    # The steps need 2 MB/s, and begin once the first batch of four requests is there.
    by_hand |= {"library": 4 * one_stream, "step_barrier": 16e6 / (10 * 0.8 + 4 * 0.208)}
    assert rates(summary) == approx(by_hand, rel=0.1) and list(rates(summary)) == list(by_hand)
    lost = sum(rung["lost"] or 0 for rung in summary["rungs"])
    assert lost == approx(rates(summary)["recipe"] - rates(summary)["step_barrier"])
    assert summary["metrics"]["explain.share"] == approx(by_hand["step_barrier"] / 24e6, rel=0.1)
    assert (
        "requests in flight (2 on each of 2 GPUs)" in summary["headline"][1] and "only 2 MB/s" in summary["headline"][2]
    )
    assert "<svg" in (tmp_path / "result/report.html").read_text() and bucket.objects() == {}


@pytest.mark.paced
@pytest.mark.usefixtures("without_html")
def test_a_cache_that_the_recipe_runs_in_shows_at_cold_data(iobench, bucket, proxy):
    seen = set()

    def first_read_is_slow(request):
        if request.is_data and request.method == "GET":
            is_cached = request.path in seen
            seen.add(request.path)
            return Fault(delay=0.1 if is_cached else 0.5)
        return None

    proxy.rule = first_read_is_slow
    job = iobench.write({"pattern": "throughput", "concurrency": 4, "object_size": "50KB", "objects": 8})
    flags = ["--target", iobench.write(bucket.target(proxy.url)), *sets("recipe.warmup=1s", "warp.obj.size=50KB")]
    found = rates(
        iobench(
            "explain",
            write(WARP % "get"),
            job,
            "--json",
            *flags,
            "--set",
            "warp.concurrent=4",
            "--set",
            "warp.objects=4",
        ).json
    )
    assert found == approx({"recipe": 2e6, "cold_data": 4e5, "library": 4e5}, rel=0.1)


@pytest.mark.usefixtures("mpi", "without_html")
def test_it_runs_on_several_tasks(iobench):
    job = iobench.write(LOADER | {"step_time": "5ms"})
    outcome = iobench("explain", write(FIO["crusoe"], "a.fio"), job, "--json", *QUICK, launcher=["mpiexec", "-n", "2"])
    assert outcome.json["status"] == "complete" and len(rates(outcome.json)) == 6
