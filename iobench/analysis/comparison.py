"""What changed between two results, and whether that is a regression.

A regression is a headline metric that got worse by more than the tolerance and by more than the measured noise.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

from iobench.analysis.catalogue import COLD, WARM, Catalogue, without_warmth
from iobench.analysis.likeness import pattern_differences, set_up_differences
from iobench.analysis.noise import Noise, RunNoise, noise_band, noise_of
from iobench.base.errors import InputError
from iobench.results.comparison import Change, ChangeVerdict, Compared, Comparison
from iobench.results.metric import Metric
from iobench.results.parts import ReportedFinding
from iobench.results.result import SUMMARY_FILE, Result, load_result
from iobench.results.summary import ContractSummary, MeasuredSummary

# In seconds. A pause of the scheduler or the disk explains a smaller change. A phase that ran once gets twice this.
_SMALLEST_CHANGE = 0.25
# So that a change of exactly the tolerance is within it, however it was rounded.
_ROUNDING = 1e-12
# On the log scale. A wider band says no more, and its exponential could overflow.
_WIDEST_SHOWN_BAND = 50
_ERRORS = "requests.errors"
_DOUBTS = {"client-bound": "was client-bound, so its storage may be faster", "page-cache": "was served from RAM"}


@dataclass
class Side:
    """A run, or a contract's test with its repeats."""

    metrics: Mapping[str, float]
    pattern: Mapping[str, Any]
    findings: list[ReportedFinding]
    repeats: list[Mapping[str, float]]
    runs: list[RunNoise]
    catalogue: Catalogue

    def noise(self, name: str) -> Noise | None:
        """A few repeats can agree by luck, so the noise inside the runs is a floor under their spread."""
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
        metric = self.catalogue.get(name)
        if metric is None or metric.better is None or COLD + name in self.metrics or WARM + name in self.metrics:
            return False
        # Where phases are timed, the rates say the same again, but without the floor under small changes.
        if without_warmth(name) in ("gpu.utilization", "read.throughput"):
            return "steps" in self.metrics or not self.times_its_own_phases
        if name == "write.throughput":
            return not self.times_its_own_phases
        return metric.headline


def _is_too_small(name: str, metric: Metric, change: float | None, old: Side, new: Side) -> bool:
    if name == _ERRORS:
        return False
    if metric.timing:
        floor = 2 * _SMALLEST_CHANGE if old.ran_once(name) or new.ran_once(name) else _SMALLEST_CHANGE
        return abs(new.metrics[name] - old.metrics[name]) < floor
    longer = max(side.metrics.get("elapsed", math.inf) for side in (old, new))
    return abs(1.0 if change is None else change) * longer < _SMALLEST_CHANGE


def _relative_change(before: float, after: float) -> float | None:
    if before:
        return after / before - 1
    return None if after else 0.0


def _change(test: str | None, name: str, metric: Metric, old: Side, new: Side, tolerance: float) -> Change:
    before, after = old.metrics[name], new.metrics[name]
    headline, change = old.is_headline(name) and new.is_headline(name), _relative_change(before, after)
    is_better = after > before if metric.better == "higher" else after < before
    band = None if name == _ERRORS else noise_band(old.noise(name), new.noise(name))
    distance = abs(math.log(after / before)) if before > 0 and after > 0 else math.inf
    verdict: ChangeVerdict
    if change is not None and abs(change) <= tolerance + _ROUNDING:
        verdict = "within tolerance"
    elif band is not None and distance <= band:
        verdict = "within noise"
    elif headline and _is_too_small(name, metric, change, old, new):
        verdict = "too small"
    elif is_better:
        verdict = "better"
    else:
        verdict = "regression" if headline else "worse"
    # As a change in the direction that the metric moved, so that the two can be read side by side.
    rises = after > before if after != before else metric.unit == "seconds"
    noise = None if band is None else abs(math.expm1(min(band, _WIDEST_SHOWN_BAND) if rises else -band))
    return Change(
        test=test, metric=name, old=before, new=after, change=change, noise=noise, headline=headline, verdict=verdict
    )


def _changes(test: str | None, old: Side, new: Side, tolerance: float) -> list[Change]:
    changes = []
    for name in filter(new.metrics.__contains__, old.metrics):
        metric = new.catalogue.get(name)
        has_a_value = old.metrics[name] or new.metrics[name] or name == _ERRORS
        if metric and metric.better and has_a_value:
            changes.append(_change(test, name, metric, old, new, tolerance))
    return sorted(changes, key=lambda change: not change.headline)


def _unlike(old: Side, new: Side) -> Iterator[str]:
    yield from pattern_differences(old.pattern, new.pattern)
    for label, side, other in (("OLD", old, new), ("NEW", new, old)):
        doubting = (finding.id for finding in side.findings if finding.doubts or finding.severity != "info")
        yield from (f"{label} {_DOUBTS[name]}" for name in doubting if name in _DOUBTS)
        own = [name for name in side.metrics if name not in other.metrics and side.is_headline(name)]
        if own and other.metrics:
            yield f"only {label} measured {', '.join(own)}"


def _sides(result: Result, catalogue: Catalogue) -> dict[str | None, Side]:
    summary = result.record
    if isinstance(summary, MeasuredSummary):
        pattern = (summary.pattern or {}) | {"gpus": summary.gpus}
        noise = RunNoise(result, catalogue)
        return {None: Side(summary.metrics, pattern, summary.findings, [summary.metrics], [noise], catalogue)}
    assert isinstance(summary, ContractSummary)
    sides: dict[str | None, Side] = {}
    for test in summary.tests:
        finished = [repeat for repeat in test.runs if repeat.status == "complete"]
        # A baseline may have been kept as its summary alone.
        folders = [result.folder / repeat.folder for repeat in finished]
        saved = [load_result(folder) for folder in folders if (folder / SUMMARY_FILE).is_file()]
        noises = [RunNoise(run, catalogue) for run in saved if isinstance(run.record, MeasuredSummary)]
        repeats: list[Mapping[str, float]] = [repeat.metrics for repeat in finished]
        sides[test.name] = Side(test.metrics, test.pattern or {}, test.findings, repeats, noises, catalogue)
    return sides


def _check_kinds(old: Result, new: Result) -> None:
    kinds = [old.record.kind, new.record.kind]
    if "sweep" in kinds:
        raise InputError("a sweep cannot be compared as a whole; give the folder of one of its runs")
    if kinds.count("contract") == 1:
        raise InputError(
            f"OLD is a {kinds[0]} and NEW is a {kinds[1]}; give two of a kind. A contract's runs are in its subfolders"
        )


def _compared(result: Result) -> Compared:
    summary = result.record
    return Compared(folder=str(result.folder), name=summary.name, status=summary.status, started=summary.started)


def _verdict(old: Result, new: Result, changes: list[Change]) -> Literal["no regression", "regression", "unfinished"]:
    if not new.record.is_complete:
        return "unfinished"
    if not any(change.headline and change.metric != _ERRORS for change in changes):
        why = "share no headline metric" if old.record.is_complete else "cannot be compared: OLD did not finish"
        raise InputError(
            f"{old.folder} and {new.folder} {why}; give two finished results of the same pattern or contract"
        )
    return "regression" if any(change.verdict == "regression" for change in changes) else "no regression"


def _is_undecided(change: Change, old: Side, new: Side, tolerance: float) -> bool:
    """Whether it may be a regression, which the runs were too noisy or too short to show."""
    metric = new.catalogue.get(change.metric)
    if metric is None or not change.headline or change.verdict == "regression":
        return False
    before, after = (side.in_a_long_run(change.metric) for side in (old, new))
    loss = before - after if metric.better == "higher" else after - before
    return loss > (tolerance + _ROUNDING) * before


def _label(change: Change) -> str:
    return change.metric if change.test is None else f"{change.test}: {change.metric}"


def compare(old: Result, new: Result, tolerance: float) -> Comparison:
    _check_kinds(old, new)
    catalogue = Catalogue(old.record.definitions | new.record.definitions)
    before, after = _sides(old, catalogue), _sides(new, catalogue)
    notes, changes = list(set_up_differences(old.record, new.record)), []
    for test in {**before, **after}:
        if test not in before or test not in after:
            notes.append(f"only {'OLD' if test in before else 'NEW'} has the test {test}")
            continue
        notes += [note if test is None else f"{test}: {note}" for note in _unlike(before[test], after[test])]
        changes += _changes(test, before[test], after[test], tolerance)
    return Comparison(
        verdict=_verdict(old, new, changes),
        tolerance=tolerance,
        old=_compared(old),
        new=_compared(new),
        unlike=notes,
        changes=changes,
        undecided=[_label(one) for one in changes if _is_undecided(one, before[one.test], after[one.test], tolerance)],
        definitions=catalogue.own,
    )
