"""Puts providers in order, and says where chance or an unlike run could explain the order."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from iobench.analysis.compare.evidence import Estimate, difference, noise_band
from iobench.analysis.compare.noise import Noise
from iobench.analysis.compare.samples import Sample, samples_of
from iobench.analysis.compare.setting_differences import differences_by_test, method_differences
from iobench.analysis.job.own_time import is_held_back
from iobench.analysis.job.trial import fed_share
from iobench.analysis.metrics.catalogue import Catalogue
from iobench.base.errors import InputError
from iobench.results.loaded import LoadedResult
from iobench.results.ranking import DAYS_A_YEAR, Basis, Provider, Ranking, Row, TooFewSamples
from iobench.results.summary import SERIES_OF_RUNS, ContractSummary

_UTILIZATION, _GOODPUT = "gpu.utilization", "job.goodput"
Pairs = list[tuple[str, str]]


@dataclass(eq=False)
class _Entry:
    result: LoadedResult
    samples: dict[str | None, Sample]
    provider: Provider
    # Of the share of GPU time that is kept, as a share of that.
    noise: Noise | None
    repeats: int

    @property
    def kept(self) -> float | None:
        provider = self.provider
        if provider.costs:
            return 1 - provider.costs.scaled.lost
        shares = [share for share in (provider.utilization, provider.goodput) if share is not None]
        return math.prod(shares) if shares else None

    @property
    def coverage(self) -> tuple[bool, bool, bool]:
        """Whether it knows the stalls, the saves and the failures."""
        saves = any(sample.metrics.get("gpu.checkpoint_stall") for sample in self.samples.values())
        return self.provider.utilization is not None, saves, self.provider.goodput is not None

    @property
    def clauses(self) -> frozenset[tuple[str | None, str, str]]:
        return frozenset((check.test, check.metric, check.require) for check in self.provider.checks)


def _lowest(samples: Sequence[Sample], figure: Callable[[Sample], float | None]) -> tuple[float | None, Sample | None]:
    known = [(value, sample) for sample in samples if (value := figure(sample)) is not None]
    return min(known, key=lambda pair: pair[0], default=(None, None))


def _goodput_noise(sample: Sample) -> Noise | None:
    """The time that saves and failures lose is taken to vary as much as the times of the saves do."""
    goodput = sample.metrics[_GOODPUT]
    timed = [name for name in sample.metrics if sample.catalogue.is_own(name) and sample.is_headline(name)]
    # A restore is rare and costs little, so its noise would only drown that of the saves.
    of_saves = [name for name in timed if not any(run.times_a_restore(name) for run in sample.runs)]
    of_times = max(filter(None, map(sample.noise, of_saves)), default=None)
    found = [sample.noise(_GOODPUT)]
    if of_times and goodput:
        found.append(Noise(of_times.share * (1 - goodput) / goodput, of_times.freedom))
    return max(filter(None, found), default=None)


def _noise(sample: Sample, name: str) -> Noise | None:
    return _goodput_noise(sample) if name == _GOODPUT else sample.noise(name)


def _entry(name: str, result: LoadedResult, catalogue: Catalogue) -> _Entry:
    summary, samples = result.record, samples_of(result, catalogue)
    utilization, reading = _lowest(list(samples.values()), lambda sample: fed_share(sample.metrics))
    goodput, saving = _lowest(list(samples.values()), lambda sample: sample.metrics.get(_GOODPUT))
    sources = ((reading, _UTILIZATION), (saving, _GOODPUT))
    noises = list(filter(None, (_noise(sample, name) for sample, name in sources if sample)))
    costs = summary.costs.trusted if summary.costs and summary.is_complete else None
    if costs:
        # The figures beside its money are those that the money follows from.
        utilization, goodput = costs.scaled.fed, costs.metrics.get(_GOODPUT)
    provider = Provider(
        name=name,
        folder=str(result.folder),
        status=summary.status,
        started=summary.started,
        targets=list(dict.fromkeys(" at ".join(filter(None, (one.url, one.endpoint))) for one in summary.targets)),
        skipped=summary.skipped if isinstance(summary, ContractSummary) else [],
        place=None,
        checks=summary.checks,
        utilization=utilization,
        goodput=goodput,
        metrics=costs.metrics if costs else {},
        total_per_day=costs.total_per_day if costs else None,
        costs=costs,
        is_held_back=is_held_back(summary),
    )
    noise = Noise(math.hypot(*(one.share for one in noises)), max(one.freedom for one in noises)) if noises else None
    repeats = min((len(sample.repeats) for sample in (reading, saving) if sample), default=1)
    return _Entry(result, samples, provider, noise, max(1, repeats))


# What each basis ranks by. Less is better.
_SCORES: dict[Basis, Callable[[_Entry], float | None]] = {
    "total": lambda entry: entry.provider.total_per_day,
    "lost money": lambda entry: entry.provider.metrics.get("job.lost_cost_per_day"),
    "lost time": lambda entry: None if entry.kept is None else 1 - entry.kept,
    "clauses": lambda entry: -entry.provider.held if entry.provider.checks else None,
}


def _basis(finished: Sequence[_Entry]) -> Basis:
    costs = [entry.provider.costs for entry in finished if entry.provider.costs]
    barred = []
    if len({currency for one in costs for currency in (one.gpu_currency, one.bill_currency)}) > 1:
        barred.append("total")
    if len({one.gpu_currency for one in costs}) > 1 or len({one.job_gpus for one in costs}) > 1:
        barred += ["total", "lost money"]
    # A trial must not win by having measured less.
    if len({entry.coverage for entry in finished}) > 1:
        barred += ["total", "lost money", "lost time"]
    if len({entry.clauses for entry in finished}) > 1:
        barred.append("clauses")
    for basis, score in _SCORES.items():
        if finished and basis not in barred and all(score(entry) is not None for entry in finished):
            return basis
    return "nothing"


def _deviation(entry: _Entry, basis: Basis) -> Noise | None:
    """In the unit of the score."""
    if entry.noise is None or entry.kept is None:
        return None
    costs = entry.provider.costs
    price = costs.cost_per_day if costs and costs.cost_per_day is not None and basis != "lost time" else 1.0
    return Noise(price * entry.kept * entry.noise.share, entry.noise.freedom)


def _estimate(entry: _Entry, basis: Basis) -> Estimate:
    return Estimate(_SCORES[basis](entry) or 0.0, _deviation(entry, basis), entry.repeats)


def _unclear(estimates: Mapping[str, Estimate], is_a_choice: bool = False) -> tuple[Pairs, list[TooFewSamples]]:
    """Of neighbours in the order of their values: the ties, and the pairs that need more evidence."""
    ties, too_few = [], []
    ordered = sorted(estimates.items(), key=lambda named: named[1].value)
    # A noisy one further down may be as good as the lowest.
    with_the_lowest = [(ordered[0], other) for other in ordered[2:]] if is_a_choice else []
    for (one, low), (other, high) in [*pairwise(ordered), *with_the_lowest]:
        is_clear, needed = difference(low, high)
        if needed:
            too_few.append(TooFewSamples(providers=(one, other), repeats_needed=needed))
        elif not is_clear:
            ties.append((one, other))
    return ties, too_few


def _place(finished: list[_Entry], basis: Basis) -> tuple[Pairs, list[TooFewSamples]]:
    """Sorts them and gives them places. Returns the neighbours whose order is not clear."""

    def score(entry: _Entry) -> float:
        return _SCORES[basis](entry) or 0.0

    finished.sort(key=score)
    for entry in finished:
        entry.provider.place = 1 + sum(score(other) < score(entry) for other in finished)
    if basis == "clauses":
        return [], []
    return _unclear({one.provider.name: _estimate(one, basis) for one in finished}, is_a_choice=True)


def _lead_in_a_year(finished: Sequence[_Entry], basis: Basis) -> tuple[float | None, float | None]:
    """The money between the first two, and how much of that chance could explain."""
    if basis not in ("total", "lost money") or len(finished) < 2:
        return None, None
    first, second = (_estimate(entry, basis) for entry in finished[:2])
    noise = DAYS_A_YEAR * noise_band(first, second) if first.deviation or second.deviation else None
    return DAYS_A_YEAR * (second.value - first.value), noise


def _estimates(entries: Sequence[_Entry], test: str | None, name: str) -> dict[str, Estimate]:
    found = {}
    for entry in entries:
        if (sample := entry.samples.get(test)) and name in sample.metrics:
            value, noise = sample.metrics[name], _noise(sample, name)
            deviation = noise and Noise(value * noise.share, noise.freedom)
            found[entry.provider.name] = Estimate(value, deviation, max(1, len(sample.repeats)))
    # A figure such as a count of errors has no noise, and speaks for itself.
    return found if any(one.deviation for one in found.values()) else {}


def _row(entries: Sequence[_Entry], test: str | None, name: str, require: str | None) -> Row:
    values, verdicts = [], []
    for entry in entries:
        own = (one for one in entry.provider.checks if (one.test, one.metric, one.require) == (test, name, require))
        check, sample = next(own, None), entry.samples.get(test)
        values.append(check.value if check else sample.metrics.get(name) if sample else None)
        verdicts.append(check.verdict if check else None)
    ties, too_few = _unclear(_estimates(entries, test, name))
    return Row(
        test=test,
        metric=name,
        require=require,
        values=values,
        verdicts=verdicts,
        within_noise=ties,
        too_few_samples=too_few,
    )


def _rows(entries: Sequence[_Entry]) -> list[Row]:
    """The clauses, or where there are none the headline metrics."""
    keys: list[tuple[str | None, str, str | None]] = [
        (check.test, check.metric, check.require) for entry in entries for check in entry.provider.checks
    ]
    if not keys:
        samples = [pair for entry in entries for pair in entry.samples.items()]
        keys = [(test, name, None) for test, sample in samples for name in sample.metrics if sample.is_headline(name)]
    return [_row(entries, *key) for key in dict.fromkeys(keys)]


def _unlike(first: _Entry, other: _Entry) -> Iterator[str]:
    names = (first.provider.name, other.provider.name)
    yield from method_differences(first.result.record, other.result.record, names)
    yield from differences_by_test(first.samples, other.samples, names)
    if first.clauses != other.clauses:
        yield f"{names[0]} and {names[1]} were not judged by the same clauses"


def _names(results: Sequence[LoadedResult]) -> list[str]:
    """Their folders' names, or their whole paths where those are alike."""
    folders = [result.real_folder for result in results]
    if len(set(folders)) < len(folders):
        raise InputError("the same result is given twice. Give each provider's once")
    if len({folder.name for folder in folders}) == len(folders):
        return [folder.name for folder in folders]
    return [str(result.folder) for result in results]


def _check(results: Sequence[LoadedResult]) -> None:
    if len(results) < 2:
        raise InputError("give two or more result folders, one for each provider")
    for kind in SERIES_OF_RUNS.keys() & {result.record.kind for result in results}:
        raise InputError(f"{SERIES_OF_RUNS[kind]} cannot be ranked as a whole. Give the folder of one of its runs")
    if len({isinstance(result.record, ContractSummary) for result in results}) > 1:
        raise InputError("give only contracts or only runs. A contract's runs are in its subfolders")


def rank(results: Sequence[LoadedResult]) -> Ranking:
    _check(results)
    catalogue = Catalogue({name: one for result in results for name, one in result.record.definitions.items()})
    entries = [_entry(name, result, catalogue) for name, result in zip(_names(results), results, strict=True)]
    complete = [entry for entry in entries if entry.result.record.is_complete]
    fewest = min((len(entry.provider.skipped) for entry in complete), default=0)
    finished = [entry for entry in complete if len(entry.provider.skipped) == fewest]
    basis = _basis(finished)
    ties, too_few = ([], []) if basis == "nothing" else _place(finished, basis)
    entries = finished + [entry for entry in entries if entry not in finished]
    without_noise = {entry.provider.name for entry in finished if entry.noise is None}
    lead, noise = _lead_in_a_year(finished, basis)
    return Ranking(
        basis=basis,
        difference_per_year=lead,
        noise_per_year=noise,
        providers=[entry.provider for entry in entries],
        within_noise=ties,
        too_few_samples=too_few,
        noise_unknown=[one.providers for one in too_few if set(one.providers) <= without_noise],
        rows=_rows(entries),
        unlike=list(dict.fromkeys(note for other in entries[1:] for note in _unlike(entries[0], other))),
        definitions=catalogue.own,
    )
