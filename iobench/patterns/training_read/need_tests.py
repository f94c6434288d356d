"""The tests that hold a provider to what the job's loader needs."""

import math
from typing import Any

from iobench.analysis.job.needs import Need
from iobench.base.units import counted, format_size, rounded_down, written_rate
from iobench.patterns.abilities import NeedTest
from iobench.patterns.checkpoint.keys import CheckpointInTraining
from iobench.patterns.pattern import Pattern
from iobench.results.storage_model import StorageModel
from iobench.results.workload import Loader

Keys = dict[str, Any]
# A trial has as many steps as the pattern, up to so many. More would only take time and space.
_USUAL_MOST_STEPS = 1000
# It has more where the batches that come before its first step would raise its utilization by over this share.
_FLATTERED = 0.01
# In seconds. It is not made longer than this, and a run that is still flattered then says so.
_LONGEST_TRIAL = 300.0
# In seconds. The job's own interval is modelled, so a trial need not wait for it.
_LONGEST_INTERVAL = 5.0
# A plan's count of requests is an estimate, so the clause asks for this share of it.
_SURE_REQUESTS = 0.98
# A mapped loader is given so much data that it fetches only this share. RAM then serves few of its samples.
_SHARE_FETCHED = 0.1
_ROUNDING = 1e-6


def _steps_for(own_steps: int, need: Need) -> float:
    assert need.reads and need.facts.loader
    loader, link = need.reads.loader, StorageModel(bandwidth=need.reads.rate)
    head_start = need.facts.loader.pace(link, need.facts.gpus).head_start
    seconds = min(_LONGEST_TRIAL, head_start / _FLATTERED)
    return max(min(own_steps, _USUAL_MOST_STEPS), seconds / loader.step_time)


def _shards_for(gpus: int, steps: float, loader: Loader) -> int:
    """Every reader gets as many as the next."""
    steps_a_shard = loader.steps_per_epoch / loader.shards
    return gpus * loader.readers * math.ceil(steps / steps_a_shard / loader.readers - _ROUNDING)


def _utilization_on(gpus: int, need: Need) -> float:
    """The goal, or less where a host's GPUs share their downloads and the trial has fewer than one of the job."""
    assert need.reads and need.facts.loader
    reads = need.reads
    if not reads.loader.shares_shards or gpus >= min(need.facts.gpus, need.facts.spec.gpus_per_node):
        return reads.utilization
    on_its_share = need.facts.loader.pace(StorageModel(bandwidth=reads.rate * gpus / reads.job_gpus), gpus).fed
    return min(reads.utilization, math.floor(1000 * on_its_share + _ROUNDING) / 1000)


def reading_tests(keys: Keys, gpus: int, own_steps: int, whole: Need) -> list[NeedTest]:
    need = whole.reads
    assert need and whole.facts.loader
    paced = {key: value for key, value in keys.items() if key != "checkpoint"}
    description = f"{counted(gpus, 'GPU')} of the job step at its pace."
    factor = whole.facts.loader.fetched_for_each_used
    if "shards" in keys["dataset"]:
        steps = _steps_for(own_steps, whole)
        # The need is that of a long epoch, so the trial has one.
        paced = {key: value for key, value in paced.items() if key not in ("epochs", "steps", "duration")}
        if need.loader.maps_at_random:
            paced["steps"], steps = math.ceil(steps), steps * factor / _SHARE_FETCHED
        shards = _shards_for(gpus, steps, need.loader)
        paced["dataset"] = keys["dataset"] | {"shards": shards}
        size = format_size(shards * need.loader.shard_bytes)
        description += f" They read {size}; if the provider's servers can cache that much, add shards."
    if (utilization := _utilization_on(gpus, whole)) < need.utilization:
        description += " They are fewer than share a download in the job, and so are asked for less than its goal."
    flat_out = {key: value for key, value in paced.items() if key not in ("job", "step_time_stdev")} | {"step_time": 0}
    if library := flat_out.get("library"):
        # This test asks what the storage can give, so the library's own work must not hold it back.
        own_keys = library if isinstance(library, dict) else {"name": library}
        flat_out["library"] = {key: value for key, value in own_keys.items() if key != "cache_rate"} | {"cpu_scale": 0}
    share = gpus / need.job_gpus
    rates = {"read.throughput": f">= {written_rate(share * need.rate / factor)}"}
    # A library sizes its requests by the kind of storage, which the trial may change. Its bandwidth implies their rate.
    if need.loader.library is None:
        rates["read.requests_per_second"] = f">= {rounded_down(_SURE_REQUESTS * share * need.request_rate)}"
    return [
        NeedTest("Reads", description, paced, {"gpu.utilization": f">= {100 * utilization:.10g}%"}),
        NeedTest("Reads, flat out", "The same loader with no steps, at its share of the total.", flat_out, rates),
    ]


def keys_of_saves(keys: Keys, checkpoint: CheckpointInTraining, step_time: float) -> Keys:
    """Those of a `checkpoint` pattern that makes the same saves, with no loader."""
    common = {key: value for key, value in keys.items() if key in Pattern.model_fields}
    own = {key: value for key, value in keys["checkpoint"].items() if key != "every"}
    found: Keys = common | own | {"pattern": "checkpoint"}
    found["interval"] = round(min(checkpoint.every * step_time, _LONGEST_INTERVAL), 3)
    if "tokens_per_step" in found["job"]:
        found["job"] = {"step_time": step_time} | found["job"]
    if rarest := max((tier.every for tier in checkpoint.tiers if tier.every > 1), default=None):
        found["count"] = 2 * rarest
    return found
