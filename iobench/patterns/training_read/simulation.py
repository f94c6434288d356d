"""The job's loader in the simulator: the pattern itself, on a few GPUs that stand for all, and in one long epoch."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from statistics import fmean
from typing import TYPE_CHECKING, Any

from iobench.analysis.job.facts import JobLoader, Pace, Unknown
from iobench.engine.io.target import Target
from iobench.engine.io.target_registry import make_target
from iobench.engine.runtime import Runtime
from iobench.engine.simulation.simulator import Simulator
from iobench.patterns.training_read.traffic import LoaderTraffic
from iobench.results.storage_model import Slowdowns, StorageModel
from iobench.results.workload import Loader

if TYPE_CHECKING:
    from iobench.patterns.training_read.pattern import TrainingRead

# Counted over all GPUs, so many steps or so many requests take about half a second.
_BUDGET = 12_000
# A loader that takes this many budgets in its smallest form is not simulated.
_MOST_BUDGETS = 20
# The more GPUs step together, the more often one has a slow request. Beyond this many, that is left out.
_MOST_GPUS = 32
# The pace is taken between the means of two windows. Each has at least so many steps, and so many full queues.
_FEWEST_STEPS, _FEWEST_QUEUES = 10, 2
# Where a few slow requests decide a run, so many runs are simulated, within so many budgets.
_RUNS_BY_LUCK, _BUDGETS_BY_LUCK = 12, 2
# Waits that differ by less than this factor are as good as constant.
_EVEN_WAITS = 2
# Each reader has so many shards, which is more than any library fetches ahead.
_SHARDS_A_READER = 256
_NO_LENGTH = {"epochs": None, "steps": None, "duration": None}
_KEYS_OF_THE_LOADER = {
    *("gpus", "dataset", "order", "library", "request_size", "decode_time", "batch_size"),
    *("step_time", "step_time_stdev", "readers", "prefetch", *_NO_LENGTH),
}


@dataclass(frozen=True)
class _Form:
    """A pattern as it is simulated. Equal forms give equal answers, so a contract's repeats work each out once."""

    pattern: "TrainingRead" = field(compare=False)
    like: Target = field(compare=False)
    identity: tuple[object, ...]

    @classmethod
    def of(cls, pattern: "TrainingRead") -> "_Form":
        like = make_target(pattern.named_targets()["target"].target, Runtime())
        keys = pattern.model_dump_json(include=_KEYS_OF_THE_LOADER)
        return cls(pattern, like, (keys, pattern.seed, pattern.existing_data(), type(like), bool(like.spec.cache)))


@lru_cache(maxsize=256)
def _waits_until(form: _Form, storage: StorageModel, steps: int, seed: int) -> list[float]:
    return Simulator(form.like, storage, form.pattern.gpus, seed).waits_until(form.pattern.run, steps)


def _share_of(storage: StorageModel, share: float) -> StorageModel:
    bandwidth, request_rate = (rate and rate * share for rate in (storage.bandwidth, storage.request_rate))
    dips = tuple(dip._replace(bandwidth=dip.bandwidth * share) for dip in storage.slowdowns.dips)
    slowdowns = replace(storage.slowdowns, dips=dips)
    return replace(storage, bandwidth=bandwidth, request_rate=request_rate, slowdowns=slowdowns)


def _is_even(storage: StorageModel) -> bool:
    waits = [seconds for seconds, _ in storage.waits]
    return max(waits) <= _EVEN_WAITS * min(waits)


def _is_steady(storage: StorageModel) -> bool:
    return _is_even(storage) and storage.slowdowns == Slowdowns()


class _LongEpoch:
    """The loader on so many GPUs, with all the shards that it could use."""

    def __init__(self, pattern: "TrainingRead", gpus: int) -> None:
        changes: dict[str, Any] = _NO_LENGTH | {"gpus": gpus, "checkpoint": None, "seed": 0}
        if not pattern.dataset.url:
            samples = pattern.dataset.samples_per_shard or 1
            for_the_steps = math.ceil(_MOST_BUDGETS * _BUDGET * pattern.batch_size / samples / pattern.readers)
            shards = gpus * pattern.readers * max(_SHARDS_A_READER, for_the_steps)
            changes["dataset"] = pattern.dataset.model_copy(update={"shards": shards})
        self.pattern = pattern = pattern.changed(changes)
        self._steps_per_epoch = pattern.loading.steps_per_epoch
        self.traffic: LoaderTraffic = pattern.traffic(self._steps_per_epoch)
        self.loader = self.traffic.described(pattern.bare_loader, pattern.loading)
        cycle = max(1.0, self.traffic.cycle) * (self.loader.busy_readers or pattern.readers)
        shortest = max(_FEWEST_STEPS, _FEWEST_QUEUES * pattern.readers * pattern.prefetch)
        self._window = cycle * math.ceil(shortest / cycle)
        self._lead = math.ceil(max(cycle, self.loader.batches_ahead)) + pattern.readers * pattern.prefetch

    @property
    def step_budgets(self) -> float:
        return self.pattern.gpus * (self._lead + 2 * self._window) / _BUDGET

    @property
    def request_budgets(self) -> float:
        return self.step_budgets * self.loader.batch_bytes / self.loader.request_bytes

    @property
    def budgets(self) -> float:
        return max(self.step_budgets, self.request_budgets)

    def affordable(self) -> "_LongEpoch":
        """With fewer and larger steps where a request lasts for thousands, and smaller ones where a step has that."""
        pattern = self.pattern
        if self.step_budgets > 1 and self.traffic.cycle > 1:
            joined = min(math.ceil(self.step_budgets), math.floor(self.traffic.cycle))
            return self._with_batches_of(joined * pattern.batch_size, math.ceil(pattern.prefetch / joined))
        if self.request_budgets > max(1, self.step_budgets):
            return self._with_batches_of(math.ceil(pattern.batch_size / self.request_budgets), pattern.prefetch)
        return self

    def _with_batches_of(self, samples: int, prefetch: int) -> "_LongEpoch":
        pattern, growth = self.pattern, samples / self.pattern.batch_size
        changes: dict[str, Any] = {"batch_size": samples, "prefetch": prefetch, "step_time": growth * pattern.step_time}
        changes["library"] = pattern.library and pattern.library.with_other_batches(pattern.loading, steps=growth)
        changes["step_time_stdev"] = math.sqrt(growth) * pattern.step_time_stdev
        return _LongEpoch(pattern.changed(changes), pattern.gpus)

    def pace(self, storage: StorageModel) -> Pace:
        pattern = self.pattern
        is_random = not _is_steady(storage) or pattern.step_time_stdev or pattern.dataset.sample_size_stdev
        window = round(self._window * (max(1, math.floor(1 / self.budgets)) if is_random else 1))
        steps = self._lead + 2 * window
        endless = pattern.changed({"steps": 2 * steps + self._steps_per_epoch})
        waits = _waits_until(_Form.of(endless), storage, steps, 0)
        earlier, later = fmean(waits[-2 * window : -window]), fmean(waits[-window:])
        wait_a_step = max(0.0, (later - earlier) / window)
        head_start = max(0.0, wait_a_step * (steps - window / 2) - (later - waits[0]))
        if (least := self._least_wait(storage)) > wait_a_step:
            wait_a_step, head_start = least, waits[0]
        return Pace(pattern.step_time / (pattern.step_time + wait_a_step), head_start)

    def _least_wait(self, storage: StorageModel) -> float:
        """A queue that is still draining, or a library's cache, hides for a while that the link is too narrow."""
        seconds = self.pattern.gpus * self.loader.batch_bytes / (storage.bandwidth or math.inf)
        return seconds - self.pattern.step_time


class SimulatedLoader(JobLoader):
    def __init__(self, pattern: "TrainingRead", gpus_per_node: int) -> None:
        self._pattern, self._gpus_per_node = pattern, gpus_per_node

    def _epoch(self, gpus: int, as_one: int = 1, on_a_host: int = 1) -> _LongEpoch:
        """Each of its GPUs takes the batches of `as_one`. In the job, `on_a_host` share a host."""
        pattern = self._pattern
        changes: dict[str, Any] = {
            "batch_size": as_one * pattern.batch_size,
            "decode_time": pattern.decode_time / as_one,
        }
        if library := pattern.library:
            library = library.in_a_long_epoch(pattern.loading, as_one).with_other_batches(pattern.loading, gpus=as_one)
            changes["library"] = library.on_part_of_a_host(gpus * as_one / on_a_host)
        return _LongEpoch(pattern.changed(changes), gpus)

    @cached_property
    def _on_one_gpu(self) -> _LongEpoch:
        return self._epoch(1)

    @property
    def loader(self) -> Loader:
        return self._on_one_gpu.loader

    def _played(self, storage: StorageModel, gpus: int) -> tuple[int, int]:
        """The first two arguments of `_epoch`."""
        if self.loader.shares_shards:
            on_a_node = min(gpus, self._gpus_per_node, self.loader.steps_per_epoch)
            # Where a shard outlasts a turn of all readers, one of them downloads at a time, however many there are.
            return (1, on_a_node) if self._on_one_gpu.traffic.cycle >= on_a_node else (on_a_node, 1)
        # GPUs whose requests all wait alike also stall alike, and an existing dataset may have too little for more.
        if (_is_even(storage) and not storage.slowdowns.has_late_answers) or self._pattern.dataset.url:
            return 1, 1
        return max(1, min(gpus, _MOST_GPUS, math.floor(1 / self._on_one_gpu.budgets))), 1

    def pace(self, storage: StorageModel, gpus: int) -> Pace:
        played, as_one = self._played(storage, gpus)
        epoch = self._epoch(played, as_one, min(gpus, self._gpus_per_node)).affordable()
        if epoch.budgets > _MOST_BUDGETS:
            raise Unknown(
                "too many requests are under way to simulate. Lower readers or prefetch, or raise request_size"
            )
        return epoch.pace(_share_of(storage, played * as_one / gpus))


def fed_in_runs(pattern: "TrainingRead", storage: StorageModel, steps: int, most: int | None = None) -> list[float]:
    """The utilization of this very run of so many steps, without its saves: once, or several times where luck counts.

    Empty if it is too large to simulate.
    """
    epoch = _LongEpoch(pattern, pattern.gpus)
    budgets = pattern.gpus * steps * max(1.0, epoch.loader.batch_bytes / epoch.loader.request_bytes) / _BUDGET
    computing = steps * pattern.step_time
    if budgets > 1:
        try:
            pace = SimulatedLoader(pattern, pattern.gpus).pace(storage, pattern.gpus)
        except Unknown:
            return []
        return [computing / max(computing, computing / pace.fed - pace.head_start)]
    form = _Form.of(
        pattern.changed({"checkpoint": None} | ({"duration": None, "steps": steps} if pattern.duration else {}))
    )
    runs = 1 if _is_steady(storage) else min(most or _RUNS_BY_LUCK, math.floor(_BUDGETS_BY_LUCK / budgets))
    of_runs = (_waits_until(form, storage, steps, seed) for seed in range(runs))
    return [computing / (computing + waits[-1] - waits[0]) for waits in of_runs]
