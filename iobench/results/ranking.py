"""What `iobench rank` finds."""

from typing import Literal

from iobench.results.costs import JobCosts
from iobench.results.metric import Metric
from iobench.results.parts import Check, Status, Verdict
from iobench.results.record import Figure, Metrics, Record
from iobench.results.summary import FORMAT

Basis = Literal["total", "lost money", "lost time", "clauses", "nothing"]


DAYS_A_YEAR = 365


class Provider(Record):
    name: str
    folder: str
    status: Status
    started: str | None
    targets: list[str]
    skipped: list[str]
    place: int | None
    """Null if it did not finish or left out more tests than another, or if there is nothing to rank by."""
    checks: list[Check]
    utilization: float | None
    """In the test where it was lowest, with the waits for data alone."""
    goodput: float | None
    metrics: Metrics
    """The job's modelled figures and its needs, where they are known."""
    total_per_day: float | None
    costs: JobCosts | None
    is_held_back: bool = False
    """True if some of its lost time was iobench's own, so that its losses are upper bounds."""

    @property
    def held(self) -> int:
        return sum(check.verdict == "pass" for check in self.checks)


class TooFewSamples(Record):
    """Neighbours whose difference the evidence can neither show nor rule out."""

    providers: tuple[str, str]
    repeats_needed: int


class Row(Record):
    """A clause, or a headline metric. Its lists are in the order of the providers."""

    test: str | None
    metric: str
    require: str | None
    values: list[Figure | None]
    verdicts: list[Verdict | None]
    within_noise: list[tuple[str, str]]
    too_few_samples: list[TooFewSamples]


class Ranking(Record):
    format: int = FORMAT
    basis: Basis
    """The first of these that is known, and means the same, for every provider which finished."""
    providers: list[Provider]
    """The best first."""
    difference_per_year: float | None = None
    """How much less the first costs than the second. Null unless the order is by money."""
    noise_per_year: float | None = None
    """How far apart chance alone could put those two. Null where their noise is not known."""
    within_noise: list[tuple[str, str]]
    """Neighbours, or the first and any other, that differ so little that more repeats would not tell them apart."""
    too_few_samples: list[TooFewSamples]
    noise_unknown: list[tuple[str, str]]
    """Those of the last for which no noise is known at all."""
    rows: list[Row]
    unlike: list[str]
    definitions: dict[str, Metric]
