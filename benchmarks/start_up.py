"""The time that a command spends around its measurement. Each function yields one round's rows."""

import os
import shutil
import subprocess
import time

from benchmarks.speed import Row
from tests.support import servers

MANY, FEW, A_CLASS = 100_000, 1000, 100
MORE_TESTS = 5
IMAGE = b"\xff\xd8\xff\xe0" + bytes(2000)
READING = {"pattern": "training-read", "steps": 20, "step_time": "20ms"}
GENERATED = {"shards": 8, "samples_per_shard": 128, "sample_size": "16KiB"}
SHORT_TEST = {"pattern": "training-read", "dataset": GENERATED, "steps": 10, "step_time": "10ms"}


def seconds_of(work, *arguments, **options):
    start = time.monotonic()
    work(*arguments, **options)
    return time.monotonic() - start


def around_measurement(iobench, dataset, **keys):
    start = time.monotonic()
    metrics = iobench.run(READING | {"dataset": dataset} | keys).metrics
    return time.monotonic() - start - metrics["elapsed"]


def listing_time(*command):
    return seconds_of(subprocess.run, command, check=True, stdout=subprocess.DEVNULL)


def names(count, in_classes):
    return (f"n{number // A_CLASS:08d}/" * in_classes + f"image_{number:08d}.JPEG" for number in range(count))


def made_once(folder, paths, content):
    """It stays for the later rounds."""
    if not folder.exists():
        for path in paths:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content)
        os.sync()
    return folder


def rows_for_many(what, lister, many, few, listing):
    """No listing of a local folder outweighs a command's fixed cost, so the second row leaves that out."""
    yield Row(f"Time around the measurement, {MANY:,} {what}", lister, 1.5, many, listing, "s", at_most=True)
    yield Row(f"What they add to a run on {FEW:,}, {what}", lister, 1.5, many - few, listing, "s", at_most=True)


def one_more_test(iobench, disk):
    """Both times include the test's own 0.1 s of steps."""

    def contract_time(count):
        tests = [{"name": f"Test {n}", "run": SHORT_TEST, "require": {"requests.errors": "<= 0"}} for n in range(count)]
        return seconds_of(iobench, "validate", iobench.write({"contract": "Short", "repeats": 1, "tests": tests}), *at)

    at = ("--target", disk / "short")
    extra = (contract_time(1 + MORE_TESTS) - contract_time(1)) / MORE_TESTS
    whole = seconds_of(iobench, "run", iobench.write(SHORT_TEST), *at)
    yield Row("One more short test in a contract", "`iobench run` of it", 0.25, extra, whole, "s", at_most=True)


def in_folders(iobench, disk):
    few = around_measurement(iobench, {"url": str(made_once(disk / "few", names(FEW, True), IMAGE))})
    for what, in_classes, keys in (
        ("images in class folders", True, {}),
        ("`raw` files in one folder", False, {"format": "raw"}),
    ):
        folder = made_once(disk / f"many-{in_classes}", names(MANY, in_classes), IMAGE)
        many = around_measurement(iobench, {"url": str(folder)} | keys)
        yield from rows_for_many(what, "`find`", many, few, listing_time("find", folder, "-printf", "%s %p\n"))


def rows(iobench, ram, disk):
    yield Row("`iobench --help`", "0.3 s", 1, seconds_of(iobench, "--help"), 0.3, "s", at_most=True)
    yield from one_more_test(iobench, disk)
    yield from in_folders(iobench, disk)


def on_minio(iobench, ram, disk):
    """Uploads would take minutes. MinIO keeps a small object in one file, without its name, so that is copied."""
    with servers.start_minio(ram / "listed") as server:
        bucket = server.new_bucket()
        bucket.put("model", IMAGE)
        stored = ram / "listed/data" / bucket.name
        model, times = (stored / "model/xl.meta").read_bytes(), {}
        for count in (FEW, MANY):
            made_once(stored / str(count), (f"{name}/xl.meta" for name in names(count, True)), model)
            dataset = {"url": f"s3://{bucket.name}/{count}"}
            # MinIO keeps up with such small batches. After a stall, probes would go on measuring.
            times[count] = around_measurement(iobench, dataset, target=bucket.target(), batch_size=4)
        listing = listing_time("s5cmd", "--endpoint-url", server.url, "ls", f"s3://{bucket.name}/{MANY}/*")
    shutil.rmtree(ram / "listed")
    yield from rows_for_many("images in class folders on MinIO", "s5cmd", times[MANY], times[FEW], listing)
