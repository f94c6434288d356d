"""The storage's own bill for a day of the job, from the run's requests and the targets' prices."""

from collections.abc import Iterator
from typing import NamedTuple

from iobench.analysis.job.sample import JobSample
from iobench.analysis.job.spec import JobSpec
from iobench.analysis.job.time_breakdown import job_interval
from iobench.analysis.run import Run
from iobench.base.units import DAY, GIB
from iobench.results.costs import Bill, BillLine, Charge, Purpose, TimeBreakdown
from iobench.results.measured.measurement import Flow, Role
from iobench.results.prices import Prices
from iobench.results.workload import Tier

# Providers turn a month's price into an hour's with this many hours.
_HOURS_A_MONTH = 730
# A commit is a marker, or the start or end of an upload.
_CHARGED_AS: dict[str, Charge] = {
    "read": "gets",
    "write": "puts",
    "commit": "puts",
    "stat": "heads",
    "miss": "heads",
    "list": "lists",
    "delete": "deletes",
}
_MOVED_AS: dict[str, Charge] = {"read": "bytes read", "write": "bytes written"}
Usage = dict[Charge, float]


class Billing(NamedTuple):
    bill: Bill | None
    assumptions: list[str]


def has_prices(run: Run) -> bool:
    return any(target.prices for target in run.targets.values())


def _unit_prices(prices: Prices) -> dict[Charge, float]:
    """For a byte that is held for a day, for a request, and for a byte that is moved."""
    lists = prices.per_1000_puts if prices.per_1000_lists is None else prices.per_1000_lists
    heads = prices.per_1000_gets if prices.per_1000_heads is None else prices.per_1000_heads
    return {
        "space": prices.per_gb_month * 24 / _HOURS_A_MONTH / GIB,
        "gets": prices.per_1000_gets / 1000,
        "puts": prices.per_1000_puts / 1000,
        "heads": heads / 1000,
        "lists": lists / 1000,
        "deletes": prices.per_1000_deletes / 1000,
        "bytes read": prices.per_gb_read / GIB,
        "bytes written": prices.per_gb_written / GIB,
    }


def _measured(run: Run, flows: list[Flow], times: float) -> Usage:
    """So many times the requests and bytes of these flows."""
    usage: Usage = dict.fromkeys([*_CHARGED_AS.values(), *_MOVED_AS.values()], 0.0)
    for flow in flows:
        tally = run.total([flow])
        usage[_CHARGED_AS[flow.operation]] += times * tally.requests
        if flow.operation in _MOVED_AS:
            usage[_MOVED_AS[flow.operation]] += times * tally.bytes
    return usage


def _flows_to(run: Run, place: str) -> list[Flow]:
    return [flow for flow in run.measurement.traffic if flow.place == place and flow.operation in _CHARGED_AS]


def _of_steps(run: Run, place: str, sample: JobSample, time_breakdown: TimeBreakdown) -> Usage:
    assert sample.step_time and time_breakdown.fed is not None
    flows, loader = _flows_to(run, place), run.workload.loader
    batches: float = run.measurement.step_count * run.gpus
    if loader and loader.batch_bytes:
        # What a loader had fetched ahead when the run ended was for later steps.
        batches = max(batches, run.total(flow for flow in flows if flow.operation == "read").bytes / loader.batch_bytes)
    batches_a_day = sample.job_gpus * DAY * time_breakdown.stepping * time_breakdown.fed / sample.step_time
    usage = _measured(run, flows, batches_a_day / batches)
    usage["space"] = run.metrics.get("dataset.bytes", 0.0) if place == "target" else 0.0
    return usage


def _saves_a_day(run: Run, job: JobSpec, sample: JobSample, time_breakdown: TimeBreakdown) -> float:
    if interval := job_interval(job, sample.saves.configured, job.failures(sample.job_gpus)):
        return DAY * time_breakdown.stepping / interval
    return DAY * len(run.spans(Role.BLOCKED)) / run.step_times().total


def _restores_a_day(job: JobSpec, sample: JobSample, tier: Tier) -> float:
    strategy, failures = sample.saves.configured, job.failures(sample.job_gpus)
    if failures is None:
        return 0.0
    from_second = failures.node_loss_share if strategy.second else 0.0
    share = 1 - from_second if tier.name == strategy.first.name else 0.0
    if strategy.second and tier.name == strategy.second.name:
        share += from_second
    return share * DAY / failures.mttf


def _of_saves(run: Run, tier: Tier, job: JobSpec, sample: JobSample, time_breakdown: TimeBreakdown) -> Usage:
    """The plan has the transfers at the job's size. The small requests around them are counted in the run."""
    traffic = tier.job
    assert traffic
    saves, restores = _saves_a_day(run, job, sample, time_breakdown) / tier.every, _restores_a_day(job, sample, tier)
    restoring = run.activities(Role.RESTORE)
    small = [f for f in _flows_to(run, tier.name) if f.operation not in _MOVED_AS and f.activity not in restoring]
    saves_in_the_run = len(run.spans(Role.SAVE, Role.DRAIN, place=tier.name))
    is_gathered = run.workload.saving and run.workload.saving.is_gathered
    growth = 1.0 if is_gathered else sample.job_gpus / run.gpus
    usage = _measured(run, small, growth * saves / saves_in_the_run)
    usage["puts"] += saves * traffic.write_requests
    usage["bytes written"] += saves * traffic.stored
    usage["gets"] += restores * traffic.read_requests
    usage["bytes read"] += restores * traffic.fetched
    usage["space"] = traffic.keep * traffic.stored
    return usage


def _lines(run: Run, job: JobSpec, sample: JobSample, time_breakdown: TimeBreakdown) -> Iterator[BillLine]:
    tiers = {tier.name: tier for tier in run.workload.saving.tiers} if run.workload.saving else {}
    for place, target in run.targets.items():
        if target.prices is None:
            continue
        purpose: Purpose = "saves" if place in tiers else "data"
        if place in tiers:
            usage = _of_saves(run, tiers[place], job, sample, time_breakdown)
        else:
            usage = _of_steps(run, place, sample, time_breakdown)
        for charge, price in _unit_prices(target.prices).items():
            if cost := price * usage[charge]:
                yield BillLine(place=place, purpose=purpose, charge=charge, amount=usage[charge], cost_per_day=cost)


def _why_no_bill(run: Run, sample: JobSample, currencies: set[str]) -> str | None:
    tiers = run.workload.saving.tiers if run.workload.saving else ()
    if len(currencies) > 1:
        return f"the targets' prices are in {' and '.join(sorted(currencies))}"
    if any(target.prices and target.cache for target in run.targets.values()):
        return "the requests that pass a node-local cache are not counted"
    if len(sample.saves.tiers) < len(tiers):
        return "no save reached every tier"
    return None


def _origin(prices: Prices) -> str:
    return " ".join(filter(None, [prices.date and f"of {prices.date}", prices.source and f"({prices.source})"]))


def bill_of(run: Run, job: JobSpec, sample: JobSample, time_breakdown: TimeBreakdown) -> Billing:
    prices = [target.prices for target in run.targets.values() if target.prices]
    if not prices:
        return Billing(None, [])
    currencies = {one.currency for one in prices if one.currency}
    if reason := _why_no_bill(run, sample, currencies):
        return Billing(None, [f"The storage's bill is not known, since {reason}."])
    unpriced = dict.fromkeys(target.url for target in run.targets.values() if target.shared and not target.prices)
    lines = list(_lines(run, job, sample, time_breakdown))
    origins = " and ".join(dict.fromkeys(filter(None, map(_origin, prices))))
    notes = [
        f"The bill is for the pattern's dataset, the saves that are kept, and as many requests for each step and save "
        f"as in this run. It has the prices {origins or 'as given'}, and no discounts."
    ]
    if sample.saves.tiers and not job.interval and not job.failures(sample.job_gpus):
        notes.append("The bill is for saving as often as this run did. Give job.interval, or a failure rate.")
    return Billing(Bill(currency=next(iter(currencies), None), lines=lines, unpriced=list(unpriced)), notes)
