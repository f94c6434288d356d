"""What `iobench check` says that a host can drive, beside what a flat-out run then reaches."""

from benchmarks import s3
from benchmarks.outside import ON_CLIENT_CORE, ON_TWO_CORES
from benchmarks.speed import SECONDS, Row

WITHIN = 0.25
# By the name of check's figure: its title, and the keys of the run.
LOADS = {
    "large_reads": ("large reads", {}),
    "small_reads": ("4 KiB reads", {"request_size": "4KiB", "access": "random"}),
    "writes": ("writes", {"operation": "write", "object_size": "128MiB", "objects": 4}),
}


def _compare(iobench, where, target, launcher, **keys):
    file = iobench.write(target)
    said = iobench("check", file, "--json", launcher=launcher).json["capacity"]
    for name, (title, own_keys) in LOADS.items():
        pattern = {"pattern": "throughput", "duration": SECONDS, "target": target} | keys | own_keys
        metrics = iobench.run(pattern, launcher=launcher).metrics
        ours = said[name]["possible"] * said[name]["request_bytes"]
        theirs = metrics["write.throughput" if name == "writes" else "read.throughput"]
        yield Row(f"`check`: {title}, {where}", "a flat-out run", None, ours / 1e9, theirs / 1e9, within=WITHIN)
        if "endpoint" in target:
            # The store has a core of its own, and may be the limit of both.
            reached = said[name]["reached"] * said[name]["request_bytes"]
            yield Row(f"What it reached, {title}", "a flat-out run", None, reached / 1e9, theirs / 1e9, within=WITHIN)


def rows(iobench, ram, disk):
    folder, files = {"url": str(ram / "capacity")}, {"objects": 4, "object_size": "256MiB"}
    yield from _compare(iobench, "in RAM, one core", folder, ON_CLIENT_CORE, **files)
    yield from _compare(iobench, "in RAM, two cores", folder, ON_TWO_CORES, **files)
    with s3.store(ram, False, s3.start_bare_store) as (bucket, _):
        objects = {"objects": 32, "object_size": "16MiB", "concurrency": 16}
        yield from _compare(iobench, "a bare store, one core", bucket.target(), ON_CLIENT_CORE, **objects)
