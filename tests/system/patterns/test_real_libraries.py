"""Each real library beside its imitation and under the profiler, by the proxy's counts. Nothing here is timed."""

import os
import re
from collections import Counter

import pytest
import yaml
from pytest import approx

from iobench import load_result
from tests.support.command import PROGRAM_WITHOUT_HTML
from tests.support.formats import Shape, upload, written
from tests.support.libraries import MODULES, WRITERS, run_real
from tests.support.needs import need_modules, need_programs

SMALL = Shape(shards=6, per_shard=24, sample_size=60_000)
# Its shards are above the 8 MiB at which some libraries turn to parts.
LARGE = Shape(shards=2, per_shard=24, sample_size=750_000)
CASES = {name: (name, SMALL, {}, {}) for name in WRITERS} | {
    "s3fs-blocks": ("webdataset-s3fs", SMALL, {"block_size": 400_000}, {}),
    "one-column": ("hf-datasets", SMALL, {}, {"columns": ["text"]}),
    "one-column-in-small-blocks": ("hf-datasets", SMALL, {"block_size": 65536}, {"columns": ["text"]}),
    "mosaic-parts": ("mosaic-streaming", LARGE, {}, {}),
    "litdata-ranges": ("litdata", LARGE, {}, {}),
    "connector-parts": ("s3torchconnector", Shape(shards=1, per_shard=8, sample_size=9_000_000), {}, {}),
}
LOADER = {"batch_size": 4, "readers": 2, "step_time": 0.001}


@pytest.fixture(autouse=True)
def _libraries(without_html, monkeypatch):
    monkeypatch.setenv("JOB_IS_NOT_TIMED", "1")
    need_modules(*MODULES)


class Tally:
    """Requests for shards, by kind. Listings and indexes are read once, whatever the dataset's size."""

    def __init__(self, proxy):
        self._proxy, self.kinds = proxy, Counter()
        proxy.rule = self._note
        proxy.reset_counts()

    def _note(self, request):
        if re.search(r"\.(tar|parquet|mds|bin|jpg)($|\?)", request.path):
            self.kinds[request.method, "ranged" if "range" in request.headers else "whole"] += 1

    def take(self):
        self._proxy.rule = lambda request: None
        return self.kinds, self._proxy.bytes_down


def on_s3(bucket, tmp_path, library, shape):
    return upload(bucket, written(WRITERS[library], tmp_path / "data", shape), "data")


@pytest.mark.parametrize(("library", "shape", "settings", "dataset"), CASES.values(), ids=CASES)
def test_an_imitation_sends_what_its_library_sends(iobench, bucket, proxy, tmp_path, library, shape, settings, dataset):
    keys = LOADER | {"dataset": {"url": on_s3(bucket, tmp_path, library, shape), **dataset}}
    tally = Tally(proxy)
    steps = run_real(keys | settings | {"library": library}, proxy.url)["steps"]
    real, real_bytes = tally.take()

    pattern = keys | {"pattern": "training-read", "library": {"name": library, **settings}, "probes": False}
    file = iobench.write(pattern | {"target": bucket.target(proxy.url)})
    tally = Tally(proxy)
    iobench("plan", file, "--inspect")
    looking, looking_bytes = tally.take()
    tally = Tally(proxy)
    metrics = iobench("run", file, "--json").metrics
    ours, our_bytes = tally.take()

    assert metrics["steps"] == steps
    # Hugging Face datasets reads one more footer for the schema, before the first step.
    for_the_schema = Counter({("GET", "ranged"): library == "hf-datasets"})
    assert ours - looking + for_the_schema == real
    assert metrics["read.bytes"] == approx(real_bytes, rel=0.05)
    assert metrics["read.bytes"] == approx(our_bytes - looking_bytes, rel=0.001)


def profiled(tmp_path, keys, proxy):
    need_programs("strace")
    real = run_real(keys, proxy.url, [*PROGRAM_WITHOUT_HTML, "profile", "--out", tmp_path / "out", "--"])
    return real, load_result(tmp_path / "out").summary


# Without workers, the stepping process itself waits for a library's threads or for its native client.
@pytest.mark.parametrize(("library", "readers"), [*((name, 2) for name in WRITERS), ("hf-datasets", 0), ("litdata", 0)])
def test_a_profile_counts_a_librarys_bytes_and_names_it(iobench, bucket, proxy, tmp_path, library, readers):
    keys = LOADER | {
        "library": library,
        "dataset": {"url": on_s3(bucket, tmp_path, library, SMALL)},
        "readers": readers,
    }
    real, summary = profiled(tmp_path, keys, proxy)
    metrics = summary["metrics"]
    assert metrics["read.bytes"] == approx(proxy.bytes_down, rel=0.05)
    assert metrics["write.bytes"] < 0.001 * proxy.bytes_down
    assert "checkpoint.count" not in metrics and "checkpoint.yaml" not in summary["profile"]["patterns"]
    uses_botocore = library in ("webdataset-s3fs", "hf-datasets", "mosaic-streaming")
    assert metrics["profile.coverage"] == approx(float(uses_botocore), abs=0.02)
    assert metrics["steps"] == real["steps"] and "gpu.utilization" in metrics

    model = yaml.safe_load((tmp_path / "out/training-read.yaml").read_text())
    assert (model["library"], model["batch_size"], model["readers"]) == (library, 4, max(1, readers))
    assert model["dataset"]["sample_size"] == approx(SMALL.sample_size, rel=0.15)
    assert model["dataset"]["samples_per_shard"] == approx(1 if library == "s3torchconnector" else 24, rel=0.15)
    assert iobench("plan", "out/training-read.yaml", "--json").metrics["steps"] == real["steps"]


@pytest.mark.parametrize("size", [30_000, 3_000_000])
def test_a_profile_of_s5cmd_counts_both_directions(iobench, bucket, proxy, size):
    need_programs("strace", "s5cmd")
    for index in range(9_000_000 // size):
        bucket.put(f"data/{index}", os.urandom(size))

    def copy(source, destination, out):
        job = ["s5cmd", "--endpoint-url", proxy.url, "cp", source, destination]
        return iobench("profile", "--json", "--out", out, "--", *job).metrics

    down = copy(f"s3://{bucket.name}/data/*", "copies/", "down")
    assert (down["read.bytes"], down["write.bytes"]) == (approx(proxy.bytes_down, rel=0.05), 0)
    up = copy("copies/", f"s3://{bucket.name}/again/", "up")
    assert up["write.bytes"] == approx(proxy.bytes_up, rel=0.05)
    assert "checkpoint.count" not in down | up
