"""Real jobs, whose bytes are known outside iobench, and their replays."""

import json
import os
import subprocess
import sys
import time
from importlib.util import find_spec

import pytest
import yaml

from iobench import load_result
from iobench.results.files.trace import Trace
from tests.jobs import S3_JOB, TORCH_JOB
from tests.support.command import tree
from tests.support.needs import need, need_programs
from tests.support.proxy import Fault


@pytest.fixture(autouse=True)
def _strace(without_html):
    need_programs("strace")


def profile(iobench, *job, endpoint=None):
    """What the job says that it moved, and the profile's summary."""
    variables = os.environ | ({"AWS_ENDPOINT_URL": endpoint} if endpoint else {})
    done = iobench("profile", "--out", "out", "--", sys.executable, *job, env=variables)
    truth = json.loads(done.out)
    return (truth["read"], truth["written"]), load_result(iobench.folder / "out").summary


def moved(metrics):
    return metrics["read.bytes"], metrics["write.bytes"]


def on_s3(bucket, proxy):
    return ["--target", f"s3://{bucket.name}/replay", "--set", f"target.endpoint={proxy.url}"]


REPLAY = ["run", "out/pattern.yaml", "--json", "--set", "think_scale=0", "--set", "verify=full"]


@pytest.mark.long
def test_a_pytorch_job(iobench, tmp_path):
    need(find_spec("torch"), "PyTorch")
    (data := tmp_path / "private-data").mkdir()
    for index in range(48):
        (data / f"private-{index}").write_bytes(os.urandom(100_000 + index))
    before = tree(data)
    truth, summary = profile(iobench, TORCH_JOB, data, tmp_path / "private-saves")
    assert moved(summary["metrics"]) == truth
    assert tree(data) == before
    assert (summary["metrics"]["steps"], summary["metrics"]["checkpoint.count"]) == (24, 2)
    # Two workers in each of two epochs.
    assert sum(bool(process["read"]) for process in summary["profile"]["processes"]) == 4
    for name in ("trace.bin", *summary["profile"]["patterns"]):
        assert b"private" not in (tmp_path / "out" / name).read_bytes()
    replayed = iobench(*REPLAY, "--set", "think_scale=0.1").metrics
    assert (moved(replayed), replayed["steps"], 0 < replayed["gpu.utilization"] < 1) == (truth, 24, True)
    loader = iobench("run", "out/training-read.yaml", "--json", "--set", "step_time=1ms", "--set", "probes=false")
    assert loader.metrics["read.bytes"] == pytest.approx(truth[0], rel=0.01)
    saves = iobench("run", "out/checkpoint.yaml", "--json", "--set", "interval=0")
    assert saves.metrics["write.bytes"] == pytest.approx(truth[1], rel=0.01)


def test_a_boto3_job(iobench, bucket, proxy):
    for index in range(20):
        bucket.put(f"data/{index} é", os.urandom(200_000))
    truth, summary = profile(iobench, S3_JOB, bucket.name, endpoint=proxy.url)
    assert moved(summary["metrics"]) == truth == (4_000_000, 11 * 2**20)
    assert [summary["metrics"][f"{name}.requests"] for name in ("read", "write", "list")] == [20, 3, 1]
    before = bucket.objects()
    proxy.reset_counts()
    replayed = iobench(*REPLAY, *on_s3(bucket, proxy)).metrics
    assert moved(replayed) == truth == (proxy.bytes_down, proxy.bytes_up - replayed["dataset.bytes"])
    assert bucket.objects() == before


def test_s3fs_and_bodies_read_in_part(iobench, bucket, minio):
    for index in range(8):
        bucket.put(f"data/{index}", os.urandom(50_000))
    code = f"""
import boto3, json, s3fs
store = s3fs.S3FileSystem()
read = sum(map(len, store.cat_ranges([f"{bucket.name}/data/{{n}}" for n in range(8)], 1000, 31_000)))
store.pipe("{bucket.name}/out", bytes(1234))
read += len(boto3.client("s3").get_object(Bucket="{bucket.name}", Key="data/0")["Body"].read(10))
print(json.dumps(dict(read=read, written=1234)))
"""
    truth, summary = profile(iobench, "-c", code, endpoint=minio.url)
    assert moved(summary["metrics"]) == truth == (240_010, 1234)


@pytest.mark.paced
@pytest.mark.parametrize("fetch", ["store.cat(keys)", "list(pool.map(fetch_and_pause, keys))"])
def test_a_job_that_waits_for_other_threads_shows_its_stalls_and_readers(iobench, bucket, proxy, fetch):
    for index in range(4):
        bucket.put(f"data/{index}", os.urandom(100_000))
    proxy.rule = lambda request: Fault(delay=0.3) if request.is_data else None
    code = f"""
import concurrent.futures, iobench, s3fs, time
store, pool = s3fs.S3FileSystem(), concurrent.futures.ThreadPoolExecutor(4)
keys = ["{bucket.name}/data/%d" % n for n in range(4)]
def fetch_and_pause(key):
    store.cat_file(key)
    time.sleep(0.01)  # Too long for the wait's cause to be told from its timing.
waits, ends = [], []
for step in range(6):
    began = time.monotonic()
    {fetch}
    waits.append(time.monotonic() - began)
    time.sleep(0.2)
    iobench.step()
    ends.append(time.monotonic())
print(sum(waits[1:]) / (ends[-1] - ends[0]))
"""
    variables = os.environ | {"AWS_ENDPOINT_URL": proxy.url}
    by_its_own_clock = float(iobench("profile", "--out", "out", "--", sys.executable, "-c", code, env=variables).out)
    stall = load_result(iobench.folder / "out").metrics["gpu.data_stall"]
    assert stall == pytest.approx(by_its_own_clock, abs=0.05) and stall > 0.5
    model = yaml.safe_load((iobench.folder / "out/training-read.yaml").read_text())
    assert (model["readers"], model["step_time"]) == (4, pytest.approx(0.2, abs=0.06))


@pytest.mark.paced
def test_a_replay_on_a_slow_link_takes_as_long_as_the_job(iobench, bucket, proxy):
    """Both count from the first request. The job's imports take 0.6 s, or 5 s with a cold disk and a busy machine."""
    for index in range(24):
        bucket.put(f"data/{index}", os.urandom(2**20))
    job = [S3_JOB, bucket.name, "--step-time=0.05", "--save=4000000"]
    profile(iobench, *job, endpoint=proxy.url)
    proxy.down.rate = proxy.up.rate = 5e6
    arrivals = []
    proxy.rule = lambda request: arrivals.append(time.monotonic())
    subprocess.run([sys.executable, *job], check=True, env=os.environ | {"AWS_ENDPOINT_URL": proxy.url})
    real = time.monotonic() - arrivals[0]
    # The dataset is uploaded at full speed; only the replay's own write is held to the rate.
    proxy.up.rate = None
    proxy.rule = lambda request: setattr(proxy.up, "rate", 5e6) if "/gpu-" in request.path else None
    replay = iobench("run", "out/pattern.yaml", "--json", *on_s3(bucket, proxy))
    _, start_up, *_ = next(Trace(iobench.folder / "out/trace.bin").records(0))
    assert replay.metrics["elapsed"] - start_up == pytest.approx(real, rel=0.1)
