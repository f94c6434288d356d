"""The second answer: one sum, with its unit. Its bounds and assumptions stand further down."""

from iobench.analysis.diagnosis.finding import WARNING
from iobench.base.units import counted, format_money, format_number, format_time
from iobench.reports.outline.answers.fed import Feeding
from iobench.reports.outline.costs import HOURS_A_DAY
from iobench.results.costs import JobCosts
from iobench.results.document import NOT_KNOWN, Answer
from iobench.results.summary import Summary

COST = "Cost"


def _gpu_hours(share: float, gpus: int) -> str:
    return f"{format_number(HOURS_A_DAY * gpus * share)} GPU-hours a day"


def of_a_job(costs: JobCosts, interval: float | None = None) -> Answer:
    job = counted(costs.job_gpus, "GPU")
    if costs.lost_per_day is None:
        text = f"are lost on {job}. For money, give `job.price_per_gpu_hour`."
        return Answer(COST, _gpu_hours(costs.scaled.lost, costs.job_gpus), text, "modelled")
    money = format_money(costs.lost_per_day, costs.gpu_currency)
    saving = f" that saves every {format_time(interval)}" if interval else ""
    return Answer(COST, f"{money} a day", f"in lost GPU time, for a job of {job}{saving}.", "modelled")


def of_a_profile(gpus: int, fed: Feeding) -> Answer:
    hours = _gpu_hours(1 - fed.utilization, gpus)
    lead = f"At most {hours}" if fed.doubt else hours
    return Answer(COST, lead, f"are lost on the job's {counted(gpus, 'GPU')}, at this pace.", "modelled")


def how_to_price(has_gpu_time: bool) -> str:
    if has_gpu_time:
        return "For money, give `job.gpus` and `job.price_per_gpu_hour`."
    return "Only a single job that computes between its reads or saves has a price."


def of_a_result(summary: Summary, has_own_time: bool, why_unknown: str) -> Answer:
    if has_own_time:
        bound = " An upper bound stands further down." if summary.costs and summary.costs.cost_per_day else ""
        return Answer(COST, NOT_KNOWN, f"Some of the lost time was the test's own, and that has no price.{bound}")
    if summary.does_no_io:
        return Answer(COST, NOT_KNOWN, "No storage was measured.")
    if summary.costs:
        return of_a_job(summary.costs, summary.metrics.get("job.interval"))
    if stalls := summary.metrics.get("job.storage_cost_per_day"):
        # All that a result of iobench 0.1 knows of money.
        return Answer(COST, f"{format_money(stalls)} a day", "in stalls.", "modelled")
    return Answer(COST, NOT_KNOWN, why_unknown)


def loss_without_growth(costs: JobCosts | None) -> float | None:
    """None unless the storage as it is would lose the job clearly more."""
    if costs is None or costs.unscaled is None or costs.unscaled.lost - costs.scaled.lost < WARNING:
        return None
    return costs.unscaled.lost


def growth_note(costs: JobCosts | None) -> list[str]:
    if costs is None or not costs.is_larger_than_trial:
        return []
    note = f"The cost assumes that the storage grows from {counted(costs.trial_gpus, 'GPU')} to {costs.job_gpus:,}."
    return [f"{note} As it is today, it cannot serve that many." if loss_without_growth(costs) else note]
