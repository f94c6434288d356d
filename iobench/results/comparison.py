"""What `iobench compare` finds."""

from typing import Literal

from iobench.results.metric import Metric
from iobench.results.parts import Status
from iobench.results.record import Figure, Record
from iobench.results.summary import FORMAT

ChangeVerdict = Literal["within tolerance", "within noise", "too small", "better", "worse", "regression"]


class Change(Record):
    test: str | None
    metric: str
    old: Figure
    new: Figure
    change: float | None
    """As a share of the old value. Null where that was 0."""
    noise: float | None
    """The change in the same direction that chance could explain."""
    headline: bool
    """Whether it can fail the comparison."""
    verdict: ChangeVerdict


class Compared(Record):
    folder: str
    name: str
    status: Status
    started: str | None


class Comparison(Record):
    format: int = FORMAT
    verdict: Literal["no regression", "regression", "unfinished"]
    tolerance: float
    old: Compared
    new: Compared
    unlike: list[str]
    """The ways in which the two were not run alike."""
    changes: list[Change]
    undecided: list[str]
    """The headline metrics that may have got worse beyond the tolerance, in runs too noisy or too short to tell."""
    definitions: dict[str, Metric]
    currencies: dict[str, str | None]
    """Of the job's money, by metric. A metric is absent where the two differ."""
