"""The storage's own bill for a day of the job, from its requests and the targets' prices."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from iobench.analysis.job.facts import JobTier, Unknown
from iobench.analysis.job.model import JobModel
from iobench.analysis.run import Run
from iobench.base.units import DAY, GIB
from iobench.results.costs import Bill, BillLine, Charge, Purpose
from iobench.results.measured.measurement import Flow, Role
from iobench.results.prices import Prices
from iobench.results.workload import Loader, Tier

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


def _of_a_loader(loader: Loader, batches: float) -> Usage:
    read = batches * loader.batch_bytes
    return {"bytes read": read, "gets": read / loader.request_bytes, "heads": batches * loader.look_ups}


def _of_steps(run: Run, place: str, model: JobModel) -> Usage:
    """Those of the job's loader. Where there is none, the run's own requests stand for the job's."""
    step_time, scaled = model.trial.step_time, model.scaled
    assert step_time and scaled.fed is not None
    batches_a_day = model.facts.gpus * DAY * scaled.stepping * scaled.fed / step_time
    if run.job and model.facts.loader:
        with contextlib.suppress(Unknown):
            return _of_a_loader(model.facts.loader.loader, batches_a_day)
    flows, loader = _flows_to(run, place), run.workload.loader
    batches: float = run.measurement.step_count * run.gpus
    if loader and loader.batch_bytes:
        # What a loader had fetched ahead when the run ended was for later steps.
        batches = max(batches, run.total(flow for flow in flows if flow.operation == "read").bytes / loader.batch_bytes)
    return _measured(run, flows, batches_a_day / batches)


def _saves_a_day(run: Run, model: JobModel) -> float:
    if model.stall is None:
        return DAY * len(run.spans(Role.BLOCKED)) / run.step_times().total
    assert model.saves
    running = 1 - (model.scaled.restarts or 0.0)
    return DAY * running / model.saves.configured.period(model.stall.interval)


def _restores_a_day(model: JobModel, tier: Tier) -> float:
    assert model.saves
    strategy, failures = model.saves.configured, model.facts.failures
    if failures is None:
        return 0.0
    from_second = failures.node_loss_share if strategy.second else 0.0
    share = 1 - from_second if tier.name == strategy.first.name else 0.0
    if strategy.second and tier.name == strategy.second.name:
        share += from_second
    return share * DAY / failures.mttf


def _of_saves(run: Run, one: JobTier, model: JobModel) -> Usage:
    (save, restore), small = one.job, one.small
    saves, restores = _saves_a_day(run, model) / one.tier.every, _restores_a_day(model, one.tier)
    # Each save also has a marker.
    return {
        "puts": saves * (save.requests + 2 * small.uploads + 1),
        "heads": saves * small.look_ups,
        "lists": saves * small.listings,
        "deletes": saves * (small.objects + 1),
        "bytes written": saves * save.bytes,
        "gets": restores * restore.requests,
        "bytes read": restores * restore.bytes,
        "space": one.keep * save.bytes,
    }


def _usages(run: Run, place: str, model: JobModel) -> dict[Purpose, Usage]:
    tiers = {one.tier.name: one for one in model.facts.saves.tiers} if model.facts.saves else {}
    dataset = model.facts.dataset_bytes or model.facts.spec.dataset_size or run.metrics.get("dataset.bytes", 0.0)
    of_data: Usage = {"space": dataset if place == "target" else 0.0}
    if place in tiers:
        return {"data": of_data, "saves": _of_saves(run, tiers[place], model)}
    return {"data": _of_steps(run, place, model) | of_data}


def _lines(run: Run, model: JobModel) -> Iterator[BillLine]:
    for place, target in run.targets.items():
        if target.prices is None:
            continue
        for purpose, usage in _usages(run, place, model).items():
            for charge, price in _unit_prices(target.prices).items():
                if cost := price * usage.get(charge, 0.0):
                    yield BillLine(place=place, purpose=purpose, charge=charge, amount=usage[charge], cost_per_day=cost)


def _why_no_bill(run: Run, model: JobModel, currencies: set[str]) -> str | None:
    tiers = run.workload.saving.tiers if run.workload.saving else ()
    if len(currencies) > 1:
        return f"the targets' prices are in {' and '.join(sorted(currencies))}"
    if any(target.prices and target.cache for target in run.targets.values()):
        return "the requests that pass a node-local cache are not counted"
    prices = [target.prices for target in run.targets.values() if target.prices]
    if run.workload.code and any(one.per_1000_gets or one.per_1000_puts for one in prices):
        return "requests have a price, and those of your code are not seen"
    if len(model.saves.tiers if model.saves else ()) < len(tiers):
        return "no save reached every tier"
    return None


def _origin(prices: Prices) -> str:
    return " ".join(filter(None, [prices.date and f"of {prices.date}", prices.source and f"({prices.source})"]))


def bill_of(run: Run, model: JobModel) -> Billing:
    prices = [target.prices for target in run.targets.values() if target.prices]
    if not prices:
        return Billing(None, [])
    currencies = {one.currency for one in prices if one.currency}
    if reason := _why_no_bill(run, model, currencies):
        return Billing(None, [f"The storage's bill is not known, since {reason}."])
    unpriced = dict.fromkeys(target.url for target in run.targets.values() if target.shared and not target.prices)
    lines = list(_lines(run, model))
    origins = " and ".join(dict.fromkeys(filter(None, map(_origin, prices))))
    dataset = "job.dataset_size" if model.facts.spec.dataset_size else "the pattern's dataset"
    notes = [
        f"The bill is for {dataset}, the saves that are kept, and the requests of the job's steps and saves. "
        f"It has the prices {origins or 'as given'}, and no discounts."
    ]
    if model.saves and not model.interval:
        notes.append("The bill is for saving as often as this run did. Give job.interval, or a failure rate.")
    return Billing(Bill(currency=next(iter(currencies), None), lines=lines, unpriced=list(unpriced)), notes)
