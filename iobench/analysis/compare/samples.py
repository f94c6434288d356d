"""A result as it is compared with others: for each test, the metrics and how much they move by chance."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from iobench.analysis.compare.noise import Noise, RunNoise, noise_of
from iobench.analysis.metrics.catalogue import COLD, WARM, Catalogue, without_warmth
from iobench.results.loaded import LoadedResult
from iobench.results.parts import ReportedFinding
from iobench.results.summary import ContractSummary, MeasuredSummary


@dataclass
class Sample:
    """A run, or a contract's test with its repeats."""

    metrics: Mapping[str, float]
    pattern: Mapping[str, Any]
    findings: list[ReportedFinding]
    repeats: list[Mapping[str, float]]
    runs: list[RunNoise]
    catalogue: Catalogue

    def owner(self, name: str) -> tuple["Sample", str]:
        """The side that a metric belongs to, which may be a member's, and its name there."""
        scope, inner = self.catalogue.split(name)
        if not scope:
            return self, name

        def within(metrics: Mapping[str, float]) -> dict[str, float]:
            split = {one: self.catalogue.split(one) for one in metrics if one.startswith(scope)}
            return {own: metrics[one] for one, (theirs, own) in split.items() if theirs == scope}

        runs = list(filter(None, (run.of_member(scope) for run in self.runs)))
        return Sample(within(self.metrics), {}, [], list(map(within, self.repeats)), runs, self.catalogue), inner

    def noise(self, name: str) -> Noise | None:
        """A few repeats can agree by luck, so the noise inside the runs is a floor under their spread."""
        sample, inner = self.owner(name)
        if sample is not self:
            return sample.noise(inner)
        values = [metrics[name] for metrics in self.repeats if name in metrics]
        inside = list(filter(None, (run.of(name) for run in self.runs)))
        found = list(filter(None, [noise_of(values)]))
        if inside:
            found.append(Noise(fmean(one.share for one in inside), sum(one.freedom for one in inside)))
        if not found:
            return None
        share = max(one.share for one in found) / math.sqrt(max(1, len(values)))
        return Noise(share, max(one.freedom for one in found))

    def in_a_long_run(self, name: str) -> float:
        """The metric, or its modelled value where the run's start is known to flatter it."""
        modelled = (finding.worst_case[name] for finding in self.findings if name in finding.worst_case)
        return next(modelled, self.metrics[name])

    def ran_once(self, name: str) -> bool:
        return len(self.repeats) < 2 and all(run.repeats_of(name) < 2 for run in self.runs)

    @property
    def times_its_own_phases(self) -> bool:
        own = (self.catalogue.get(name) for name in self.metrics if self.catalogue.is_own(name))
        return any(metric and metric.headline and metric.timing for metric in own)

    def is_headline(self, name: str) -> bool:
        """Whether a metric can fail a comparison. Tails, maxima and small shares move too much on their own."""
        sample, inner = self.owner(name)
        if sample is not self:
            return sample.is_headline(inner)
        metric = self.catalogue.get(name)
        if metric is None or metric.better is None or COLD + name in self.metrics or WARM + name in self.metrics:
            return False
        # Where phases are timed, the rates say the same again, but without the floor under small changes.
        if without_warmth(name) in ("gpu.utilization", "read.throughput"):
            return "steps" in self.metrics or not self.times_its_own_phases
        if name == "write.throughput":
            return not self.times_its_own_phases
        return metric.headline


def samples_of(result: LoadedResult, catalogue: Catalogue) -> dict[str | None, Sample]:
    """By the names of a contract's tests. A run has one, under None."""
    summary = result.record
    if isinstance(summary, MeasuredSummary):
        pattern = (summary.pattern or {}) | {"gpus": summary.gpus}
        noise = RunNoise(result, catalogue)
        return {None: Sample(summary.metrics, pattern, summary.findings, [summary.metrics], [noise], catalogue)}
    assert isinstance(summary, ContractSummary)
    samples: dict[str | None, Sample] = {}
    for test in summary.tests:
        finished = [repeat for repeat in test.runs if repeat.status == "complete"]
        saved = [result.parts[repeat.folder] for repeat in finished if repeat.folder in result.parts]
        noises = [RunNoise(run, catalogue) for run in saved if isinstance(run.record, MeasuredSummary)]
        repeats: list[Mapping[str, float]] = [repeat.metrics for repeat in finished]
        samples[test.name] = Sample(test.metrics, test.pattern or {}, test.findings, repeats, noises, catalogue)
    return samples
