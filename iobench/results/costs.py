"""What a day of the user's job costs: the GPU time that is lost, and the storage's bill. All of it is modelled."""

from typing import Literal

from pydantic import Field

from iobench.results.record import Record

Purpose = Literal["data", "saves"]
Charge = Literal["space", "gets", "puts", "heads", "lists", "deletes", "bytes read", "bytes written"]


class TimeBreakdown(Record):
    """Where the job's time goes. The shares from `stalls` on are of all GPU time, and add up to what is lost."""

    fed: float | None
    """The share of their stepping time in which the GPUs compute. Null where no steps were measured."""
    kept: float | None
    """The share of the time that saves and failures leave. Null where no saves were measured."""
    utilization: float
    """The share of the time in which the GPUs compute, while the job runs."""
    stalls: float
    saves: float
    lost_work: float | None
    """Null without both saves and a failure rate. So is restarts."""
    restarts: float | None

    @property
    def lost(self) -> float:
        return self.stalls + self.saves + (self.lost_work or 0.0) + (self.restarts or 0.0)

    @property
    def stepping(self) -> float:
        return 1 - self.saves - (self.restarts or 0.0)


class Guarantee(Record):
    """The totals that a provider must give the job."""

    read_throughput: float | None = None
    """The mean at which every GPU is fed. A loader that reads in bursts needs more."""
    write_throughput: float | None = None
    """For saves, and for restores. It gives the goodput below."""
    goodput: float | None = None
    problem: str | None = None
    """Why there is no total for saves."""


class BillLine(Record):
    place: str
    purpose: Purpose
    charge: Charge
    amount: float
    """The bytes that are held, or the requests or bytes of a day."""
    cost_per_day: float


class Bill(Record):
    """If the storage grows with the job."""

    currency: str | None
    lines: list[BillLine]
    unpriced: list[str] = Field(default_factory=list)
    """Shared storage that the job uses, and that has no prices."""

    @property
    def per_day(self) -> float:
        return sum(line.cost_per_day for line in self.lines)


class JobCosts(Record):
    job_gpus: int
    trial_gpus: int
    currency: str | None
    cost_per_day: float | None
    """Of all the job's GPUs. Null without a price."""
    scaled: TimeBreakdown
    """If the storage grows with the job."""
    unscaled: TimeBreakdown | None
    """If it gives no more in all than it gave the trial. Null unless the job is larger."""
    guarantee: Guarantee | None = None
    bill: Bill | None = None

    def priced(self, share: float) -> float | None:
        return None if self.cost_per_day is None else self.cost_per_day * share

    @property
    def lost_per_day(self) -> float | None:
        return self.priced(self.scaled.lost)

    @property
    def money(self) -> dict[str, float]:
        """Its metrics, where they are known."""
        found = {
            "job.lost_cost_per_day": self.lost_per_day,
            "job.lost_cost_per_day_unscaled": self.priced(self.unscaled.lost) if self.unscaled else None,
            "job.storage_bill_per_day": self.bill.per_day if self.bill else None,
        }
        return {name: value for name, value in found.items() if value is not None}

    @property
    def currencies(self) -> set[str]:
        return set(filter(None, (self.currency, self.bill.currency if self.bill else None)))

    @property
    def total_per_day(self) -> float | None:
        """Lost GPU time and the bill. None unless both are wholly known, and in one currency."""
        if self.lost_per_day is None or self.bill is None or self.bill.unpriced or len(self.currencies) > 1:
            return None
        return self.lost_per_day + self.bill.per_day
