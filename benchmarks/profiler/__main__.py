"""The profiler's accuracy on real jobs, and its cost. It needs strace, minio, FUSE and `make bench`'s packages."""

import tempfile
from pathlib import Path

import click

from benchmarks.profiler import costs, jobs, patterns
from tests.support import servers

PARTS = {
    "jobs": jobs.unedited,
    "pid": jobs.running,
    "maps": jobs.maps,
    "patterns": patterns.written,
    "replay": patterns.replay,
    "overhead": costs.overhead,
    "memory": costs.memory,
}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--scale", default=1.0, help="Multiplies the step times, and divides the batches' delays.")
@click.option("--only", default="", help="Only the cases with this in their names.")
def main(parts, scale, only):
    servers.isolate_environment()
    for name in parts or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[name](Path(folder), scale, only)
        print()


if __name__ == "__main__":
    main()
