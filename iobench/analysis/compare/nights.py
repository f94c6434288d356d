"""Judges a night against the baseline, and finds the night on which each change began."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from iobench.analysis.compare.comparison import compare, label_of
from iobench.analysis.compare.samples import samples_of
from iobench.analysis.diagnosis.kinds import ClientBound
from iobench.analysis.metrics.catalogue import Catalogue
from iobench.base.errors import InputError
from iobench.results.comparison import Change, Comparison
from iobench.results.loaded import LoadedResult
from iobench.results.metric import Metric
from iobench.results.summary import ContractSummary, Summary


class Tolerances(NamedTuple):
    usual: float
    # For the tests of the storage's limits, which run flat out and once, and so move more by chance.
    of_limits: float
    limit_tests: Collection[str]

    def of(self, test: str | None) -> float:
        return max(self.usual, self.of_limits) if test in self.limit_tests else self.usual


class Night(NamedTuple):
    # The name of its folder.
    name: str
    summary: ContractSummary
    verdict: str

    def value(self, test: str | None, metric: str) -> float | None:
        return self.summary.metrics.get(f"tests.{test}.{metric}")


@dataclass(frozen=True)
class MetricTrend:
    test: str
    name: str
    metric: Metric
    values: list[float | None]
    baseline: float | None
    # Tonight's, if it is a regression or an improvement, and the index of the night on which it began.
    change: Change | None
    onset: int | None


def _held_back(tonight: ContractSummary) -> set[tuple[str, str]]:
    """The metrics for which iobench itself was the limit, with their tests."""
    findings = ((test.name, finding) for test in tonight.tests for finding in test.findings)
    return {(test, name) for test, finding in findings if finding.id == ClientBound.id for name in finding.doubts}


def compare_with_baseline(baseline: LoadedResult, tonight: LoadedResult, tolerances: Tolerances) -> Comparison:
    assert isinstance(tonight.record, ContractSummary)
    found, held_back = compare(baseline, tonight, tolerances.usual), _held_back(tonight.record)
    if found.verdict == "unfinished":
        return found
    own_tests = {test.name for test in tonight.record.tests} - set(tolerances.limit_tests)
    if own_tests and not any(change.test in own_tests for change in found.changes):
        raise InputError(f"tonight shares no test with {baseline.folder}. Add --accept to begin a new baseline")
    of_limits = [change for change in found.changes if change.test in tolerances.limit_tests]
    found.undecided = [label for label in found.undecided if label not in map(label_of, of_limits)]
    for change in of_limits:
        if change.change is not None and abs(change.change) <= tolerances.of(change.test):
            change.verdict = "within tolerance"
        elif change.verdict == "regression" and (change.test, change.metric) in held_back:
            change.verdict = "worse"
            found.undecided.append(label_of(change))
    found.verdict = "regression" if any(one.verdict == "regression" for one in found.changes) else "no regression"
    return found


def _onset(values: Sequence[float | None], change: Change, tolerance: float) -> int:
    """The first night since which every one has been beyond the tolerance, on tonight's side of the baseline."""
    direction, onset = 1 if change.new > change.old else -1, len(values) - 1
    for index in reversed(range(len(values))):
        if (value := values[index]) is None:
            continue
        if direction * (value - change.old) <= tolerance * change.old:
            break
        onset = index
    return onset


def trends_of(
    nights: Sequence[Night],
    shown: Summary,
    baseline: Summary | None,
    comparison: Comparison | None,
    tolerances: Tolerances,
) -> list[MetricTrend]:
    """One for each headline metric of `shown`, which is one of the nights."""
    catalogue = Catalogue.of(shown)
    notable = [one for one in comparison.changes if one.verdict in ("regression", "better")] if comparison else []
    changes = {(change.test, change.metric): change for change in notable}
    found = []
    for test, sample in samples_of(LoadedResult.of_summary(shown), catalogue).items():
        for name in filter(sample.is_headline, sample.metrics):
            values, metric = [night.value(test, name) for night in nights], catalogue.get(name)
            if metric is None or not any(values):
                continue
            change = changes.get((test, name))
            onset = _onset(values, change, tolerances.of(test)) if change else None
            level = baseline.metrics.get(f"tests.{test}.{name}") if baseline else None
            found.append(MetricTrend(test or "", name, metric, values, level, change, onset))
    return found
