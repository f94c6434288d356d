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
# Those of the libraries that a profile does not recognise, and of Hugging Face's formats.
MORE_WRITERS = {
    "s3fs": formats.write_files,
    "boto3": formats.write_files,
    "parquet": formats.write_parquet,
    "jsonl": formats.write_json_lines,
    "arrow": formats.write_arrow,
    "tar": formats.write_tar,
}
MODULES = ("torch", "webdataset", "datasets", "streaming", "litdata", "s3torchconnector")
STATE_MODULES = ("torch", "s3torchconnector", "tenacity", "safetensors", "tensorizer", "runai_model_streamer")


def writer_for(library, format_=None):
    return (WRITERS | MORE_WRITERS)[format_ or library]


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


def run_costs_job(job, endpoint):
    return _output_of("loader_costs_job", job, endpoint)


def run_state_job(endpoint, library, model, url, operations, ranks=1, settings=None):
    """For each operation, its `seconds` and the `cpu` time of its main thread."""
    job = {"library": library, "model": model, "url": str(url), "operations": operations, "ranks": ranks}
    return _output_of("state_job", job | {"settings": settings or {}}, endpoint)


def transformer(hidden_size, ffn_size, layers, vocabulary, precision="fp32", optimizer_bytes=8):
    shape = {"hidden_size": hidden_size, "ffn_size": ffn_size, "layers": layers, "vocabulary": vocabulary}
    return shape | {"heads": 4, "kv_heads": 2, "precision": precision, "optimizer_bytes": optimizer_bytes}


def stored_weights(endpoint, bucket, folder, library, model):
    """The URL of a file of weights that the library itself wrote."""
    file = Path(folder) / f"{library}.safetensors"
    run_state_job(endpoint, library, model, file, ["write"])
    bucket.put(f"real/{file.name}", file.read_bytes())
    file.unlink()
    return f"s3://{bucket.name}/real/{file.name}"


def one_save(library, model, gpus, settings=None, **keys):
    """The keys of a `checkpoint` pattern that saves and restores as `run_state_job` does."""
    named = {"name": library, **(settings or {})}
    once = {"count": 1, "interval": 0, "probes": False}
    return {"pattern": "checkpoint", "library": named, "model": model, "gpus": gpus} | once | keys


def one_load(library, model, settings=None, **keys):
    named = {"name": library, **(settings or {})}
    return {"pattern": "model-load", "library": named, "model": model, "probes": False} | keys
