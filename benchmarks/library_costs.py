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
from tests.support import servers
from tests.support.libraries import one_save, run_state_job, stored_weights, time_state_job, transformer

ROUNDS = 3
# Beside the first, the second has many more tensors, and the third many more bytes.
TINY, MANY, LARGE = transformer(16, 16, 1, 16), transformer(16, 16, 61, 16), transformer(1536, 4096, 1, 4096)
MORE_TENSORS = 60 * 9 * 3
NO_CPU = {"save_tensor_time": 0, "restore_tensor_time": 0, "save_rate": 1e15, "restore_rate": 1e15}
OURS = {"save": "checkpoint.blocked_time", "restore": "restore.time"}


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


def print_table(iobench, ram):
    (folder := ram / "library-costs").mkdir()
    print("\n| Library | On | Work | At least | For each tensor | Rate |\n|---|---|---|---|---|---|")
    with servers.start_minio(folder / "store") as server:
        bucket = server.new_bucket()
        for rows in (save_rows(iobench, server, bucket, folder), load_rows(server, bucket, folder)):
            for row in rows:
                print(f"| {' | '.join(row)} |", flush=True)
    shutil.rmtree(folder)
    dcp_planning.print_table()
