"""The form in which a loader is run on the virtual clock, to learn what its bursts need."""

import math
from typing import Any

from iobench.patterns.datasets.spec import DatasetSpec
from iobench.results.workload import Loader

# GPUs that step together also burst together, so a few stand for all.
_MOST_GPUS = 2
# It should last for so many of the loader's bursts, and must last for the fewest.
_BURSTS, _FEWEST_BURSTS = 16, 3
# These keep it to about a second.
_FEWEST_STEPS, _MOST_STEPS, _MOST_REQUESTS = 200, 8000, 10_000


def _is_steady(loader: Loader) -> bool:
    """Whether every step asks for another batch, while earlier ones are still on their way."""
    is_plain = loader.library is None and not loader.decode_time
    return is_plain and loader.batches_a_request <= 1 and loader.prefetch >= 2


def rehearsal_keys(loader: Loader, dataset: DatasetSpec, gpus: int, batch_size: int) -> dict[str, Any] | None:
    burst = max(loader.readers * loader.batches_a_request, loader.batches_ahead)
    if _is_steady(loader) or _FEWEST_BURSTS * burst > _MOST_STEPS:
        return None
    affordable = min(_MOST_STEPS, _MOST_REQUESTS * loader.request_bytes / loader.batch_bytes)
    gpus = min(gpus, _MOST_GPUS)
    steps = math.ceil(max(_FEWEST_STEPS, _FEWEST_BURSTS * burst, min(_BURSTS * burst, affordable)))
    if dataset.shards:
        # One epoch then holds all the steps, and every reader has as many shards as the next.
        for_a_reader = math.ceil(steps * batch_size / (dataset.samples_per_shard or 1) / loader.readers)
        dataset = dataset.model_copy(update={"shards": gpus * loader.readers * for_a_reader})
    return {"gpus": gpus, "dataset": dataset, "steps": steps, "epochs": None, "duration": None, "checkpoint": None}
