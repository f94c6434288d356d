"""The profiler's memory and cost, how well a replay predicts a job's time, and its figures beside real libraries'.

Run it from the repository's root: python -m benchmarks.profiler [memory] [overhead] [replay] [libraries]
It needs strace, minio and `make libraries`, and talks to loopback only.
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path[0] = str(Path(__file__).parent.parent)

CALLS = 5_000_000
TIMED_READS = """
import os, time
file, start = os.open("data", os.O_RDONLY), time.perf_counter()
for _ in range(20_000):
    os.pread(file, 4096, 0)
print((time.perf_counter() - start) / 20_000)
"""


def lines_of_a_long_job():
    """Eight workers that open, read and close a new file for every sample."""
    for pid in range(101, 109):
        yield f"100 1000.000000 clone(child_stack=NULL, flags=SIGCHLD) = {pid} <0.000100>"
    for sample in range(CALLS // 4):
        pid, moment, path = 101 + sample % 8, 1001 + sample * 1e-4, f"/data/class-{sample % 1000}/{sample}.jpg"
        yield f'{pid} {moment:.6f} openat(AT_FDCWD</job>, "{path}", O_RDONLY) = 5<{path}> <0.000020>'
        yield f'{pid} {moment + 1e-4:.6f} read(5<{path}>, ""..., 65536) = 65536 <0.000030>'
        yield f'{pid} {moment + 2e-4:.6f} read(5<{path}>, ""..., 65536) = 40000 <0.000030>'
        yield f"{pid} {moment + 3e-4:.6f} close(5<{path}>) = 0 <0.000010>"


def memory(folder):
    from iobench.commands.profile import save_profile
    from iobench.profiler.recording import Recording
    from iobench.profiler.tracing.launch import Ending
    from iobench.profiler.tracing.tracer import Overhead
    from iobench.results.summary import ProfileSummary
    from iobench.runner.output.result_folder import ResultFolder

    start, recording = time.perf_counter(), Recording(folder, Overhead(0.0, 0.0))
    for line in lines_of_a_long_job():
        recording.feed(line)
    parsed = time.perf_counter()
    result = save_profile(ResultFolder(folder), ProfileSummary(name="long", status="failed"), recording, Ending())
    assert result.metrics["read.bytes"] == CALLS // 4 * 105_536
    print(
        f"{result.summary['profile']['calls']:,} calls on {CALLS // 4:,} files: "
        f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB, "
        f"{parsed - start:.0f} s to parse, {time.perf_counter() - parsed:.0f} s to analyse and report"
    )


def overhead(folder):
    from tests.support.command import Command

    (folder / "data").write_bytes(bytes(4096))
    job = [sys.executable, "-c", TIMED_READS]
    plain = float(subprocess.check_output(job, cwd=folder))
    traced = [float(Command(folder)("profile", "--", *job).out) for _ in range(3)]
    added = sorted((seconds - plain) * 1e6 for seconds in traced)
    print(f"tracing adds {statistics.median(added):.0f} µs to a call ({added[0]:.0f} to {added[-1]:.0f} in 3 runs)")


def replay(folder):
    from tests.jobs import S3_JOB
    from tests.support import servers
    from tests.support.command import Command
    from tests.support.proxy import Proxy

    servers.isolate_environment()
    iobench = Command(folder)
    with servers.start_minio(folder / "minio") as minio, Proxy(minio.url) as proxy:
        bucket, proxy.up = minio.new_bucket(), proxy.down
        for index in range(60):
            bucket.put(f"data/{index}", os.urandom(2**20))
        os.environ["AWS_ENDPOINT_URL"] = proxy.url
        for workers, profiled_rate, rate in ((0, None, 16e6), (2, None, 12e6), (2, 12e6, 60e6)):
            job = [sys.executable, S3_JOB, bucket.name, f"--workers={workers}", "--step-time=0.04"]
            out = folder / f"profile-{workers}-{rate}"
            proxy.down.rate = profiled_rate
            iobench("profile", "--out", out, "--", *job)
            proxy.down.rate, start = rate, time.perf_counter()
            subprocess.run(job, check=True, capture_output=True)
            real = time.perf_counter() - start
            replayed = iobench("run", out / "pattern.yaml", "--target", f"s3://{bucket.name}/replay", "--json")
            elapsed = replayed.metrics["elapsed"]
            profiled = f"at {profiled_rate / 1e6:.0f} MB/s" if profiled_rate else "unthrottled"
            print(
                f"{workers} workers, profiled {profiled}, "
                f"run at {rate / 1e6:.0f} MB/s: job {real:.2f} s, replay {elapsed:.2f} s ({elapsed / real - 1:+.1%})"
            )


def libraries(folder):
    from iobench import load_result
    from tests.support import formats, servers
    from tests.support.command import PROGRAM_WITHOUT_HTML
    from tests.support.libraries import WRITERS, run_real
    from tests.support.proxy import Proxy

    servers.isolate_environment()
    shape = formats.Shape(shards=6, per_shard=80, sample_size=200_000)
    with servers.start_minio(folder / "minio") as minio:
        for library, write in WRITERS.items():
            url = formats.upload(minio.new_bucket(), formats.written(write, folder / library, shape), "data")
            keys = {"library": library, "dataset": {"url": url}, "batch_size": 8, "step_time": 0.06, "readers": 2}
            out = folder / f"profile-{library}"
            with Proxy(minio.url) as proxy:
                proxy.down.rate = 12e6
                real = run_real(keys, proxy.url, [*PROGRAM_WITHOUT_HTML, "profile", "--out", out, "--"])["utilization"]
            metrics = load_result(out).metrics
            print(
                f"{library}: bytes {metrics['read.bytes'] / proxy.bytes_down - 1:+.2%} against the proxy's, "
                f"utilization {100 * (metrics['gpu.utilization'] - real):+.1f} points against the job's own {real:.1%}"
            )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (memory, overhead, replay, libraries)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
