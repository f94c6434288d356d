"""What a report says of the job's money: the lost GPU time, its parts, and the storage's bill."""

from iobench.analysis.job.guarantees import guarantee_text
from iobench.base.units import counted, format_money, format_number, format_share, format_size
from iobench.results.costs import Bill, BillLine, JobCosts, TimeBreakdown
from iobench.results.document import Block, Cell, Paragraph, ReportSection, Table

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


def lost_text(costs: JobCosts, share: float) -> str:
    """In money, or without a price as a share of GPU time."""
    money = costs.priced(share)
    return format_share(share) if money is None else format_money(money, costs.currency)


def total_text(costs: JobCosts) -> str | None:
    total = costs.total_per_day
    return None if total is None else format_money(total, next(iter(costs.currencies), None))


def not_known_beyond(costs: JobCosts) -> str:
    return f"not known beyond {counted(costs.trial_gpus, 'GPU')}"


def cost_headline(costs: JobCosts | None) -> list[str]:
    is_larger = costs is not None and costs.job_gpus > costs.trial_gpus
    if costs is None or (costs.cost_per_day is None and not is_larger):
        return []
    scaled, job = lost_text(costs, costs.scaled.lost), counted(costs.job_gpus, "GPU")
    lost = f"{scaled} of GPU time is lost" if costs.cost_per_day is None else f"lost GPU time costs {scaled} a day"
    if not is_larger:
        return [f"Modelled for {job}, {lost}."]
    growing = f"Modelled for {job}, {lost} if the storage grows with the job"
    if costs.unscaled is None:
        return [f"{growing}. If it does not, the loss is {not_known_beyond(costs)}."]
    return [f"{growing}, and {lost_text(costs, costs.unscaled.lost)} if it does not."]


def _lost_table(costs: JobCosts) -> Table:
    cases: dict[str, TimeBreakdown] = {"For the job": costs.scaled}
    if costs.job_gpus > costs.trial_gpus:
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
        known = {title: lost_text(costs, share) for title, share in parts.items() if share is not None}
        header = ["", "GPUs busy", *known]
        row: list[Cell] = [label, format_share(time_breakdown.utilization), *known.values()]
        rows.append(row)
    return Table(header, rows)


def _why_not_unscaled(costs: JobCosts) -> str | None:
    if costs.why_not_unscaled is None:
        return None
    # A reason that has advice of its own gives that after a semicolon.
    advice = "" if ";" in costs.why_not_unscaled else " To find out, run with probes on more GPUs and hosts."
    return f"What this storage gives the job is {not_known_beyond(costs)}, since {costs.why_not_unscaled}.{advice}"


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
    space = sum(line.cost_per_day for line in bill.lines if line.charge == "space")
    text = f"The storage's bill is {format_money(bill.per_day, bill.currency)} a day"
    if 0 < space < bill.per_day:
        text += f", of which {format_money(bill.per_day - space, bill.currency)} is for requests and transfers"
    if total := total_text(costs):
        text += f". With the lost GPU time, that makes {total}"
        if bill.currency and not costs.currency:
            text += f", if job.price_per_gpu_hour is in {bill.currency} too"
    if bill.unpriced:
        text += f". It leaves out {' and '.join(bill.unpriced)}, for lack of prices"
    rows: list[list[Cell]] = [
        [
            f"{_CHARGES[line.charge]}, for {line.purpose}",
            line.place,
            _amount(line),
            format_money(line.cost_per_day, bill.currency),
        ]
        for line in bill.lines
    ]
    return [Paragraph(f"{text}."), Table(["The bill", "Target", "Amount", "A day"], rows, on_terminal=False)]


def costs_section(costs: JobCosts | None, with_guarantee: bool = True) -> list[ReportSection]:
    if costs is None:
        return []
    blocks: list[Block] = []
    if cost_headline(costs):
        blocks += [_lost_table(costs), *map(Paragraph, filter(None, [_why_not_unscaled(costs), left_out(costs)]))]
    if with_guarantee and costs.guarantee and (text := guarantee_text(costs.guarantee, costs.job_gpus)):
        blocks.append(Paragraph(text))
    if costs.bill:
        blocks += _bill_blocks(costs, costs.bill)
    return [ReportSection(f"A day of the job on {counted(costs.job_gpus, 'GPU')}", blocks, modelled=True)]
