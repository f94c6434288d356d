"""Each real loader library beside its imitation, on the same dataset and behind the same proxy.

iobench runs both: the library as the user's own code, and then the imitation. No imitation was tuned on these cases.
"""

import contextlib
import json
import os
import shutil
import sys
import tempfile
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from tests.support import servers
from tests.support.command import PROGRAM_WITHOUT_HTML, Command
from tests.support.formats import Shape, upload, written
from tests.support.libraries import writer_for
from tests.support.paths import ROOT
from tests.support.proxy import Proxy

REAL_LOADERS = ROOT / "tests" / "jobs" / "real_loaders.py"
# In points of utilization: the goal for 85 cases in 100, and a distance that none should exceed.
CLOSE, FARTHEST = 3, 6


class Link(NamedTuple):
    # In bytes a second: for all connections together, and for each.
    total: float | None
    each: float | None
    delay: float


# `open` has no proxy. On `disk`, the dataset is a folder.
OPEN, DISK = "open", "disk"
LINKS = {"narrow": Link(22e6, None, 0.004), "far": Link(None, 7e6, 0.022), "both": Link(30e6, 12e6, 0.009)}


class Data(NamedTuple):
    name: str
    format: str
    shape: Shape


class Case(NamedTuple):
    data: Data
    library: str
    link: str
    # Keys of the pattern, and the library's own.
    keys: dict
    settings: dict = {}  # noqa: RUF012
    columns: list | None = None

    @property
    def title(self):
        shown = self.settings | {key: self.keys[key] for key in ("gpus", "epochs") if key in self.keys}
        shown |= {"columns": len(self.columns)} if self.columns else {}
        return ", ".join([self.library, *(f"{key}: {json.dumps(value)}" for key, value in shown.items())])


def loop(batch_size, step_time, readers=2, **more):
    return {"batch_size": batch_size, "step_time": step_time, "readers": readers} | more


PHOTOS, TEXTS, OBJECTS = Shape(12, 96, 85_000), Shape(8, 1200, 3000), Shape(1, 480, 70_000)
STEADY, QUICK, BRISK = loop(12, 0.035), loop(32, 0.012), loop(6, 0.018, readers=3)
TWO_GPUS, TWO_EPOCHS = loop(8, 0.05, gpus=2), loop(24, 0.035, epochs=2)
# For one object a sample.
SINGLY, SINGLY_ON_TWO = loop(6, 0.04, readers=3), loop(4, 0.06, gpus=2)


def on(name, format_, shape, *cases):
    return [Case(Data(name, format_, shape), *case) for case in cases]


CASES = [
    *on(
        "Photos, tar",
        "tar",
        PHOTOS,
        ("webdataset", "narrow", STEADY),
        ("webdataset", "far", STEADY, {"shuffle_buffer": 300}),
        ("webdataset", "both", TWO_GPUS),
        ("webdataset", OPEN, TWO_EPOCHS),
        ("webdataset", DISK, BRISK),
        ("webdataset-s3fs", "both", STEADY),
        ("webdataset-s3fs", "narrow", TWO_GPUS, {"shuffle_buffer": 150}),
        ("webdataset-s3fs", OPEN, BRISK),
        ("hf-datasets", DISK, STEADY),
    ),
    *on(
        "Texts, tar",
        "tar",
        TEXTS,
        ("webdataset", OPEN, QUICK),
        ("webdataset", DISK, QUICK, {"shuffle_buffer": 2000}),
    ),
    *on(
        "Photos, Parquet",
        "parquet",
        PHOTOS,
        ("hf-datasets", "narrow", STEADY),
        ("hf-datasets", "both", STEADY, {"shuffle_buffer": 120}),
        ("hf-datasets", "far", TWO_GPUS),
        ("hf-datasets", "both", TWO_EPOCHS),
        ("hf-datasets", "far", STEADY, {}, ["text"]),
        ("hf-datasets", DISK, BRISK),
    ),
    *on("Texts, Parquet", "parquet", TEXTS, ("hf-datasets", OPEN, QUICK)),
    *on(
        "Photos, JSON Lines",
        "jsonl",
        PHOTOS,
        ("hf-datasets", "both", STEADY),
        ("hf-datasets", "narrow", STEADY, {"shuffle_buffer": 200}),
    ),
    *on("Texts, JSON Lines", "jsonl", TEXTS, ("hf-datasets", DISK, QUICK)),
    *on(
        "Photos, Arrow",
        "arrow",
        PHOTOS,
        ("hf-datasets", "narrow", STEADY),
        ("hf-datasets", "far", TWO_GPUS, {"shuffle_buffer": 80}),
    ),
    *on(
        "Photos, MDS",
        "mosaic-streaming",
        PHOTOS,
        ("mosaic-streaming", "narrow", STEADY),
        ("mosaic-streaming", "both", TWO_GPUS),
        ("mosaic-streaming", "far", STEADY, {"shuffle": True}),
        ("mosaic-streaming", OPEN, TWO_EPOCHS),
        ("mosaic-streaming", DISK, BRISK),
        ("mosaic-streaming", DISK, STEADY, {"in_place": True}),
    ),
    *on(
        "Small chunks",
        "litdata",
        Shape(160, 12, 60_000),
        ("litdata", "narrow", loop(20, 0.035)),
        ("litdata", "far", loop(20, 0.035)),
        ("litdata", OPEN, loop(10, 0.02)),
        ("litdata", DISK, loop(10, 0.04, gpus=2)),
    ),
    *on(
        "Objects",
        "boto3",
        OBJECTS,
        ("s3torchconnector", "both", SINGLY),
        ("s3torchconnector", OPEN, loop(4, 0.03)),
        ("s3fs", "narrow", SINGLY),
        ("s3fs", "both", SINGLY_ON_TWO),
        ("s3fs", OPEN, loop(4, 0.03)),
        ("boto3", "far", SINGLY),
        ("boto3", "both", SINGLY_ON_TWO),
        ("boto3", OPEN, loop(8, 0.03, epochs=2)),
    ),
]


@contextlib.contextmanager
def endpoint_of(server, link):
    if not isinstance(link, Link):
        yield server.url
        return
    with Proxy(server.url) as proxy:
        proxy.down.rate, proxy.stream_rate, proxy.delay = link
        yield proxy.url


def compared(iobench, case, url, target, ram):
    """The metrics of the real library and of its imitation."""
    columns = {"columns": case.columns} if case.columns else {}
    pattern = {"pattern": "training-read", "target": target, "probes": False} | case.keys
    with tempfile.TemporaryDirectory(dir=ram) as cache:
        settings = {"library": case.library, "format": case.data.format, "cache": cache} | case.settings | columns
        env = os.environ | {"LOADER_SETTINGS": json.dumps(settings), "PYTHONPATH": str(ROOT)}
        code = {"code": {"loader": "loader"}, "dataset": {"url": url}}
        real = iobench.run(pattern | code, "--code", REAL_LOADERS, env=env).metrics
    imitation = {"library": {"name": case.library, **case.settings}, "dataset": {"url": url, **columns}}
    return real, iobench.run(pattern | imitation).metrics


def rows(iobench, ram, cases, links):
    for data, own in groupby(cases, key=lambda case: case.data):
        folder = written(writer_for(data.format), iobench.folder / "loader-data", data.shape)
        # Bytes that are still on their way to the disk cannot be evicted.
        os.sync()
        with servers.start_minio(ram / "loader-store") as server:
            bucket = server.new_bucket()
            on_s3 = upload(bucket, folder, "data")
            for case in own:
                with endpoint_of(server, links.get(case.link)) as endpoint:
                    on_disk = (str(folder), str(iobench.folder / "loader-target"))
                    url, target = on_disk if case.link == DISK else (on_s3, bucket.target(endpoint))
                    yield case, *compared(iobench, case, url, target, ram)
        shutil.rmtree(folder)
        shutil.rmtree(ram / "loader-store")


def print_table(iobench, ram, cases=CASES, links=LINKS):
    """The folders are in that of `iobench`, which must be on a disk."""
    iobench = Command(iobench.folder)
    iobench.program, errors = PROGRAM_WITHOUT_HTML, []
    print("\n| Dataset | Library | Link | Real | iobench | Difference, points | First batch: real, and iobench |")
    print(f"|{'---|' * 7}")
    for case, *sides in rows(iobench, ram, cases, links):
        real, ours = (metrics["gpu.utilization"] for metrics in sides)
        errors.append(100 * abs(ours - real))
        first = ", ".join(f"{metrics['loader.first_batch_time']:.2f} s" for metrics in sides)
        cells = (case.data.name, case.title, case.link, f"{real:.1%}", f"{ours:.1%}", f"{100 * (ours - real):+.1f}")
        print(f"| {' | '.join(cells)} | {first} |", flush=True)
    close, near = (sum(error <= limit for error in errors) for limit in (CLOSE, FARTHEST))
    print(f"\nOf {len(errors)} cases, {close} are within {CLOSE} points and {near} within {FARTHEST}.")


if __name__ == "__main__":
    servers.isolate_environment()
    with tempfile.TemporaryDirectory(dir="/dev/shm") as in_ram, tempfile.TemporaryDirectory() as on_a_disk:
        chosen = [case for case in CASES if case.library in (sys.argv[1:] or [case.library])]
        print_table(Command(on_a_disk), Path(in_ram), chosen)
