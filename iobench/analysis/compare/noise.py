"""How much a run's metrics move by chance.

Noise is kept as a ratio, on a log scale, so that halving a rate and doubling a time are the same change.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np

from iobench.analysis.metrics.catalogue import COLD, PERCENTILES, WARM, Catalogue, warmths, without_warmth
from iobench.results.loaded import LoadedResult
from iobench.results.measured.measurement import MAIN_PHASE, Flow, Role, Span, union
from iobench.results.summary import MeasuredSummary

_PARTS = 5
_FEWEST_ROUNDS = 2
# Student's t at 99.5%, one-sided, by degrees of freedom. The first is that of two: one alone would excuse anything.
_T = (9.92, 9.92, 5.84, 4.60, 4.03, 3.71, 3.50, 3.36, 3.25, 3.17, 3.11, 3.05, 3.01, 2.98, 2.95, 2.92, 2.90, 2.88)
_OF_A_LOADER = ("gpu.utilization", "read.throughput", "read.throughput_per_gpu")
Stretches = list[tuple[float, float]]


class Noise(NamedTuple):
    """A standard deviation, as a share of the value, and the degrees of freedom behind it."""

    share: float
    freedom: int


def noise_of(values: Sequence[float]) -> Noise | None:
    if len(values) < 2:
        return None
    mean = fmean(values)
    return Noise(stdev(values) / mean if mean else 0.0, len(values) - 1)


def students_t(freedom: int) -> float:
    return _T[min(freedom, len(_T)) - 1]


def noise_band(old: Noise | None, new: Noise | None) -> float | None:
    """How far the log of new over old may go by chance. A side with no estimate takes the other's."""
    known = [noise for noise in (old, new) if noise]
    if not known:
        return None
    freedom = sum(noise.freedom for noise in known)
    return students_t(freedom) * math.hypot(known[0].share, known[-1].share)


class RunNoise:
    """One run's noise, from its own timeline, spans and histograms.

    The spread between fifths of a run is not divided by the root of their number: neighbours and caches
    drift slowly, so a whole run can be as far off as any part of it.
    """

    def __init__(self, result: LoadedResult, catalogue: Catalogue) -> None:
        assert isinstance(result.record, MeasuredSummary)
        self._summary, self._catalogue = result.record, catalogue
        self._timeline, self._histograms = result.timeline, result.histograms
        self._members = {scope: RunNoise(member, catalogue) for scope, member in result.parts.items()}
        self._loader = result.record.workload.loader
        self._spans = [span for span in result.record.spans if span.whole]

    def of_member(self, scope: str) -> "RunNoise | None":
        return self._members.get(scope)

    def of(self, name: str) -> Noise | None:
        if spans := self._catalogue.spans_of(name, self._spans):
            return self._of_phase(spans)
        if self._catalogue.is_own(name):
            return None
        if match := re.fullmatch(r"(\w+)\.(latency|first_byte)_(p\d+)", name):
            return self._of_percentile(match[1], match[2], PERCENTILES[match[3]])
        if self._loader and without_warmth(name) in _OF_A_LOADER:
            return self._of_loader(name, self._loader.step_time)
        if match := re.fullmatch(r"(read|write)\.(throughput|throughput_per_gpu|requests_per_second)", name):
            return self._of_rate(match[1])
        return None

    def repeats_of(self, name: str) -> int:
        """How often the phase behind a metric ran."""
        return len(_rounds(self._catalogue.spans_of(name, self._spans)))

    def times_a_restore(self, name: str) -> bool:
        return any(span.role is Role.RESTORE for span in self._catalogue.spans_of(name, self._spans))

    def _flows(self, operation: str, activity: str | None = None) -> list[Flow]:
        flows = map(Flow.of_series, set(self._timeline["series"]))
        return [flow for flow in flows if flow.operation == operation and activity in (None, flow.activity)]

    def _rates(self, series: Iterable[str], stretches: Stretches) -> list[float]:
        """Amounts per second in equal parts of the stretches, laid end to end."""
        rows = self._timeline
        if not len(rows["value"]):
            return []
        total, width = sum(end - start for start, end in stretches), float(rows["seconds"][0])
        if total < _PARTS * width:
            return []
        chosen = np.isin(rows["series"], list(series))
        amounts = np.bincount(np.rint(rows["start"][chosen] / width).astype(int), rows["value"][chosen], 1)
        edges, so_far = np.arange(len(amounts) + 1) * width, np.append(0, np.cumsum(amounts))
        cuts, sums, before = np.linspace(0, total, _PARTS + 1), np.zeros(_PARTS), 0.0
        for start, end in stretches:
            cuts_on_the_clock = np.clip(start + cuts - before, start, end)
            sums += np.diff(np.interp(cuts_on_the_clock, edges, so_far))
            before += end - start
        return [float(amount) * _PARTS / total for amount in sums]

    def _of_rate(self, operation: str) -> Noise | None:
        flows = self._flows(operation)
        activities = {flow.activity for flow in flows}
        stretches = union(span for span in self._spans if span.name in activities)
        whole_run = [(0.0, self._summary.metrics.get("elapsed", 0.0))]
        return noise_of(self._rates((flow.series for flow in flows), stretches or whole_run))

    def _of_loader(self, name: str, step_time: float) -> Noise | None:
        """Bytes come in bursts while GPUs are fed, and steps come in bursts while they starve.

        Both rhythms cancel over a run, and both series measure the same progress, so the steadier one counts.
        """
        stepping, epochs = union(span for span in self._spans if span.role is Role.MAIN), self._summary.epochs
        if not stepping:
            return None
        start, end = stepping[0][0], stepping[-1][1]
        if len(epochs) > 1 and warmths(self._summary.metrics) == [COLD, WARM]:
            if name.startswith(COLD):
                end = epochs[1].start
            elif name.startswith(WARM):
                start = epochs[1].start
        reads = [flow.series for flow in self._flows("read", MAIN_PHASE)]
        arrivals = self._timeline["start"][np.isin(self._timeline["series"], reads)]
        # With no request in flight, as at the end of an epoch, the storage is not being measured.
        busy = [(at, at + float(self._timeline["seconds"][0])) for at in np.unique(arrivals) if start <= at < end]
        found = [noise_of(self._rates(reads, busy))]
        if step_time:
            found.append(noise_of([max(0.0, 1 - idle) for idle in self._rates(["waiting"], [(start, end)])]))
        return min(filter(None, found), default=None)

    def _of_phase(self, spans: list[Span]) -> Noise | None:
        rounds = _rounds(spans)
        if len(rounds) == _FEWEST_ROUNDS:
            return self._of_two_rounds(spans, noise_of(rounds))
        if len(rounds) > 1:
            return noise_of(rounds)
        # Span by span, since look-ups move no bytes, and writes and reads have rates of their own.
        found = []
        for span in spans:
            if flows := self._flows("read", span.name) + self._flows("write", span.name):
                found.append(noise_of(self._rates((flow.series for flow in flows), union([span]))))
        return max(filter(None, found), default=None)

    def _of_two_rounds(self, spans: list[Span], between: Noise | None) -> Noise | None:
        """Two times say little of their own spread. The rates of the many requests in them say more, if they agree."""
        names = {(span.name, span.place) for span in spans}
        flows = [flow for operation in ("read", "write") for flow in self._flows(operation)]
        series = [flow.series for flow in flows if (flow.activity, flow.place) in names]
        inside = noise_of(self._rates(series, union(spans))) if series else None
        if not (between and inside):
            return between
        both = Noise(max(between.share, inside.share), inside.freedom)
        return min(between, both, key=lambda noise: noise.share * students_t(noise.freedom))

    def _of_percentile(self, operation: str, measure: str, share: float) -> Noise | None:
        """From the order statistics one binomial standard deviation either side of its rank."""
        rows = self._histograms
        if not len(rows["count"]):
            return None
        chosen = (rows["operation"] == operation) & (rows["measure"] == measure)
        if operation == "read" and self._loader:
            chosen &= rows["activity"] == MAIN_PHASE
        order = np.argsort(rows["seconds"][chosen])
        seconds, ranks = rows["seconds"][chosen][order], np.cumsum(rows["count"][chosen][order])
        count = int(ranks[-1]) if len(ranks) else 0
        if count * (1 - share) < 1:
            return None
        rank, reach = count * share, math.sqrt(count * share * (1 - share))
        low, high = seconds[np.searchsorted(ranks, [rank - reach, min(count, rank + reach)])]
        return Noise(math.log(high / low) / 2, count - 1)


def _rounds(spans: list[Span]) -> list[float]:
    """The seconds of each round, in which each of the phases runs once."""
    by_name: defaultdict[str, list[float]] = defaultdict(list)
    for span in spans:
        by_name[span.name].append(span.measured_seconds)
    return list(map(sum, zip(*by_name.values(), strict=False)))
