"""What a report says of the job's money: the lost GPU time, its parts, and the storage's bill."""

import re

from iobench.analysis.job.guarantees import guarantee_text
from iobench.base.units import counted, format_money, format_number, format_share, format_size
from iobench.results.costs import Bill, BillLine, JobCosts, TimeBreakdown
from iobench.results.document import Block, Cell, Paragraph, ReportSection, Table

HOURS_A_DAY = 24
# A smaller part of the bill is lost in rounding.
_NOTABLE_PART = 0.01
_CHARGES = {
    "space": "Space",
    "gets": "GET requests",
    "puts": "PUT requests",
    "heads": "HEAD requests",
    "lists": "LIST requests",
    "deletes": "DELETE requests",
    "bytes read": "Bytes read",
    "bytes written": "Bytes written",
}


def _lost_text(costs: JobCosts, share: float) -> str:
    """In money, or without a price as a share of GPU time."""
    money = costs.priced(share)
    return format_share(share) if money is None else format_money(money, costs.gpu_currency)


def _has_losses_to_show(costs: JobCosts) -> bool:
    return costs.cost_per_day is not None or costs.is_larger_than_trial


def price_text(costs: JobCosts) -> str | None:
    if costs.cost_per_day is None:
        return None
    currency = costs.gpu_currency
    price = format_money(costs.cost_per_day / costs.job_gpus / HOURS_A_DAY, currency)
    assumed = "" if costs.currency else f" The job names no currency, so {currency} is assumed."
    return f"Each of the job's {counted(costs.job_gpus, 'GPU')} costs {price} an hour.{assumed}"


def _lost_table(costs: JobCosts) -> Table:
    cases: dict[str, TimeBreakdown] = {"For the job": costs.scaled}
    if costs.is_larger_than_trial:
        cases = {"If the storage grows": costs.scaled} | ({"If it does not": costs.unscaled} if costs.unscaled else {})
    header, rows = [""], []
    for label, time_breakdown in cases.items():
        parts = {
            "Data stalls": None if time_breakdown.fed is None else time_breakdown.stalls,
            "Saves": None if time_breakdown.kept is None else time_breakdown.saves,
            "Lost work": time_breakdown.lost_work,
            "Restarts": time_breakdown.restarts,
            "Lost in all": time_breakdown.lost,
        }
        known = {title: _lost_text(costs, share) for title, share in parts.items() if share is not None}
        header = ["", *known]
        row: list[Cell] = [label, *known.values()]
        rows.append(row)
    return Table(header, rows)


def _why_not_unscaled(costs: JobCosts) -> str | None:
    if (reason := costs.why_not_unscaled) is None:
        return None
    text = f"What this storage gives the job is not known beyond {counted(costs.trial_gpus, 'GPU')}, since {reason}."
    # A reason gives its own advice as a second sentence, or in a stored result after a semicolon.
    has_advice = re.search(r"[.;] ", reason)
    return text if has_advice else f"{text} To find out, run with probes on more GPUs and hosts."


def left_out(costs: JobCosts) -> str | None:
    time_breakdown, notes = costs.scaled, []
    if time_breakdown.fed is None:
        notes.append("Data stalls are not included, since no loader was measured.")
    if time_breakdown.kept is None:
        notes.append("Saves, lost work and restarts are not included, since no saves were measured.")
    elif time_breakdown.restarts is None:
        notes.append("Lost work and restarts are not included. For those, give job.mttf or a failure rate.")
    return " ".join(notes) or None


def _amount(line: BillLine) -> str:
    if line.charge == "space":
        return format_size(line.amount)
    return f"{(format_size if line.charge.startswith('bytes') else format_number)(line.amount)} a day"


def _bill_blocks(costs: JobCosts, bill: Bill) -> list[Block]:
    currency = costs.bill_currency
    space = sum(line.cost_per_day for line in bill.lines if line.charge == "space")
    text = f"The storage's bill is {format_money(bill.per_day, currency)} a day"
    if _NOTABLE_PART * bill.per_day < space < bill.per_day:
        text += f", of which {format_money(bill.per_day - space, currency)} is for requests and transfers"
    if (total := costs.total_per_day) is not None:
        text += f". With the lost GPU time, that makes {format_money(total, costs.gpu_currency)}"
    if bill.unpriced:
        text += f". It leaves out {' and '.join(bill.unpriced)}, for lack of prices"
    rows: list[list[Cell]] = [
        [
            f"{_CHARGES[line.charge]}, for {line.purpose}",
            line.place,
            _amount(line),
            format_money(line.cost_per_day, currency),
        ]
        for line in bill.lines
    ]
    return [Paragraph(f"{text}."), Table(["The bill", "Target", "Amount", "A day"], rows, on_terminal=False)]


def costs_section(
    costs: JobCosts | None, *, is_upper_bound: bool = False, with_guarantee: bool = True
) -> list[ReportSection]:
    if costs is None:
        return []
    blocks: list[Block] = []
    if _has_losses_to_show(costs):
        bound = "These losses are upper bounds, since the test itself lost some of that time." * is_upper_bound
        notes = [bound, _why_not_unscaled(costs), left_out(costs), price_text(costs)]
        blocks += [_lost_table(costs), *map(Paragraph, filter(None, notes))]
    if with_guarantee and costs.guarantee and (text := guarantee_text(costs.guarantee, costs.job_gpus)):
        blocks.append(Paragraph(text))
    if costs.bill:
        blocks += _bill_blocks(costs, costs.bill)
    return [ReportSection(f"A day of the job on {counted(costs.job_gpus, 'GPU')}", blocks, modelled=True)]
