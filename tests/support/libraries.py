"""Runs real libraries: a loader on the keys of a `training-read` pattern, or one that saves or loads a model."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import formats
from tests.support.command import PROGRAM_WITHOUT_HTML, Command
from tests.support.forks import ForkWithTorch
from tests.support.paths import ROOT
from tests.support.servers import free_port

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
_REAL_STATES = ROOT / "tests/jobs/real_states.py"
# The key of `code`, the function, and the metric with its time.
_SAVE, _RESTORE = ("save", "save", "checkpoint.blocked_time"), ("restore", "restore", "restore.time")
_OF_OPERATIONS = {"save": _SAVE, "write": _SAVE, "restore": _RESTORE, "load": _RESTORE}
_OF_OPERATIONS["async"] = ("save", "save_in_background", "checkpoint.blocked_time")


def writer_for(library, format_=None):
    return (WRITERS | MORE_WRITERS)[format_ or library]


def _start(job, *arguments, variables, launcher=()):
    """A job that is timed or watched starts as a real one does. Any other skips its imports."""
    is_plain = "JOB_IS_NOT_TIMED" in os.environ and not launcher
    return (ForkWithTorch if is_plain else subprocess.Popen)(
        [*launcher, sys.executable, "-m", f"tests.jobs.{job}", *arguments],
        cwd=ROOT,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def _finish(process):
    with process:
        try:
            out, err = process.communicate()
        finally:
            process.kill()
    assert process.returncode == 0, err
    return out


def _output_of(job, keys, endpoint, launcher=()):
    process = _start(job, json.dumps(keys), variables={"AWS_ENDPOINT_URL": endpoint}, launcher=launcher)
    return json.loads(_finish(process).splitlines()[-1])


def run_real(keys, endpoint, launcher=()):
    """The job's steps and utilization."""
    return _output_of("library_job", keys, endpoint, launcher)


def run_mapped_job(do, **keys):
    return json.loads(_finish(_start("mapped_job", json.dumps({"do": do, **keys}), variables={})).splitlines()[-1])


def run_transformers_job(cases):
    return json.loads(_finish(_start("transformers_job", json.dumps(cases), variables={})).splitlines()[-1])


def run_costs_job(job, endpoint):
    return _output_of("loader_costs_job", job, endpoint)


def _state_job(endpoint, library, model, url, settings, notes):
    job = {"library": library, "model": model, "url": str(url), "settings": settings or {}, "notes": notes}
    return {"JOB": json.dumps(job), "AWS_ENDPOINT_URL": endpoint, "GLOO_SOCKET_IFNAME": "lo"}


def run_state_job(endpoint, library, model, url, operations, ranks=1, settings=None):
    """Each rank takes the operations in turn, without iobench."""
    functions = [_OF_OPERATIONS[operation][1] for operation in operations]
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as running:
        variables = _state_job(endpoint, library, model, url, settings, folder)
        variables |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "WORLD_SIZE": str(ranks)}
        processes = [_start("real_states", *functions, variables=variables | {"RANK": str(n)}) for n in range(ranks)]
        for process in processes:
            running.callback(process.kill)
        for process in processes:
            _finish(process)


def time_state_job(endpoint, library, model, url, operations, ranks=1, settings=None):
    """For each operation, its `seconds` under iobench, and the `cpu` time of the first rank's main thread."""
    found, in_turn = {}, [operation for operation in operations if operation != "async"]
    for together in filter(None, [in_turn, ["async"] * ("async" in operations)]):
        code = {"state": "state", "save": "no_save"} | dict(_OF_OPERATIONS[operation][:2] for operation in together)
        pattern = {"pattern": "checkpoint", "code": code, "gpus": ranks, "count": 1, "interval": 0, "probes": False}
        with tempfile.TemporaryDirectory() as folder:
            variables = _state_job(endpoint, library, model, url, settings, folder)
            iobench = Command(folder, forked=True)
            iobench.program = PROGRAM_WITHOUT_HTML
            metrics = iobench.run(pattern, "--code", _REAL_STATES, env=os.environ | variables).metrics
            for operation in together:
                _, function, metric = _OF_OPERATIONS[operation]
                found[operation] = {"seconds": metrics[metric], "cpu": float(Path(folder, f"{function}-0").read_text())}
    return found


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
    # That job's tensors are in host memory, so nothing is copied from a GPU.
    once = {"count": 1, "interval": 0, "probes": False, "staging_rate": 1e18}
    return {"pattern": "checkpoint", "library": named, "model": model, "gpus": gpus} | once | keys


def one_load(library, model, settings=None, **keys):
    named = {"name": library, **(settings or {})}
    return {"pattern": "model-load", "library": named, "model": model, "probes": False} | keys
