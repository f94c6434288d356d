"""Holds the needs and the projections against real runs behind a throttled link, and prints a table of each."""

import json
import random
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import click
import yaml

from tests.support import servers
from tests.support.command import PROGRAM_WITHOUT_HTML, Command
from tests.support.proxy import Fault, Proxy

LOADERS = (None, "webdataset", "webdataset-s3fs", "hf-datasets", "litdata", "mosaic-streaming", "s3torchconnector")
SAVERS = (None, "torch-save", "dcp", "dcp-s3torchconnector")
# In points: of a need from its goal, and of a projection from the real run.
NEED_WITHIN, PROJECTION_WITHIN = 2, 3
LESS = 0.8
# In seconds. A link that saves up more credit than this carries a short burst faster than its rate.
CATCH_UP = 0.004
LARGER_JOBS = (8, 32)


def call(folder, *arguments):
    command = Command(Path(folder))
    command.program = PROGRAM_WITHOUT_HTML
    outcome = command(*arguments, "--json", expect=None, timeout=900)
    assert outcome.out, outcome.err
    return json.loads(outcome.out)


def run_behind(server, pattern, rate, wait=None):
    """The run's summary. A loader's dataset is written at full speed."""
    with Proxy(server.url) as proxy, tempfile.TemporaryDirectory() as folder:
        proxy.down.rate, proxy.down.catch_up = rate, CATCH_UP
        proxy.up.rate = rate if pattern["pattern"] == "checkpoint" else None
        if wait:
            proxy.rule = lambda request: Fault(delay=wait()) if request.method != "PUT" else None
        target = server.new_bucket().target(proxy.url)
        Path(folder, "run.yaml").write_text(json.dumps(pattern | {"target": target, "processes": 1}))
        return call(folder, "run", "run.yaml", "--out", "result")


def drawn_loader(draw, library):
    """Small enough for one proxy in Python, with batches of several of the pieces that it sends."""
    batch_size, step_time = draw.choice([2, 4]), draw.choice([0.06, 0.08, 0.1])
    batches = draw.choice([1, 2] if library == "litdata" else [4, 6, 10])
    per_shard = 1 if library == "s3torchconnector" else batches * batch_size
    sample_size = draw.choice([150_000, 200_000, 260_000]) // batch_size
    dataset = {"shards": 64, "samples_per_shard": per_shard, "sample_size": sample_size}
    keys = {"batch_size": batch_size, "step_time": step_time, "readers": draw.choice([1, 2]), "dataset": dataset}
    return {"pattern": "training-read", "gpus": 2} | keys | ({"library": library} if library else {})


def drawn_saves(draw, library, mode):
    """The job fails and restarts so often that a few seconds of a save decide its goodput."""
    job = {"gpus": 2, "mttf": draw.choice([150, 200, 300]), "restart": 1}
    keys = {"size_per_gpu": draw.choice([12, 20, 30]) * 10**6, "mode": mode, "count": 2, "interval": 1, "job": job}
    return {"pattern": "checkpoint", "gpus": 2} | keys | ({"library": library} if library else {})


def try_need(server, seed, case):
    """The contract's first test, on the rate that is needed and on less."""
    library, mode = case
    draw = random.Random(f"{seed} {case}")
    pattern = drawn_saves(draw, library, mode) if mode else drawn_loader(draw, library) | {"job": {"gpus": 2}}
    goal = draw.choice([0.8, 0.85] if mode else [0.9, 0.95])
    flag, metric, need = ("--goodput", "job.goodput", "write") if mode else ("--utilization", "gpu.utilization", "read")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.yaml").write_text(json.dumps(pattern))
        flags = ("--target", "s3://any/x", flag, str(goal), "--out", "contract.yaml")
        rate = call(folder, "needs", "job.yaml", *flags)["metrics"][f"need.{need}_throughput"]
        test = yaml.safe_load(Path(folder, "contract.yaml").read_text())["tests"][0]["run"] | {"probes": False}
    just, less = (run_behind(server, test, share * rate)["metrics"][metric] for share in (1, LESS))
    holds = abs(just - goal) <= NEED_WITHIN / 100 and less < goal
    what = f"{mode} saves" if mode else "reads"
    row = f"| {library or 'none'} | {what} | {goal:.0%} | {just:.1%} | {less:.1%} | {'yes' if holds else '**no**'} |"
    print(row, file=sys.stderr)
    return row


def drawn_wait(draw):
    """Its name, and a function that gives a request's wait."""
    usual = draw.choice([0.005, 0.015, 0.03])
    kinds = {
        "none": None,
        "fixed": lambda: usual,
        "log-normal": lambda: usual * draw.lognormvariate(0, 0.8),
        "rare slow": lambda: 10 * usual if draw.random() < 0.02 else usual,
    }
    return draw.choice(list(kinds.items()))


def try_projection(server, seed, number):
    draw = random.Random(f"{seed} {number}")
    library = LOADERS[number % len(LOADERS)]
    pattern, (kind, wait) = drawn_loader(draw, library), drawn_wait(draw)
    dataset, readers = pattern["dataset"], pattern["readers"]
    per_step = pattern["batch_size"] * dataset["sample_size"]
    feeds = draw.choice([3, 5, 7, 12, 20, 28])
    rate = feeds * per_step / pattern["step_time"]

    def on(gpus, steps):
        # litdata has 16 shards for each reader before its first step, which a short run would show.
        shards = max(steps * pattern["batch_size"] // dataset["samples_per_shard"] // readers, 1)
        shards = max(shards, round(400 * min(1, feeds / gpus)) * (library == "litdata"))
        return pattern | {"gpus": gpus, "dataset": dataset | {"shards": gpus * readers * shards}}

    rows = []
    for gpus in LARGER_JOBS:
        trial = run_behind(server, on(2, 240) | {"job": {"gpus": gpus, "gpus_per_node": gpus}}, rate, wait)
        steps = round(max(100, 500 * min(1, feeds / gpus)))
        real = run_behind(server, on(gpus, steps) | {"probes": False}, rate, wait)["metrics"]["gpu.utilization"]
        projected = trial["metrics"].get("job.utilization_unscaled")
        miss = None if projected is None else 100 * (projected - real)
        figures = (
            f"{trial['costs']['why_not_unscaled']} | {real:.1%} |"
            if miss is None
            else f"{projected:.1%} | {real:.1%} | {miss:+.1f}"
        )
        rows.append((f"| {library or 'none'} | {kind} | {feeds} | {gpus} | {figures} |", miss))
        print(rows[-1][0], file=sys.stderr)
    return rows


@click.command()
@click.argument("what", type=click.Choice(["needs", "projections"]))
@click.option("--seed", default=1, show_default=True)
@click.option("--loaders", default=14, show_default=True, help="For projections. Each is tried on 8 and on 32 GPUs.")
@click.option("--only", default="", help="For needs: only `reads`, `sync` or `async`.")
@click.option("--at-once", default=3, show_default=True, help="Runs at the same time.")
def main(what, seed, loaders, only, at_once):
    servers.isolate_environment()
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as ram,
        servers.start_minio(ram) as server,
        ThreadPoolExecutor(at_once) as pool,
    ):
        if what == "needs":
            cases = [(library, None) for library in LOADERS]
            cases += [(library, mode) for library in SAVERS for mode in ("sync", "async")]
            cases = [case for case in cases if only in ("", case[1] or "reads")]
            print("| Library | Of | Goal | On the need | On 20% less | Holds |\n|---|---|---|---|---|---|")
            print("\n".join(pool.map(partial(try_need, server, seed), cases)))
            return
        rows = [row for own in pool.map(partial(try_projection, server, seed), range(loaders)) for row in own]
    print("| Library | Waits | GPUs that the link feeds | GPUs | Projected | Real | Points |\n" + "|---" * 7 + "|")
    print("\n".join(row for row, _ in rows))
    close = sum(miss is not None and abs(miss) <= PROJECTION_WITHIN for _, miss in rows)
    print(f"\n{close} of {len(rows)} are within {PROJECTION_WITHIN} points.")


main()
