"""A finished run, as the analysis sees it, and the ways to slice its measurement."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from iobench.core.job import JobSpec
from iobench.core.measurement import Channel, Measurement, Span, Tally, merged
from iobench.core.pattern import Plan
from iobench.core.timeline import BINS, Floats


@dataclass
class Probe:
    """A follow-up experiment: the setting that it changed, and what it measured."""

    setting: str
    metrics: dict[str, float]
    # Why it ended early, if it did.
    problem: str | None = None


@dataclass
class Run:
    measurement: Measurement
    plan: Plan
    # The host of each GPU.
    hosts: list[str]
    # What each place really was, by name.
    targets: dict[str, dict[str, Any]] = field(default_factory=dict)
    job: JobSpec | None = None
    probes: dict[str, Probe] = field(default_factory=dict)
    host_memory: int = 0

    @property
    def gpus(self) -> int:
        return len(self.hosts)

    @property
    def facts(self) -> dict[str, Any]:
        return self.plan.facts

    def channels(self, operation: str, activity: str | None = None, place: str | None = None) -> list[Channel]:
        return [
            channel
            for channel in self.measurement.traffic
            if channel.operation == operation
            and activity in (None, channel.activity)
            and place in (None, channel.place)
        ]

    def headline_channels(self, operation: str) -> list[Channel]:
        """Where there is a loader, its reads stand alone: a restore's would blur what the GPUs got."""
        return self.channels(operation, "load" if operation == "read" and "step_time" in self.facts else None)

    def by_gpu(self, channels: Iterable[Channel]) -> dict[int, Tally]:
        tallies: dict[int, Tally] = {}
        for channel in channels:
            for gpu, tally in self.measurement.traffic[channel].by_gpu.items():
                tallies.setdefault(gpu, Tally()).merge(tally)
        return tallies

    def total(self, channels: Iterable[Channel], epochs: Iterable[int] | None = None) -> Tally:
        wanted = None if epochs is None else set(epochs)
        return merged(
            tally
            for channel in channels
            for epoch, tally in self.measurement.traffic[channel].by_epoch.items()
            if wanted is None or epoch in wanted
        )

    def spans(self, name: str, place: str | None = None) -> list[Span]:
        """The whole spans of one name."""
        return [
            span for span in self.measurement.spans if span.whole and span.name == name and place in (None, span.place)
        ]

    def active_spans(self, channels: Iterable[Channel]) -> list[Span]:
        activities = {channel.activity for channel in channels}
        spans = [span for span in self.measurement.spans if span.name in activities]
        return spans or [Span("", "", 0, 0.0, self.measurement.elapsed)]

    def active_time(self, channels: Iterable[Channel]) -> float:
        """Seconds in which any of these channels' phases was under way."""
        spans = self.active_spans(channels)
        return sum(end - start for start, end in union(spans)) - sum(span.paused for span in spans)

    def coverage(self, spans: Iterable[Span], linger: float = 0.0) -> Floats:
        """Seconds of each timeline bin that lie inside the spans, or up to `linger` after one."""
        edges = np.arange(BINS + 1) * self.measurement.timeline.width
        covered = np.zeros(BINS)
        for start, end in union(span._replace(end=span.end + linger) for span in spans):
            covered += np.diff(np.clip(edges, start, end))
        return covered

    def series(self, channels: Iterable[Channel]) -> Floats:
        return sum((self.measurement.timeline.total(channel.series) for channel in channels), np.zeros(BINS))


def union(spans: Iterable[Span]) -> list[tuple[float, float]]:
    joined: list[tuple[float, float]] = []
    for start, end in sorted((span.start, span.end) for span in spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined
