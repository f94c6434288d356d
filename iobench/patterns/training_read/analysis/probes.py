"""The short follow-up runs of a loader: with no I/O, with a remedy, and unchanged as that one's control."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from iobench.analysis.diagnosis.probes import CONTROL, NO_IO, REMEDY, setting_text
from iobench.base.units import ceil_div
from iobench.engine.io.payload import derive_seed
from iobench.engine.io.target_registry import target_at
from iobench.patterns.abilities import Variant
from iobench.patterns.training_read.prefetcher import Loading

if TYPE_CHECKING:
    from iobench.patterns.training_read.pattern import TrainingRead

# In seconds: the most that a remedy is tried for, and the least that the others are.
_LONGEST, _CONTROL, _WITHOUT_IO = 8.0, 2.0, 1.0
# With fewer steps, a probe would prove nothing.
_FEWEST_STEPS = 5
# Unless it is the whole run, a remedy must use up its prefetch queue this many times.
_FEWEST_QUEUES = 3
_NO_LENGTH = {"epochs": None, "steps": None, "duration": None, "checkpoint": None}


def _on_new_data(pattern: "TrainingRead", name: str, changes: dict[str, Any], steps: int | None) -> "TrainingRead":
    """With `steps`, its dataset is cut to so many. An existing dataset can only be read again."""
    dataset = pattern.dataset
    if dataset.url:
        return pattern.changed(changes)
    if steps:
        samples = steps * pattern.gpus * pattern.batch_size
        per_shard = min(samples, dataset.samples_per_shard or 1)
        dataset = dataset.model_copy(update={"shards": ceil_div(samples, per_shard), "samples_per_shard": per_shard})
    return pattern.changed(changes | {"dataset": dataset, "seed": derive_seed(pattern.seed, name)}, f"{name}-")


def _remedy(pattern: "TrainingRead", loading: Loading, change: Mapping[str, Any], room: int) -> Variant | None:
    data, setting = loading.data, setting_text(change)
    whole = pattern.duration or (loading.steps or 0) * pattern.step_time
    if whole <= _LONGEST and not pattern.checkpoint and data.total_bytes <= room * pattern.gpus:
        return Variant(setting, _on_new_data(pattern, REMEDY, dict(change), None), whole)
    # The last shard may hold nearly as much again.
    fitting = room / (2 * pattern.batch_size * data.streamed_bytes)
    steps = int(min(_LONGEST / pattern.step_time, fitting))
    queue = change.get("readers", pattern.readers) * max(1, change.get("prefetch", pattern.prefetch))
    if steps < max(_FEWEST_STEPS, _FEWEST_QUEUES * queue):
        return None
    variant = _on_new_data(pattern, REMEDY, _NO_LENGTH | dict(change) | {"steps": steps}, steps)
    return Variant(setting, variant, steps * pattern.step_time)


def variants(pattern: "TrainingRead", loading: Loading, change: Mapping[str, Any], room: int) -> dict[str, Variant]:
    least = _FEWEST_STEPS * pattern.step_time
    # A library's caches and whole shards make a short run unlike the long one.
    if pattern.library or not 0 < least <= _LONGEST:
        return {}
    seconds = max(_WITHOUT_IO, least)
    without_io = pattern.changed(_NO_LENGTH | {"duration": seconds, "target": target_at("null://"), "decode_time": 0.0})
    found = {NO_IO: Variant("`target: null://`", without_io, seconds)}
    seconds = max(_CONTROL, least)
    steps = math.ceil(seconds / pattern.step_time) + pattern.readers * pattern.prefetch
    if 2 * steps * pattern.batch_size * loading.data.streamed_bytes > room:
        return found
    control = _on_new_data(pattern, CONTROL, _NO_LENGTH | {"duration": seconds}, steps)
    found[CONTROL] = Variant("the same settings again", control, seconds)
    is_own = change and change.keys() <= {"readers", "prefetch", "request_size"}
    if is_own and (remedy := _remedy(pattern, loading, change, room)):
        found[REMEDY] = remedy
    return found
