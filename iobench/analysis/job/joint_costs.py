"""One job's costs from a contract's runs: the median of each test's repeats, and then the tests together."""

from collections.abc import Iterable, Sequence
from statistics import fmean, median

from iobench.analysis.job.guarantees import reads_and_saves
from iobench.analysis.job.time_breakdown import SaveShares, time_breakdown
from iobench.results.costs import Bill, BillLine, JobCosts, TimeBreakdown


def _median_breakdown(breakdowns: Sequence[TimeBreakdown]) -> TimeBreakdown:
    """That of the repeat with the median loss, so that its parts add up to that. Of two, it is their mean."""
    ordered = sorted(breakdowns, key=lambda one: one.lost)
    lower, upper = ordered[(len(ordered) - 1) // 2], ordered[len(ordered) // 2]
    known = ((key, share, getattr(upper, key)) for key, share in lower if share is not None)
    return lower.model_copy(update={key: fmean(pair) for key, *pair in known if None not in pair})


def _median_bill(bills: Sequence[Bill]) -> Bill:
    alike: dict[tuple[str, str, str], list[BillLine]] = {}
    for line in (line for bill in bills for line in bill.lines):
        alike.setdefault((line.place, line.purpose, line.charge), []).append(line)
    lines = []
    for same in alike.values():
        amount, cost = median(line.amount for line in same), median(line.cost_per_day for line in same)
        lines.append(same[0].model_copy(update={"amount": amount, "cost_per_day": cost}))
    return bills[0].model_copy(update={"lines": lines})


def median_costs(repeats: Sequence[JobCosts]) -> JobCosts | None:
    if not repeats:
        return None
    unscaled, bills = [one.unscaled for one in repeats if one.unscaled], [one.bill for one in repeats if one.bill]
    found = repeats[0].model_copy()
    found.scaled = _median_breakdown([one.scaled for one in repeats])
    if unscaled:
        found.unscaled, found.why_not_unscaled = _median_breakdown(unscaled), None
    found.bill = _median_bill(bills) if bills else None
    return found


def _worst_fed(tests: Iterable[JobCosts]) -> JobCosts | None:
    stepping = [test for test in tests if test.scaled.fed is not None]
    return min(stepping, key=lambda test: test.scaled.fed or 0.0, default=None)


def _worst_saving(tests: Iterable[JobCosts]) -> JobCosts | None:
    """A test that knows the job's failures says more than one that saves at a pace of its own."""
    saving = [test for test in tests if test.scaled.kept is not None]
    return min(saving, key=lambda test: (test.scaled.restarts is None, test.scaled.kept or 0.0), default=None)


def _joint_bill(reading: JobCosts, saving: JobCosts, joint: TimeBreakdown) -> Bill | None:
    bills = list(filter(None, (reading.bill, saving.bill)))
    currencies = {bill.currency for bill in bills if bill.currency}
    if not bills or len(currencies) > 1:
        return None
    # No data is read during the other test's saves and restarts.
    pace = joint.stepping / reading.scaled.stepping if reading.scaled.stepping > 0 else 0.0
    lines = []
    for line in reading.bill.lines if reading.bill else ():
        if line.purpose == "data":
            share = 1.0 if line.charge == "space" else pace
            lines.append(
                line.model_copy(update={"amount": share * line.amount, "cost_per_day": share * line.cost_per_day})
            )
    lines += [line for line in (saving.bill.lines if saving.bill else ()) if line.purpose == "saves"]
    unpriced = [name for bill in bills for name in bill.unpriced]
    unpriced += [name for name, test in (("the dataset", reading), ("the saves", saving)) if test.bill is None]
    return Bill(currency=next(iter(currencies), None), lines=lines, unpriced=list(dict.fromkeys(unpriced)))


def _describe_one_job(tests: Sequence[JobCosts]) -> bool:
    sizes = {test.job_gpus for test in tests}
    prices = {test.cost_per_day for test in tests} - {None}
    return len(sizes) == 1 and len(prices) <= 1 and len({test.currency for test in tests} - {None}) <= 1


def joint_costs(tests: Sequence[JobCosts]) -> JobCosts | None:
    """The worst stalls with the worst saves. None where the tests do not describe one and the same job."""
    if not _describe_one_job(tests):
        return None
    reading, saving = _worst_fed(tests), _worst_saving(tests)
    if reading is None or saving is None or reading is saving:
        return reading or saving
    priced = reading if saving.cost_per_day is None else saving
    joint = priced.model_copy(update={"currency": reading.currency or saving.currency})
    joint.trial_gpus = min(reading.trial_gpus, saving.trial_gpus)
    joint.ideal_mfu = reading.ideal_mfu or saving.ideal_mfu
    joint.scaled = time_breakdown(reading.scaled.fed, SaveShares.of(saving.scaled))
    joint.unscaled, joint.why_not_unscaled = None, reading.why_not_unscaled or saving.why_not_unscaled
    if (reading.unscaled or saving.unscaled) and not joint.why_not_unscaled:
        fed = (reading.unscaled or reading.scaled).fed
        joint.unscaled = time_breakdown(fed, SaveShares.of(saving.unscaled or saving.scaled))
    joint.guarantee = reading.guarantee or saving.guarantee
    if reading.guarantee and saving.guarantee:
        joint.guarantee = reads_and_saves(reading.guarantee, saving.guarantee)
    joint.bill = _joint_bill(reading, saving, joint.scaled)
    return joint
