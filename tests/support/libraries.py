"""Runs real libraries: a loader on the keys of a `training-read` pattern, or one that saves or loads a model."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support import formats

WRITERS = {
    "webdataset": formats.write_tar,
    "webdataset-s3fs": formats.write_tar,
    "hf-datasets": formats.write_parquet,
    "mosaic-streaming": formats.write_mds,
    "litdata": formats.write_litdata,
    "s3torchconnector": formats.write_files,
}
MODULES = ("torch", "webdataset", "datasets", "streaming", "litdata", "s3torchconnector")


def _output_of(job, keys, endpoint, launcher=()):
    done = subprocess.run(
        [*launcher, sys.executable, "-m", f"tests.jobs.{job}", json.dumps(keys)],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"AWS_ENDPOINT_URL": endpoint},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def run_real(keys, endpoint, launcher=()):
    """The job's steps and utilization."""
    return _output_of("library_job", keys, endpoint, launcher)


def run_state_job(endpoint, library, model, url, operations, ranks=1, settings=None):
    """The seconds that each operation took."""
    job = {"library": library, "model": model, "url": str(url), "operations": operations, "ranks": ranks}
    return _output_of("state_job", job | {"settings": settings or {}}, endpoint)
