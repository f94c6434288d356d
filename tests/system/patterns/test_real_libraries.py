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
from tests.support.libraries import MODULES, WRITERS, run_real, writer_for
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
    "s3fs": ("s3fs", SMALL, {}, {}),
    "boto3": ("boto3", SMALL, {}, {}),
    "webdataset-shuffled": ("webdataset", SMALL, {"shuffle_buffer": 30}, {}),
    "shuffled-arrow": ("hf-datasets", SMALL, {"shuffle_buffer": 30}, {"format": "arrow"}),
    # The end of a chunk's last line moves s3fs's cache on, so that some bytes are fetched twice.
    "json-lines": ("hf-datasets", Shape(1, 64, 750_000), {"block_size": 12_000_000}, {"format": "jsonl"}),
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
        # The length of the first range that was asked for.
        self.first_bytes = 0
        proxy.rule = self._note
        proxy.reset_counts()

    def _note(self, request):
        if re.search(r"\.(tar|parquet|arrow|jsonl|mds|bin|jpg)($|\?)", request.path):
            self.kinds[request.method, "ranged" if "range" in request.headers else "whole"] += 1
            if not self.first_bytes and (ends := re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("range", ""))):
                self.first_bytes = int(ends[2]) - int(ends[1]) + 1

    def take(self):
        self._proxy.rule = lambda request: None
        return self.kinds, self._proxy.bytes_down


def on_s3(bucket, tmp_path, library, shape, format_=None):
    return upload(bucket, written(writer_for(library, format_), tmp_path / "data", shape), "data")


@pytest.mark.parametrize(("library", "shape", "settings", "dataset"), CASES.values(), ids=CASES)
def test_an_imitation_sends_what_its_library_sends(iobench, bucket, proxy, tmp_path, library, shape, settings, dataset):
    keys = LOADER | {"dataset": {"url": on_s3(bucket, tmp_path, library, shape, dataset.get("format")), **dataset}}
    tally_of_real = Tally(proxy)
    steps = run_real(keys | settings | {"library": library}, proxy.url)["steps"]
    real, real_bytes = tally_of_real.take()

    pattern = keys | {"pattern": "training-read", "library": {"name": library, **settings}, "probes": False}
    file = iobench.write(pattern | {"target": bucket.target(proxy.url)})
    tally = Tally(proxy)
    iobench("plan", file, "--inspect")
    looking, looking_bytes = tally.take()
    tally = Tally(proxy)
    metrics = iobench("run", file, "--json").metrics
    ours, our_bytes = tally.take()

    assert metrics["steps"] == steps
    # Hugging Face datasets reads one more footer or block for the schema, before the first step.
    for_the_schema = Counter({("GET", "ranged"): library == "hf-datasets"})
    assert ours - looking + for_the_schema == real
    block_for_the_schema = tally_of_real.first_bytes if "format" in dataset else 0
    assert metrics["read.bytes"] == approx(real_bytes - block_for_the_schema, rel=0.05)
    assert metrics["read.bytes"] == approx(our_bytes - looking_bytes, rel=0.001)


def profiled(tmp_path, keys, proxy):
    need_programs("strace")
    real = run_real(keys, proxy.url, [*PROGRAM_WITHOUT_HTML, "profile", "--out", tmp_path / "out", "--"])
    return real, load_result(tmp_path / "out").summary


# Without workers, the stepping process itself waits for a library's threads or for its native client.
@pytest.mark.parametrize(("library", "readers"), [(name, 0 if name == "litdata" else 2) for name in WRITERS])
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
    named = model["library"] if isinstance(model["library"], str) else model["library"]["name"]
    assert (named, model["batch_size"], model["readers"]) == (library, 4, max(1, readers))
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
