"""`iobench explain`, on a link whose delay and bandwidth give each rung by hand."""

import csv
import signal
import subprocess

import pytest
import yaml
from pytest import approx

from iobench.config.explaining import load_pair
from iobench.config.patterns import open_pattern
from tests.support.command import finish
from tests.support.files import call, in_empty_folder, refused, sets, write  # noqa: F401
from tests.support.proxy import Fault
from tests.support.recipes import FIO

WARP = "warp: {benchmark: %s, params: {duration: 3s, concurrent: 16, objects: 32, obj: {size: 500KB}}}"
LOADER = {"pattern": "training-read", "gpus": 2, "readers": 2, "batch_size": 4, "step_time": "400ms", "steps": 20}
LOADER |= {"order": "random-samples", "dataset": {"shards": 8, "samples_per_shard": 20, "sample_size": "100KB"}}
QUICK = ["--duration", "0.2", *sets("fio.size=4m", "fio.numjobs=2", "fio.ramp_time=0")]


def rates(summary):
    return {rung["name"]: rung["throughput"] for rung in summary["rungs"] if rung["folder"]}


@pytest.mark.paced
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


@pytest.mark.usefixtures("without_html")
def test_a_save_is_reached_through_durability_and_the_result_renders_in_every_format(iobench, tmp_path):
    job = iobench.write({"pattern": "checkpoint", "size_per_gpu": "8MiB", "count": 1, "interval": 0, "writers": 2})
    summary = iobench("explain", write(FIO["together"], "a.fio"), job, "--json", "--out", "result", *QUICK).json
    changes = {rung["name"]: rung["change"] for rung in summary["rungs"] if rung["folder"]}
    assert list(changes.values()) == ["as it is", "with fsync", "4 MiB", "2 on 1 GPU", "the job as it is"]
    commits = [rung["metrics"].get("commit.requests", 0) for rung in summary["rungs"] if rung["folder"]]
    assert (summary["recipe"], commits[:2]) == ("a: write", [0, 2])
    for kind in ("html", "markdown", "junit", "prometheus"):
        assert call("report", "result", "--format", kind).code == 0
    assert any("durability" in row for row in csv.reader(call("report", "result", "--format", "csv").out.splitlines()))
    assert "an explanation cannot be compared" in refused("compare", "result", "result")
    assert not (tmp_path / "iobench-data").exists()


@pytest.mark.parametrize("recipe", ["nebius", "mixed", "put"])
@pytest.mark.usefixtures("without_html")
def test_any_recipe_leads_to_a_librarys_loader(iobench, recipe):
    flags = QUICK if recipe in FIO else QUICK[:2]
    job = iobench.write(LOADER | {"library": "webdataset", "order": "shuffled-shards", "step_time": "5ms"})
    summary = iobench("explain", write(FIO.get(recipe, WARP % recipe), "recipe"), job, "--json", *flags).json
    assert list(rates(summary))[-3:] == ["in_flight", "library", "step_barrier"] and all(rates(summary).values())
    assert ("operation" in rates(summary)) == (recipe != "nebius")


@pytest.mark.usefixtures("without_html")
def test_an_interrupted_explanation_keeps_its_rungs_and_draws_no_conclusion(iobench, tmp_path):
    command = [*iobench.program, "explain", write(FIO["coreweave"], "a.fio"), iobench.write(LOADER), "--json", *QUICK]
    process = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    while "Run 2" not in process.stderr.readline():
        assert process.poll() is None
    process.send_signal(signal.SIGINT)
    outcome = finish(process)
    assert (outcome.code, outcome.json["status"], list(rates(outcome.json))) == (130, "interrupted", ["recipe"])
    assert outcome.json["metrics"] == {} and not (tmp_path / "iobench-data").exists()


@pytest.mark.usefixtures("mpi", "without_html")
def test_it_runs_on_several_tasks(iobench):
    job = iobench.write(LOADER | {"step_time": "5ms"})
    outcome = iobench("explain", write(FIO["crusoe"], "a.fio"), job, "--json", *QUICK, launcher=["mpiexec", "-n", "2"])
    assert outcome.json["status"] == "complete" and len(rates(outcome.json)) == 6


def test_a_converted_recipe_runs_on_the_jobs_folder_in_its_own_way(tmp_path):
    recipe = open_pattern(write(call("convert", "--", "fio", "--size=1m", "--direct=1", "--ioengine=libaio").out))
    job = open_pattern(LOADER | {"target": {"url": "./trial", "timeout": 5, "cache": {"directory": "./cache"}}})
    ((built, _),) = load_pair(recipe, job, None, None).recipes.values()
    found = [getattr(built.target, key) for key in ("url", "timeout", "cache", "direct", "client")]
    assert found == [str(tmp_path / "trial"), 5, None, True, "io_uring"]


def test_bad_pairs_are_refused_before_anything_runs(tmp_path):
    recipe, job = write(FIO["crusoe"], "a.fio"), write(yaml.safe_dump(LOADER))
    assert "is no recipe that moves bytes" in refused("explain", job, job)
    assert "did you mean 'iops'" in refused("explain", recipe, job, "--only", "iop")
    assert "several tiers" in refused("explain", recipe, "checkpoint-tiers")
    assert "no steady load" in refused("explain", recipe, "limits")
    assert not (tmp_path / "iobench-results").exists()
