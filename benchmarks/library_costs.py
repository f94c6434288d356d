"""The CPU time of each checkpoint and model-load library, on storage that costs next to nothing.

One rank works on a folder in RAM, and on a MinIO in RAM with no proxy. The defaults of the libraries' keys come from
here, and from no run behind a link.
"""

import shutil
from functools import partial
from statistics import median

from benchmarks import dcp_planning
from iobench.analysis.models.spec import ModelSpec
from iobench.base.units import format_rate, format_time
from tests.jobs.megatron_job import time_megatron
from tests.support import servers
from tests.support.libraries import one_save, run_state_job, stored_weights, time_state_job, transformer

ROUNDS = 3
# Beside the first, the second has many more tensors, and the third many more bytes.
TINY, MANY, LARGE = transformer(16, 16, 1, 16), transformer(16, 16, 61, 16), transformer(1536, 4096, 1, 4096)
MORE_TENSORS = 60 * 9 * 3
NO_CPU = {"save_tensor_time": 0, "restore_tensor_time": 0, "save_rate": 1e15, "restore_rate": 1e15}
OURS = {"save": "checkpoint.blocked_time", "restore": "restore.time"}
# Megatron's pieces in a layer, as iobench counts them: those saved, and the weights among them.
PIECES, WEIGHTS = 9 + 3 * 6, 9
MEGATRON_LAYERS, MEGATRON_STAGES, MEGATRON_ROUNDS = 41, 6, 5
# What a few more replicas add is lost in the noise.
MORE_REPLICAS = 20


def medians(measure):
    found = [measure() for _ in range(ROUNDS)]
    return {key: median(one[key] for one in found) for key in found[0]}


def rate(size, seconds):
    """The time is a difference of noisy ones, and can come out at or below zero."""
    return format_rate(size / seconds) if seconds > 0 else "too quick to measure"


def beyond_the_requests(iobench, endpoint, library, model, url, target):
    """The connector works while its requests run, so its own thread is timed. The others stop for each request."""
    real = time_state_job(endpoint, library, model, url, ["save", "async", "restore"])
    if library == "dcp-s3torchconnector":
        return {operation: times["cpu"] for operation, times in real.items()}
    ours = iobench.run(one_save(library, model, 1, NO_CPU, target=target)).metrics
    return {operation: times["seconds"] - ours.get(OURS.get(operation), 0) for operation, times in real.items()}


def save_rows(iobench, server, bucket, folder):
    size = ModelSpec.model_validate(LARGE).state_bytes
    places = {"S3": (f"s3://{bucket.name}/real", bucket.target()), "a folder": (folder, str(folder / "ours"))}
    for library in ("dcp", "dcp-s3torchconnector", "torch-save"):
        for place in ["S3"] if library == "dcp-s3torchconnector" else places:
            tiny, many, large = (
                medians(partial(beyond_the_requests, iobench, server.url, library, model, *places[place]))
                for model in (TINY, MANY, LARGE)
            )
            for operation, least in tiny.items():
                each = format_time((many[operation] - least) / MORE_TENSORS)
                yield library, place, operation, format_time(least), each, rate(size, large[operation] - least)


def load_rows(server, bucket, folder):
    size = ModelSpec.model_validate(LARGE).weight_bytes

    def load(library, model):
        if library == "safetensors":
            run_state_job(server.url, library, model, url := folder / "weights", ["write"])
        else:
            url = stored_weights(server.url, bucket, folder, library, model)
        return medians(lambda: time_state_job(server.url, library, model, url, ["load"])["load"])

    for library in ("tensorizer", "runai-streamer", "safetensors"):
        tiny, large = load(library, TINY), load(library, LARGE)
        place = "a folder" if library == "safetensors" else "S3"
        yield library, place, "load", format_time(tiny["seconds"]), "", rate(size, large["cpu"] - tiny["cpu"])


def megatron_rows(iobench, folder):
    """Planning is what the first rank's CPU time gains as the job gets more stages, or more replicas, of one size."""

    def real(model, ranks=1, rounds=MEGATRON_ROUNDS, **split):
        return time_megatron(model | split, ranks, folder, works, rounds=rounds)

    works, layers, more = ["save", "save_in_background", "restore"], MEGATRON_LAYERS, MEGATRON_STAGES - 1
    shape = transformer(64, 64, 1, 64, "bf16", 12) | {"zero_stage": 1}
    large = shape | transformer(1536, 4096, 1, 4096, "bf16", 12)
    tiny, many, big = real(shape), real(shape, layers=layers), real(large)
    stages = real(shape, MEGATRON_STAGES, layers=MEGATRON_STAGES * layers, pipeline_parallel=MEGATRON_STAGES)
    two, replicas = (real(shape, ranks, ROUNDS, layers=layers) for ranks in (2, 2 + MORE_REPLICAS))
    no_cpu = NO_CPU | dict.fromkeys(("save_start_time", "save_plan_time", "restore_plan_time", "replica_plan_time"), 0)
    pattern = one_save("megatron", large, 1, no_cpu, target=str(folder / "ours"))
    runs = [iobench.run(pattern).metrics for _ in range(ROUNDS)]
    ours = {work: median(run[metric] for run in runs) for work, metric in OURS.items()}
    for work in works:
        copy = (replicas[work]["cpu"] - two[work]["cpu"]) / (MORE_REPLICAS * layers * WEIGHTS)
        planning = (stages[work]["cpu"] - many[work]["cpu"]) / (more * layers * PIECES)
        each = (many[work]["seconds"] - tiny[work]["seconds"]) / ((layers - 1) * PIECES) - planning
        beyond = big[work]["seconds"] - tiny[work]["seconds"] - ours.get(work, 0)
        times = (tiny[work]["seconds"], each, planning - copy * WEIGHTS / PIECES, copy)
        shown = [format_time(seconds) if seconds > 0 else "too quick to measure" for seconds in times]
        yield work, *shown, rate(ModelSpec.model_validate(large).state_bytes, beyond)


def print_megatron_table(iobench, folder):
    print("\n| Megatron's work | At least | For each tensor | Planning a piece | Planning a copy | Rate |")
    print("|---|---|---|---|---|---|")
    for row in megatron_rows(iobench, folder):
        print(f"| {' | '.join(row)} |", flush=True)


def print_table(iobench, ram):
    (folder := ram / "library-costs").mkdir()
    print("\n| Library | On | Work | At least | For each tensor | Rate |\n|---|---|---|---|---|---|")
    with servers.start_minio(folder / "store") as server:
        bucket = server.new_bucket()
        for rows in (save_rows(iobench, server, bucket, folder), load_rows(server, bucket, folder)):
            for row in rows:
                print(f"| {' | '.join(row)} |", flush=True)
    print_megatron_table(iobench, folder)
    shutil.rmtree(folder)
    dcp_planning.print_table()
