"""Runs a real loader library on the keys of a `training-read` pattern."""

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


def run_real(keys, endpoint, launcher=()):
    """The job's steps and utilization."""
    done = subprocess.run(
        [*launcher, sys.executable, "-m", "tests.jobs.library_job", json.dumps(keys)],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"AWS_ENDPOINT_URL": endpoint},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])
