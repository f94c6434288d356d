"""What a day of the user's job costs: the GPU time that is lost, and the storage's bill. All of it is modelled."""

from typing import Literal

from pydantic import Field

from iobench.base.units import USUAL_CURRENCY
from iobench.results.record import Record, absent_if_none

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
    """The totals that a provider must give the job. The rates and the goals are null where they are not known."""

    read_throughput: float | None = None
    utilization: float | None = None
    """The goal that the reads are for."""
    write_throughput: float | None = None
    restore_throughput: float | None = None
    goodput: float | None = None
    """The goal that the writes and restores are for."""
    read_requests: float = 0.0
    """In a second, as are the next three."""
    write_requests: float = 0.0
    restore_requests: float = 0.0
    requests_beside_steps: float = 0.0
    """Those of the saves and drains that go on while the GPUs step."""
    dataset_bytes: float | None = None
    saved_bytes: float = 0.0
    problem: str | None = None
    """Why a total is not known."""

    @property
    def metrics(self) -> dict[str, float]:
        peak = max(self.read_requests + self.requests_beside_steps, self.write_requests, self.restore_requests)
        found = {
            "need.read_throughput": self.read_throughput,
            "need.write_throughput": self.write_throughput,
            "need.restore_throughput": self.restore_throughput,
            "need.requests_per_second": None if self.problem or not peak else peak,
            "need.capacity": None if self.dataset_bytes is None else self.dataset_bytes + self.saved_bytes,
        }
        return {name: value for name, value in found.items() if value is not None}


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
    ideal_mfu: float | None = None
    """With perfect storage."""
    scaled: TimeBreakdown
    """If the storage grows with the job."""
    unscaled: TimeBreakdown | None
    """If it stays within the limits that were measured. Null unless the job is larger, and those are known."""
    why_not_unscaled: str | None = absent_if_none()
    """Why that is not known for a larger job."""
    guarantee: Guarantee | None = None
    bill: Bill | None = None

    @property
    def trusted(self) -> "JobCosts":
        """Costs stored without `ideal_mfu` have totals that depend on the trial's size. This leaves those out."""
        if "ideal_mfu" in self.model_fields_set:
            return self
        why = "that run probed no limits for the job. Run it again" if self.unscaled else None
        return self.model_copy(update={"guarantee": None, "unscaled": None, "why_not_unscaled": why})

    @property
    def is_larger_than_trial(self) -> bool:
        return self.job_gpus > self.trial_gpus

    def priced(self, share: float) -> float | None:
        return None if self.cost_per_day is None else self.cost_per_day * share

    def mfu_points(self, share: float) -> float | None:
        """MFU is taken over the time in which the job runs."""
        running = 1 - (self.scaled.restarts or 0.0)
        return 100 * self.ideal_mfu * share / running if self.ideal_mfu and running else None

    @property
    def lost_per_day(self) -> float | None:
        return self.priced(self.scaled.lost)

    @property
    def metrics(self) -> dict[str, float]:
        """Those that are known."""
        scaled, unscaled = self.scaled, self.unscaled
        found = {
            "job.mfu": self.ideal_mfu and self.ideal_mfu * scaled.utilization,
            "job.goodput": None if scaled.restarts is None else scaled.kept,
            "job.storage_cost_per_day": self.priced(scaled.stalls + scaled.saves),
            "job.lost_cost_per_day": self.lost_per_day,
            "job.utilization_unscaled": unscaled.utilization if unscaled else None,
            "job.lost_cost_per_day_unscaled": self.priced(unscaled.lost) if unscaled else None,
            "job.storage_bill_per_day": self.bill.per_day if self.bill else None,
        }
        needs = self.guarantee.metrics if self.guarantee else {}
        return {name: value for name, value in found.items() if value is not None} | needs

    @property
    def gpu_currency(self) -> str:
        """A price without a currency is taken to be in that of the other."""
        return self.currency or (self.bill and self.bill.currency) or USUAL_CURRENCY

    @property
    def bill_currency(self) -> str:
        return (self.bill and self.bill.currency) or self.gpu_currency

    @property
    def currencies(self) -> set[str]:
        return set(filter(None, (self.currency, self.bill.currency if self.bill else None)))

    @property
    def total_per_day(self) -> float | None:
        """Lost GPU time and the bill. None unless both are wholly known, and in one currency."""
        if self.lost_per_day is None or self.bill is None or self.bill.unpriced or len(self.currencies) > 1:
            return None
        return self.lost_per_day + self.bill.per_day
