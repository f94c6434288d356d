"""The CPU time and start-up of each loader library, on storage that costs next to nothing.

One GPU's loader reads a folder in RAM, and a MinIO in RAM with no proxy. The libraries' measured costs come from here,
and from no run behind a link. Each trial's median counts.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from iobench.base.units import format_rate, format_time
from tests.support import servers
from tests.support.formats import Shape, upload, written
from tests.support.libraries import run_costs_job, writer_for

ROUNDS, BATCH = 3, 32
S3, FOLDER = "S3", "a folder"
# A library, its settings, and where it reads.
LOADERS = [
    *(("webdataset", {}, place) for place in (S3, FOLDER)),
    ("webdataset-s3fs", {}, S3),
    *(("hf-datasets", {"format": name}, place) for name in ("parquet", "jsonl", "arrow") for place in (S3, FOLDER)),
    ("hf-datasets", {"format": "tar"}, FOLDER),
    *((library, {}, place) for library in ("mosaic-streaming", "litdata") for place in (S3, FOLDER)),
    ("mosaic-streaming", {"in_place": True}, FOLDER),
    *((library, {}, S3) for library in ("s3torchconnector", "s3fs", "boto3")),
]
WITHOUT_SHARDS = ("s3torchconnector", "s3fs", "boto3")
# Beside the first, the others have many more samples, bytes and shards.
IN_SHARDS = [Shape(4, 16, 1000), Shape(4, 1024, 1000), Shape(4, 256, 120_000), Shape(48, 4, 1000)]
LOOSE = [Shape(1, 64, 1000), Shape(1, 320, 1000), Shape(1, 128, 500_000)]
# The stepping process takes small batches and large ones. That is the DataLoader's work, whatever the library.
SMALL, LARGE, TAKEN, LONG_STEP = Shape(2, 512, 1000), Shape(2, 256, 1_000_000), 16, 0.06
# So is what each further reader adds to an epoch's start, which is timed with so many. Only the stepping
# thread's CPU counts, since more readers than cores would queue.
MORE_READERS = 4


def medians(endpoint, settings, trials):
    found = run_costs_job({"settings": settings, "trials": trials * ROUNDS}, endpoint)
    return [np.median(found[index :: len(trials)], axis=0) for index in range(len(trials))]


def trial(measure, url, batch_size, readers, step=0.02):
    """The step, in seconds, must be long enough for a reader to have the next batch ready."""
    return {"measure": measure, "url": url, "batch_size": batch_size, "readers": readers, "step": step}


def rate(seconds_a_byte):
    """The time is a difference of noisy ones, and can come out at or below zero."""
    return format_rate(1 / seconds_a_byte) if seconds_a_byte > 0 else "too quick to measure"


def row(server, folder, library, settings, place):
    shapes, bucket, urls = LOOSE if library in WITHOUT_SHARDS else IN_SHARDS, server.new_bucket(), []
    for index, shape in enumerate(shapes):
        data = written(writer_for(library, settings.get("format")), folder / str(index), shape)
        urls.append(upload(bucket, data, str(index)) if place == S3 else str(data))
    trials = [trial("cpu", url, BATCH, 1) for url in urls]
    *cpu, (start, _) = medians(server.url, settings | {"library": library}, [*trials, trial("restart", urls[0], 8, 1)])
    counts = ((shape.shards * shape.per_shard, shape) for shape in shapes)
    amounts = [[1, samples, samples * shape.sample_size, shape.shards][: len(shapes)] for samples, shape in counts]
    # Each has the time of the thread that builds batches, and then that of all.
    _, a_sample, a_byte, *a_shard = np.linalg.solve(amounts, cpu)
    times = (a_sample[1], a_shard[0][1] if a_shard else 0.0, start)
    name = ", ".join([library, *(key if value is True else value for key, value in settings.items())])
    return name, place, *(format_time(max(0.0, one)) for one in times), rate(a_byte[0]), rate(a_byte[1] - a_byte[0])


def of_the_data_loader(server, folder):
    few, many = (
        str(written(writer_for("webdataset"), folder / str(shape.sample_size), shape)) for shape in (SMALL, LARGE)
    )
    trials = [trial("taking", few, TAKEN, 2), trial("taking", many, TAKEN, 2, LONG_STEP)]
    url = str(written(writer_for("webdataset"), folder / "start", IN_SHARDS[0]))
    trials += [trial("restart", url, 8, readers) for readers in (1, MORE_READERS)]
    (small,), (large,), (_, one), (_, more) = medians(server.url, {"library": "webdataset"}, trials)
    a_byte = (large - small) / (TAKEN * LARGE.sample_size)
    return (
        f"Taking a batch costs {format_time(small)}, and its bytes go at {rate(a_byte)}. Each further reader adds "
        f"{format_time((more - one) / (MORE_READERS - 1))} to the start."
    )


def print_table(ram, only=()):
    print("\n| Library | On | A sample | A shard | Start, with one reader | Copying | Fetching |")
    print(f"|{'---|' * 7}")
    folder = ram / "loader-costs"
    for loader in LOADERS:
        if not only or loader[0] in only:
            with servers.start_minio(folder / "store") as server:
                print(f"| {' | '.join(row(server, folder, *loader))} |", flush=True)
            shutil.rmtree(folder)
    with servers.start_minio(folder / "store") as server:
        print(f"\n{of_the_data_loader(server, folder)}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    servers.isolate_environment()
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        print_table(Path(scratch), sys.argv[1:])
