"""What changed between two results, and whether that is a regression.

A regression is a headline metric that got worse by more than the tolerance and by more than the measured noise.
"""

import math
from typing import Literal

from iobench.analysis.compare.noise import noise_band
from iobench.analysis.compare.samples import Sample, samples_of
from iobench.analysis.compare.setting_differences import differences_by_test, set_up_differences
from iobench.analysis.metrics.catalogue import Catalogue
from iobench.base.errors import InputError
from iobench.results.comparison import Change, ChangeVerdict, Compared, Comparison
from iobench.results.loaded import LoadedResult
from iobench.results.metric import Metric
from iobench.results.summary import SERIES_OF_RUNS

# In seconds. A pause of the scheduler or the disk explains a smaller change. A phase that ran once gets twice this.
SMALLEST_CHANGE = 0.25
# So that a change of exactly the tolerance is within it, however it was rounded.
_ROUNDING = 1e-12
# On the log scale. A wider band says no more, and its exponential could overflow.
_WIDEST_SHOWN_BAND = 50
_ERRORS = "requests.errors"


def _is_too_small(name: str, metric: Metric, change: float | None, old: Sample, new: Sample) -> bool:
    (old, _), (new, name) = old.owner(name), new.owner(name)
    if name == _ERRORS:
        return False
    if metric.timing:
        floor = 2 * SMALLEST_CHANGE if old.ran_once(name) or new.ran_once(name) else SMALLEST_CHANGE
        return abs(new.metrics[name] - old.metrics[name]) < floor
    longer = max(sample.metrics.get("elapsed", math.inf) for sample in (old, new))
    return abs(1.0 if change is None else change) * longer < SMALLEST_CHANGE


def _relative_change(before: float, after: float) -> float | None:
    if before:
        return after / before - 1
    return None if after else 0.0


def _change(test: str | None, name: str, metric: Metric, old: Sample, new: Sample, tolerance: float) -> Change:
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


def _changes(test: str | None, old: Sample, new: Sample, tolerance: float) -> list[Change]:
    changes = []
    for name in filter(new.metrics.__contains__, old.metrics):
        metric = new.catalogue.get(name)
        has_a_value = old.metrics[name] or new.metrics[name] or name == _ERRORS
        if metric and metric.better and has_a_value:
            changes.append(_change(test, name, metric, old, new, tolerance))
    return sorted(changes, key=lambda change: not change.headline)


def _check_kinds(old: LoadedResult, new: LoadedResult) -> None:
    kinds = [old.record.kind, new.record.kind]
    for kind in SERIES_OF_RUNS.keys() & kinds:
        raise InputError(f"{SERIES_OF_RUNS[kind]} cannot be compared as a whole. Give the folder of one of its runs")
    if kinds.count("contract") == 1:
        raise InputError(
            f"OLD is a {kinds[0]} and NEW is a {kinds[1]}. Give two of a kind. A contract's runs are in its subfolders"
        )


def _compared(result: LoadedResult) -> Compared:
    summary = result.record
    return Compared(folder=str(result.folder), name=summary.name, status=summary.status, started=summary.started)


def _verdict(
    old: LoadedResult, new: LoadedResult, changes: list[Change]
) -> Literal["no regression", "regression", "unfinished"]:
    if not new.record.is_complete:
        return "unfinished"
    if not any(change.headline and change.metric != _ERRORS for change in changes):
        why = "share no headline metric" if old.record.is_complete else "cannot be compared: OLD did not finish"
        raise InputError(
            f"{old.folder} and {new.folder} {why}. Give two finished results of the same pattern or contract"
        )
    return "regression" if any(change.verdict == "regression" for change in changes) else "no regression"


def _is_undecided(change: Change, old: Sample, new: Sample, tolerance: float) -> bool:
    """Whether it may be a regression, which the runs were too noisy or too short to show."""
    metric = new.catalogue.get(change.metric)
    if metric is None or not change.headline or change.verdict == "regression":
        return False
    before, after = (sample.in_a_long_run(change.metric) for sample in (old, new))
    loss = before - after if metric.better == "higher" else after - before
    return loss > (tolerance + _ROUNDING) * before


def label_of(change: Change) -> str:
    return change.metric if change.test is None else f"{change.test}: {change.metric}"


def compare(old: LoadedResult, new: LoadedResult, tolerance: float) -> Comparison:
    _check_kinds(old, new)
    catalogue = Catalogue(old.record.definitions | new.record.definitions)
    before, after = samples_of(old, catalogue), samples_of(new, catalogue)
    notes = [*set_up_differences(old.record, new.record), *differences_by_test(before, after)]
    changes = [one for test in before if test in after for one in _changes(test, before[test], after[test], tolerance)]
    return Comparison(
        verdict=_verdict(old, new, changes),
        tolerance=tolerance,
        old=_compared(old),
        new=_compared(new),
        unlike=notes,
        changes=changes,
        undecided=[
            label_of(one) for one in changes if _is_undecided(one, before[one.test], after[one.test], tolerance)
        ],
        definitions=catalogue.own,
        currencies=dict(Catalogue.of(old.record).currencies.items() & Catalogue.of(new.record).currencies.items()),
    )
