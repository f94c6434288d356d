"""What a rule is given, and what it hands back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from iobench.analysis.metrics import step_times
from iobench.analysis.run import Run
from iobench.analysis.trends import measured_seconds
from iobench.core.measurement import Channel, Tally
from iobench.core.timeline import Floats

# Shares of GPU time. Below the first, a stall is not looked into.
NOTABLE, WARNING, CRITICAL = 0.02, 0.05, 0.2
# A share of the bytes read.
MUCH_IN_RAM = 0.2


@dataclass
class Finding:
    id: str
    title: str
    evidence: str
    remedy: str
    # Shares of GPU time, taken from the wait for data and from blocking saves.
    waiting: float = 0.0
    saving: float = 0.0
    # In a pattern without steps: the share of its time, for all of which the GPUs stand idle.
    flat_out: float = 0.0
    # Set where the measurement is in doubt. Otherwise the lost time decides.
    fixed_severity: str | None = None
    # Beginnings of the metric names that this finding casts doubt on.
    doubts: Sequence[str] = ()
    # Where a metric is known to be flattered: what it may really be.
    worst_case: Mapping[str, float] = field(default_factory=dict)
    # Experiments that would confirm it, or measure its remedy.
    probes: Sequence[str] = ()

    @property
    def lost(self) -> float:
        return self.waiting + self.saving + self.flat_out

    @property
    def severity(self) -> str:
        return self.fixed_severity or (
            "critical" if self.lost >= CRITICAL else "warning" if self.lost >= WARNING else "info"
        )


class Case:
    def __init__(self, run: Run, metrics: dict[str, float]) -> None:
        self.run, self.metrics, self.facts = run, metrics, run.facts
        self.times = step_times(run)
        # False where nothing computes, so that the run asks only how fast the storage can go.
        self.paced = self.times.compute > 0 or "tiers" in run.facts
        self.has_loader = bool(run.facts.get("step_time"))
        # What is still unexplained.
        self.waiting = (
            metrics.get("gpu.data_stall", 0.0) + metrics.get("gpu.peer_wait", 0.0)
            if self.has_loader or "step_time" not in run.facts
            else 0.0
        )
        self.saving = metrics.get("gpu.checkpoint_stall", 0.0)
        # Of a replay, only the time beyond its think time can be the storage's.
        self.in_storage = max(0.0, 1 - run.facts.get("think_time", 0.0) / max(metrics["elapsed"], 1e-9))
        self.flat_out = 0.0 if self.paced else self.in_storage

    def claim(self, finding: Finding) -> None:
        finding.waiting, finding.saving = min(finding.waiting, self.waiting), min(finding.saving, self.saving)
        finding.flat_out = min(finding.flat_out * self.in_storage, self.flat_out)
        self.waiting -= finding.waiting
        self.saving -= finding.saving
        self.flat_out -= finding.flat_out
        if finding.id == "client-bound":
            self.flat_out = 0.0

    @property
    def starved(self) -> bool:
        return self.waiting >= NOTABLE and self.reads.requests > 0

    @cached_property
    def read_channels(self) -> list[Channel]:
        return self.run.headline_channels("read")

    @cached_property
    def reads(self) -> Tally:
        """Behind a cache, those of the cold epoch: warm ones would hide what made it slow."""
        return self.run.total(self.read_channels, [0] if self.stage else None)

    @cached_property
    def stage(self) -> str:
        """ "cold." if a cache's first epoch has most of the stalls and the later ones fare better, else nothing."""
        first = self.run.measurement.steps.get(0)
        both = {"cold.read.bytes", "warm.read.bytes"} <= self.metrics.keys()
        if not (both and first and first.waiting > self.times.waiting / 2):
            return ""
        cold, warm = (
            1
            - self.metrics.get(f"{stage}.gpu.utilization", 1.0)
            - self.metrics.get(f"{stage}.gpu.checkpoint_stall", 0.0)
            for stage in ("cold", "warm")
        )
        return "cold." if warm < cold / 2 else ""

    @cached_property
    def data_channels(self) -> list[Channel]:
        """The reads or the writes, whichever took more of the requests' time."""
        return max(
            (self.read_channels, self.run.channels("write")), key=lambda channels: self.run.total(channels).seconds
        )

    @property
    def demand(self) -> float:
        return self.metrics.get("read.demand_per_gpu", 0.0) * self.run.gpus

    @cached_property
    def reading_seconds(self) -> Floats:
        """Seconds of each timeline bin in which the loader had requests under way, and no save blocked it."""
        return measured_seconds(self.run, self.read_channels) * (self.run.series(self.read_channels) > 0)

    @cached_property
    def delivered(self) -> float:
        """The read rate while requests were under way, away from saves where the run has enough such time."""
        run, seconds = self.run, self.reading_seconds.copy()
        if self.stage and (second_epoch := run.measurement.steps.get(1)):
            seconds[int(second_epoch.start / run.measurement.timeline.width) :] = 0
        for saves in (run.spans("blocked") + run.spans("save") + run.spans("drain"), run.spans("blocked"), []):
            if seconds[chosen := (seconds > 0) & (run.coverage(saves) == 0)].sum() > seconds.sum() / 4:
                return float(run.series(self.read_channels)[chosen].sum() / seconds[chosen].sum())
        return self.metrics[f"{self.stage}read.throughput"]

    def reader_load(self, without_seconds: float = 0.0, reads: Tally | None = None) -> float:
        """The time a reader needs for a batch over the time it has. Above 1, no prefetching can hide it."""
        reads = reads or self.reads
        batches = reads.bytes / self.facts["batch_bytes"]
        return float((reads.seconds - without_seconds) / (batches * self.facts["readers"] * self.facts["step_time"]))

    def batches_a_request(self, reads: Tally | None = None) -> float:
        """At least 1. Above `prefetch`, a reader pauses between requests even while its GPU starves."""
        reads = reads or self.reads
        return float(max(1.0, reads.bytes / reads.requests / self.facts["batch_bytes"]))

    def slowdown(self, reads: Tally | None = None) -> float:
        """By how much the readers' pace stretches the steps of a long run. It is 1 where they keep up."""
        load = self.reader_load(reads=reads)
        # A request is sent only `prefetch` batches before it is needed, however many it holds.
        # A run's end cuts its last requests short, which in a long run would be whole.
        batches = max(self.batches_a_request(reads), self.facts["batches_a_request"])
        return float(max(1.0, load, 1 + load - self.facts["prefetch"] / batches))

    @property
    def prestage_key(self) -> str:
        return "`cache.prestage: true`" if self.run.targets.get("target", {}).get("cache") else "`prestage: true`"

    @cached_property
    def reread_share(self) -> float:
        """The share of the bytes read that a host had read before, with no eviction in between."""
        read = again = 0.0
        for channel in self.read_channels:
            name = f"page_cache.checked/{channel.activity}/{channel.place}"
            for epoch, tally in self.run.measurement.traffic[channel].by_epoch.items():
                read += tally.bytes
                again += max(0.0, tally.bytes - (self.run.measurement.sums.get((name, epoch)) or tally.bytes))
        return again / read if read else 0.0

    def probed(self, name: str) -> float | None:
        """The utilization that a probe could keep up. A short run's own figure is flattered by its prefetch."""
        probe = self.run.probes.get(name)
        if probe is None or probe.problem or "gpu.utilization" not in probe.metrics:
            return None
        fed = probe.metrics.get("read.throughput_per_gpu", 0.0) / probe.metrics["read.demand_per_gpu"]
        return min(probe.metrics["gpu.utilization"], fed)

    @property
    def fed_share(self) -> float:
        """Utilization, leaving saves aside as the probes do."""
        return self.times.compute / (self.times.compute + self.times.waiting)

    def probe_effect(self, name: str) -> str | None:
        """A sentence for a probe that helped."""
        after = self.probed(name)
        if after is None or after - self.fed_share < min(0.25 * self.fed_share, 0.6 * (1 - self.fed_share)):
            return None
        return (
            f"{self.run.probes[name].setting} raised utilization from {self.fed_share:.0%} to {after:.0%} in a probe."
        )
