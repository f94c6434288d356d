"""Each real checkpoint and model-load library beside its imitation, with the same model and behind the same link."""

import shutil
from functools import partial
from itertools import product
from statistics import median

from benchmarks.libraries import Link
from tests.jobs.megatron_job import time_megatron
from tests.support import namespaces, servers
from tests.support.libraries import one_load, one_save, stored_weights, time_state_job, transformer
from tests.support.proxy import Proxy

LINKS = {"A": Link(40e6, None, 0.002), "B": Link(None, 10e6, 0.030), "C": Link(26e6, 16e6, 0.012)}
# The model was chosen after the schedules and the CPU times were final.
MODEL = transformer(512, 1536, 2, 12_000, "bf16", 12)
# The ranks that save it, and the other number that restore it.
RANKS = (3, 2)
# In shares of the real time: the goal for nine cases in ten, and for all.
CLOSE, FARTHEST = 0.15, 0.25
SAVING = ("dcp", "dcp-s3torchconnector", "torch-save")
LOADING = ("tensorizer", "runai-streamer")
# Weights alone are a small part of a state, so a model is loaded with this many times the layers.
MORE_LAYERS = 3
# One run of a real library can be half a second off the next, which is too much of a time below this many seconds.
SHORT, ROUNDS = 3, 3
# The default is that of a GPU host. This is what `library-costs` gives on the benchmark machine.
HOST_COPY_RATE = "320MB/s"
# Megatron's model was chosen after its CPU times were final. Each case has its ranks, its split and its settings.
MEGATRON_MODEL = transformer(384, 1280, 4, 9600, "bf16", 12) | {"zero_stage": 1}
MEGATRON_CASES = {
    "3 replicas": (3, {}, {}),
    "2 replicas of 2 tensor ranks, parallel load": (4, {"tensor_parallel": 2}, {"fully_parallel_load": True}),
    "2 stages": (2, {"pipeline_parallel": 2}, {}),
}
# Bytes a second of the mount's network.
MEGATRON_RATES = (40e6, 160e6)


def steady(measure):
    """The rows that `measure` gives. If its first real time is short, they are the medians of several rounds."""
    first = list(measure())
    _, seconds, _ = first[0]
    more = [list(measure()) for _ in range(ROUNDS - 1)] if seconds < SHORT else []
    for rounds in zip(first, *more, strict=True):
        works, real, ours = zip(*rounds, strict=True)
        yield works[0], median(real), median(ours)


def saves(iobench, endpoint, url, target, library, model, ranks, other_ranks):
    """Yields each operation's name, the real seconds and iobench's."""
    real = partial(time_state_job, endpoint, library, model, url)
    theirs = real(["save", "restore"], ranks)
    ours = iobench.run(one_save(library, model, ranks, target=target)).metrics
    yield "save", theirs["save"]["seconds"], ours["checkpoint.blocked_time"]
    yield "restore", theirs["restore"]["seconds"], ours["restore.time"]
    if library != "torch-save":
        in_background = one_save(library, model, ranks, target=target, restore_gpus=other_ranks, mode="async")
        ours = iobench.run(in_background, "--set", f"library.host_copy_rate={HOST_COPY_RATE}").metrics
        theirs = real(["restore"], other_ranks)
        yield f"restore on {other_ranks}", theirs["restore"]["seconds"], ours["restore.time"]
        yield "async", real(["async"], ranks)["async"]["seconds"], ours["checkpoint.blocked_time"]


def load(iobench, endpoint, url, target, library, model):
    real = time_state_job(endpoint, library, model, url, ["load"])["load"]["seconds"]
    yield "load", real, iobench.run(one_load(library, model, target=target)).metrics["model_load.time"]


def for_loading(model):
    return model | {"layers": MORE_LAYERS * model["layers"]}


def on_s3(iobench, folder, link, model, *ranks):
    with servers.start_minio(folder / "store") as server, Proxy(server.url) as proxy:
        bucket = server.new_bucket()
        proxy.down.rate, proxy.stream_rate, proxy.delay = link
        proxy.up.rate, proxy.upload_rate = link.total, link.each
        target = bucket.target(proxy.url)
        for library in SAVING:
            url = f"s3://{bucket.name}/{library}"
            for row in steady(partial(saves, iobench, proxy.url, url, target, library, model, *ranks)):
                yield library, *row
        proxy.up.rate = proxy.upload_rate = None
        for library in LOADING:
            url = stored_weights(server.url, bucket, folder, library, for_loading(model))
            for row in steady(partial(load, iobench, proxy.url, url, target, library, for_loading(model))):
                yield library, *row


def with_megatron(iobench, mount, ranks, split, settings):
    model = MEGATRON_MODEL | split
    real = time_megatron(model, ranks, mount, ["save", "restore", "save_in_background"], settings)
    pattern = one_save("megatron", model, ranks, settings, target=str(mount / "ours"))
    ours, in_background = (iobench.run(pattern | keys).metrics for keys in ({}, {"mode": "async", "restore": False}))
    yield "save", real["save"]["seconds"], ours["checkpoint.blocked_time"]
    yield "restore", real["restore"]["seconds"], ours["restore.time"]
    yield "async", real["save_in_background"]["seconds"], in_background["checkpoint.blocked_time"]


def print_megatron_table(iobench, folder):
    """It is imitated on folders alone, so it uses a MooseFS."""
    print("\n| Network | Megatron's job | Work | Real | iobench | Difference |\n|---|---|---|---|---|---|")
    for rate, (name, case) in product(MEGATRON_RATES, MEGATRON_CASES.items()):
        folder.mkdir()
        with namespaces.moosefs(folder, rate=rate) as (mount, _):
            for work, real, ours in steady(partial(with_megatron, iobench, mount, *case)):
                cells = f"{real:.2f} s | {ours:.2f} s | {ours / real - 1:+.0%}"
                print(f"| {rate / 1e6:g} MB/s | {name} | {work} | {cells} |", flush=True)
        shutil.rmtree(folder)


def print_table(iobench, ram):
    print("\n| Link | Library | Work | Real | iobench | Difference |\n|---|---|---|---|---|---|")
    errors, folder = [], ram / "checkpoints"
    for name, link in LINKS.items():
        folder.mkdir()
        for library, work, real, ours in on_s3(iobench, folder, link, MODEL, *RANKS):
            errors += [] if work == "async" else [abs(ours / real - 1)]
            cells = f"{real:.2f} s | {ours:.2f} s | {ours / real - 1:+.0%}"
            print(f"| {name} | {library} | {work} | {cells} |", flush=True)
        shutil.rmtree(folder)
    close, near = (sum(error <= limit for error in errors) for limit in (CLOSE, FARTHEST))
    print(f"\nOf {len(errors)} cases without async, {close} are within {CLOSE:.0%} and {near} within {FARTHEST:.0%}.")
    print_megatron_table(iobench, folder)
