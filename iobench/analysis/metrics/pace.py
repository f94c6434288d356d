"""How a loader's readers kept up with its steps."""

import math
from functools import cached_property

from iobench.analysis.diagnosis.probes import NO_IO
from iobench.analysis.metrics.trends import measured_seconds
from iobench.analysis.run import Run
from iobench.results.measured.measurement import HELD_BACK, MAIN_PHASE, SLOWER_THAN_STORAGE, Role, Tally
from iobench.results.measured.timeline import Floats
from iobench.results.workload import Loader

# A rate that is taken over less of the reading time than this says little of the run.
_LEAST_TIME_FOR_A_RATE = 0.25
# Readers pause between requests once each holds this many times the batches that they may be ahead.
_OVERSIZED_REQUEST = 1.5
# Below this load, readers soon refill their queue, and the storage cannot be full.
_EASY_LOAD = 0.7


class LoaderPace:
    def __init__(self, run: Run, loader: Loader) -> None:
        self._run, self.loader = run, loader
        self._times = run.step_times()
        self._flows = run.headline_flows("read")

    @cached_property
    def is_slow_only_while_cold(self) -> bool:
        """Whether the first epoch has most of the stalls, and later ones, on the same bytes, fare better."""
        steps = self._run.measurement.steps
        first, later = self._run.step_times([0]), self._run.step_times(set(steps) - {0})
        target = self._run.main_target
        is_all_alike = target is not None and (target.prestaged or target.bypasses_cache)
        if is_all_alike or not later.compute or first.waiting <= self._times.waiting / 2:
            return False
        return later.waiting / later.total < first.waiting / first.total / 2

    @property
    def cold_until(self) -> float:
        """When the reads ended that the stalls are judged by."""
        return self._run.measurement.steps[1].start if self.is_slow_only_while_cold else math.inf

    @cached_property
    def reads(self) -> Tally:
        """Where only the cold epoch is slow, its reads alone: warm ones would hide the cause."""
        return self._run.total(self._flows, [0] if self.is_slow_only_while_cold else None)

    @property
    def demand(self) -> float:
        return self._run.metrics.get("read.demand_per_gpu", 0.0) * self._run.gpus

    @property
    def queue_seconds(self) -> float:
        """For how long a full prefetch queue feeds a GPU."""
        return self.loader.step_time * self.busy_readers * self._depth

    @property
    def _depth(self) -> int:
        return self.loader.prefetch + self.loader.fetches_ahead

    @property
    def busy_readers(self) -> int:
        return self.loader.busy_readers or self.loader.readers

    @cached_property
    def in_flight(self) -> float:
        """The requests under way for each GPU, while its readers have no time to spare."""
        if self.loader.shares_shards:
            shards_ahead = math.ceil(self._depth / self._turns_on_a_shard)
            return min(self.busy_readers, shards_ahead / self._gpus_on_a_host)
        if self.loader.mean_at_once and (reading := float(self.reading_seconds.sum())):
            # On a full link, the large groups take longest, and so weigh more.
            measured = self._run.total(self._flows).seconds / reading / self._run.gpus
            return max(measured, self.busy_readers * self.loader.mean_at_once)
        return self.busy_readers * self.loader.requests_at_once

    @property
    def _gpus_on_a_host(self) -> float:
        return self._run.gpus / len(set(self._run.hosts))

    @property
    def _turns_on_a_shard(self) -> float:
        """The batches that each reader takes from a shard that its whole host shares."""
        loader = self.loader
        return loader.shard_bytes / loader.batch_bytes / (loader.readers * self._gpus_on_a_host)

    @property
    def _batch_load(self) -> float:
        return self.loader.decode_time / (self.busy_readers * self.loader.step_time)

    @cached_property
    def _download_load(self) -> float:
        """That of a library's own work on its downloads, as far as it outlasted their requests."""
        seconds, read = self._run.measurement.sum_of(SLOWER_THAN_STORAGE), self._run.total(self._flows).bytes
        if not (seconds and read):
            return 0.0
        return seconds / (read / self.loader.batch_bytes * self.in_flight * self.loader.step_time)

    @property
    def decode_load(self) -> float:
        """The load that would be left if requests took no time."""
        return self._with_own_work(0.0)

    def _with_own_work(self, fetching: float) -> float:
        fetching += self._download_load
        # A thread that fetches ahead does so while its reader decodes.
        return max(fetching, self._batch_load) if self.loader.fetches_ahead else fetching + self._batch_load

    @property
    def own_waits(self) -> tuple[float, float]:
        """Seconds that no storage saves: for taking batches, and at most, for the readers' starts and sleeps."""
        loader, steps = self.loader, self._times.steps
        if not loader.steps_per_epoch:
            return 0.0, 0.0
        restarts = (steps - 1) // loader.steps_per_epoch if loader.restarts else 0
        asleep = steps // loader.steps_per_epoch * max(0.0, loader.sleep_time - loader.step_time * loader.prefetch)
        return max(0, steps - 1) * loader.batch_time, restarts * loader.start_time + asleep

    @cached_property
    def waited_share(self) -> float:
        """The time that readers gave to the storage over that of their reads. Look-ups add to it, and holds do not."""
        run = self._run
        seconds = run.total(self._flows).seconds
        if not (self.loader.library and seconds):
            return 1.0
        return max(0.0, 1 + (run.requests("stat", MAIN_PHASE).seconds - run.measurement.sum_of(HELD_BACK)) / seconds)

    @cached_property
    def reading_seconds(self) -> Floats:
        """Seconds of each timeline bin in which the loader had requests under way, and no save blocked it."""
        seconds = measured_seconds(self._run, self._flows)
        seconds[self._run.series(self._flows) <= 0] = 0
        return seconds

    @cached_property
    def delivered(self) -> float:
        """The read rate while requests were under way, away from saves where the run has enough such time."""
        run, seconds = self._run, self.reading_seconds.copy()
        if self.is_slow_only_while_cold:
            seconds[int(self.cold_until / run.measurement.timeline.width) :] = 0
        for avoided in (run.spans(Role.BLOCKED, Role.SAVE, Role.DRAIN), run.spans(Role.BLOCKED), []):
            chosen = (seconds > 0) & (run.coverage(avoided) == 0)
            if seconds[chosen].sum() > _LEAST_TIME_FOR_A_RATE * seconds.sum():
                return float(run.series(self._flows)[chosen].sum() / seconds[chosen].sum())
        return self.reads.bytes / min(self.cold_until, run.active_time(self._flows))

    def load(self, without_seconds: float = 0.0, reads: Tally | None = None) -> float:
        """The time a reader needs for a batch over the time it has. Above 1, no prefetching can hide it."""
        reads = reads or self.reads
        return self._load(reads, (reads.seconds - without_seconds) * self.waited_share)

    def _load(self, reads: Tally, seconds: float) -> float:
        loader = self.loader
        batches = reads.bytes / loader.batch_bytes
        return self._with_own_work(seconds / (batches * self.in_flight * loader.step_time))

    def has_time_to_spare(self, reads: Tally) -> bool:
        return self.load(reads=reads) < _EASY_LOAD

    def hides(self, reads: Tally) -> bool:
        """Whether the queue outlasts even a batch with the slowest of these requests in it."""
        usual_batch = reads.mean_latency * self.loader.batch_bytes / reads.mean_size
        is_outlasted = reads.latency.maximum + usual_batch <= self.queue_seconds
        return is_outlasted and self.has_time_to_spare(reads) and not self.readers_pause

    def batches_a_request(self, reads: Tally | None = None) -> float:
        if self.loader.streams or self.loader.shares_shards:
            return 1.0
        return max(1.0, (reads or self.reads).mean_size / self.loader.batch_bytes)

    @property
    def readers_pause(self) -> bool:
        """Whether requests hold so many batches that readers pause between them even while their GPU starves."""
        return self.batches_a_request() > _OVERSIZED_REQUEST * max(1, self._depth)

    def slowdown(self, reads: Tally | None = None) -> float:
        """By how much the readers' pace stretches the steps of a long run. It is 1 where they keep up."""
        return max(1.0, self.pressure(reads))

    def pressure(self, reads: Tally | None = None, latency: float | None = None) -> float:
        """The load, with the readers' pauses counted. `latency` stands in for the reads' own mean."""
        reads = reads or self.reads
        load = self.load(reads=reads) if latency is None else self._load(reads, latency * reads.requests)
        # A request is sent only `prefetch` batches before it is needed, however many it holds.
        # A run's end cuts its last requests short, which in a long run would be whole.
        batches = max(self.batches_a_request(reads), self.loader.batches_a_request)
        if self.loader.shares_shards:
            batches = self._turns_on_a_shard
        return max(load, 1 + load - self._depth / batches)

    @property
    def time_for_a_request(self) -> float:
        """The mean time above which the readers fall behind."""
        return self.reads.mean_size / self.loader.batch_bytes * self.in_flight * self.loader.step_time

    @property
    def refill_time(self) -> float:
        """Seconds that GPUs waited for the first batch of each epoch after the first."""
        if not self.loader.restarts:
            return 0.0
        return sum(times.warm_up for epoch, times in self._run.measurement.steps.items() if epoch)

    @property
    def fed_share(self) -> float:
        """Utilization, leaving saves aside as the probes do."""
        return self._times.compute / (self._times.compute + self._times.waiting)

    @property
    def fed_without_io(self) -> float | None:
        """The utilization that the probe on `null://` could keep up. Its own figure is flattered by its prefetch."""
        probe = self._run.probes.get(NO_IO)
        if probe is None or probe.problem or "gpu.utilization" not in probe.metrics:
            return None
        fed = probe.metrics.get("read.throughput_per_gpu", 0.0) / probe.metrics["read.demand_per_gpu"]
        return min(probe.metrics["gpu.utilization"], fed)
