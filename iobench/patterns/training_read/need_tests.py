"""The tests that hold a provider to what the job's loader needs."""

import math
from typing import Any

from iobench.analysis.job.needs import ReadNeed
from iobench.base.units import counted, format_size, rounded_down, written_rate
from iobench.patterns.abilities import NeedTest
from iobench.patterns.checkpoint.keys import CheckpointInTraining
from iobench.patterns.pattern import Pattern

Keys = dict[str, Any]
# An epoch of a trial has at most this many steps, or so many for each batch that can come before the first step.
# A longer one would take time and space, and the head start already counts for under a point.
_MOST_STEPS, _STEPS_A_BATCH_AHEAD = 1000, 100
# In seconds. The job's own interval is modelled, so a trial need not wait for it.
_LONGEST_INTERVAL = 5.0
# A plan's count of requests is an estimate, so the clause asks for this share of it.
_SURE_REQUESTS = 0.98


def _shards_for(gpus: int, own_gpus: int, need: ReadNeed) -> int:
    """Each GPU of the trial gets as many as one of the pattern, unless that is more than a trial has use for."""
    loader = need.loader
    each = loader.shards / own_gpus
    most_steps = max(_MOST_STEPS, _STEPS_A_BATCH_AHEAD * loader.batches_ahead)
    enough = max(loader.readers, each * most_steps / loader.steps_per_epoch)
    return math.ceil(gpus * min(each, enough))


def reading_tests(keys: Keys, gpus: int, own_gpus: int, need: ReadNeed) -> list[NeedTest]:
    paced = {key: value for key, value in keys.items() if key != "checkpoint"}
    description = f"{counted(gpus, 'GPU')} of the job step at its pace."
    if "shards" in keys["dataset"]:
        shards = _shards_for(gpus, own_gpus, need)
        paced["dataset"] = keys["dataset"] | {"shards": shards}
        size = format_size(shards * need.loader.shard_bytes)
        description += f" They read {size}; if the provider's servers can cache that much, add shards."
    flat_out = {key: value for key, value in paced.items() if key not in ("job", "step_time_stdev")} | {"step_time": 0}
    share = gpus / need.job_gpus
    rates = {"read.throughput": f">= {written_rate(share * need.rate)}"}
    # A library sizes its requests by the kind of storage, which the trial may change. Its bandwidth implies their rate.
    if need.loader.library is None:
        rates["read.requests_per_second"] = f">= {rounded_down(_SURE_REQUESTS * share * need.request_rate)}"
    return [
        NeedTest("Reads", description, paced, {"gpu.utilization": f">= {100 * need.utilization:.10g}%"}),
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
