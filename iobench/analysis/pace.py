"""How a loader's readers kept up with its steps, and what the probes say of that."""

from functools import cached_property

from iobench.analysis.catalogue import COLD, WARM
from iobench.analysis.run import Run
from iobench.analysis.trends import measured_seconds
from iobench.results.measurement import Role, Tally
from iobench.results.timeline import Floats
from iobench.results.workload import Loader

# The names of the probes that general rules look for: more requests in flight, and no I/O at all.
MORE_READERS, NO_IO = "readers", "null"
# A rate that is taken over less of the reading time than this says little of the run.
_LEAST_TIME_FOR_A_RATE = 0.25
# A probe helped if it raised utilization by this share of itself, or won back this share of what was lost.
_CLEAR_RISE, _MOST_OF_THE_LOSS = 0.25, 0.6
# Below this load, readers have so much time to spare that the link cannot be full.
_EASY_LOAD = 0.7
# Readers pause between requests once each holds this many times the batches that they may be ahead.
_OVERSIZED_REQUEST = 1.5


class LoaderPace:
    def __init__(self, run: Run, loader: Loader) -> None:
        self._run, self.loader = run, loader
        self._times = run.step_times()
        self._flows = run.headline_flows("read")

    @cached_property
    def is_slow_only_while_cold(self) -> bool:
        """Whether a cache's first epoch has most of the stalls, and the later ones fare better."""
        metrics, first = self._run.metrics, self._run.measurement.steps.get(0)
        has_both = f"{COLD}read.bytes" in metrics and f"{WARM}read.bytes" in metrics
        if not (has_both and first and first.waiting > self._times.waiting / 2):
            return False

        def waiting(prefix: str) -> float:
            busy = metrics.get(f"{prefix}gpu.utilization", 1.0)
            return 1 - busy - metrics.get(f"{prefix}gpu.checkpoint_stall", 0.0)

        return waiting(WARM) < waiting(COLD) / 2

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
        return self.loader.step_time * self.loader.readers * self.loader.prefetch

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
        if self.is_slow_only_while_cold and (second_epoch := run.measurement.steps.get(1)):
            seconds[int(second_epoch.start / run.measurement.timeline.width) :] = 0
        for avoided in (run.spans(Role.BLOCKED, Role.SAVE, Role.DRAIN), run.spans(Role.BLOCKED), []):
            chosen = (seconds > 0) & (run.coverage(avoided) == 0)
            if seconds[chosen].sum() > _LEAST_TIME_FOR_A_RATE * seconds.sum():
                return float(run.series(self._flows)[chosen].sum() / seconds[chosen].sum())
        return run.metrics[f"{COLD}read.throughput" if self.is_slow_only_while_cold else "read.throughput"]

    def load(self, without_seconds: float = 0.0, reads: Tally | None = None) -> float:
        """The time a reader needs for a batch over the time it has. Above 1, no prefetching can hide it."""
        reads, loader = reads or self.reads, self.loader
        batches = reads.bytes / loader.batch_bytes
        return (reads.seconds - without_seconds) / (batches * loader.readers * loader.step_time)

    def batches_a_request(self, reads: Tally | None = None) -> float:
        return max(1.0, (reads or self.reads).mean_size / self.loader.batch_bytes)

    @property
    def readers_pause(self) -> bool:
        """Whether requests hold so many batches that readers pause between them even while their GPU starves."""
        return self.batches_a_request() > _OVERSIZED_REQUEST * max(1, self.loader.prefetch)

    @property
    def readers_keep_up(self) -> bool:
        """On average. Then the link cannot be full, and single requests outlast the queue."""
        return self.load() < (1.0 if self.readers_pause else _EASY_LOAD)

    def slowdown(self, reads: Tally | None = None) -> float:
        """By how much the readers' pace stretches the steps of a long run. It is 1 where they keep up."""
        load = self.load(reads=reads)
        # A request is sent only `prefetch` batches before it is needed, however many it holds.
        # A run's end cuts its last requests short, which in a long run would be whole.
        batches = max(self.batches_a_request(reads), self.loader.batches_a_request)
        return max(1.0, load, 1 + load - self.loader.prefetch / batches)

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

    def probed(self, name: str) -> float | None:
        """The utilization that a probe could keep up. A short run's own figure is flattered by its prefetch."""
        probe = self._run.probes.get(name)
        if probe is None or probe.problem or "gpu.utilization" not in probe.metrics:
            return None
        fed = probe.metrics.get("read.throughput_per_gpu", 0.0) / probe.metrics["read.demand_per_gpu"]
        return min(probe.metrics["gpu.utilization"], fed)

    def probe_effect(self, name: str) -> str | None:
        """A sentence for a probe that helped."""
        before, after = self.fed_share, self.probed(name)
        if after is None or after - before < min(_CLEAR_RISE * before, _MOST_OF_THE_LOSS * (1 - before)):
            return None
        return f"{self._run.probes[name].setting} raised utilization from {before:.0%} to {after:.0%} in a probe."
