"""The table of the ways to save, and the sentence that recommends one."""

from iobench.base.units import counted, format_money, format_share, format_time, sentence
from iobench.reports.verdict import choice_text
from iobench.results.document import MODELLED_MARK, Block, Cell, Paragraph, ReportSection, Table
from iobench.results.parts import Design, Goodput, TierChoice

# Save times vary from run to run, which moves goodput by about this much.
_TOO_CLOSE = 0.001
# A smaller gain in goodput is not worth the first screen's advice.
_WORTH_A_CHANGE = 0.005
_HEADER = ["Design", "Blocked", "Safe after", "Restart", "Best interval", "Goodput", "Lost a day"]


def _tiers(design: Design) -> str:
    first, *later = design.tiers
    if design.replicas:
        return f"{first} + {counted(design.replicas, 'replica')}"
    if not later:
        return first
    return f"{first} + {later[0]}" if design.drain_every == 1 else f"{first} + {later[0]} (1 in {design.drain_every})"


def _row(design: Design, currency: str | None) -> list[Cell]:
    def time(key: str) -> str:
        seconds = getattr(design, key)
        if seconds is None:
            return "–"
        return format_time(seconds) if key in design.measured else MODELLED_MARK + format_time(seconds)

    cost = design.lost_cost_per_day
    return [
        f"{'async' if design.in_background else 'sync'}: {_tiers(design)}",
        *map(time, ("blocked_time", "safe_time", "restart_time", "best_interval")),
        MODELLED_MARK + format_share(design.goodput),
        "–" if cost is None else MODELLED_MARK + format_money(cost, currency),
    ]


def _choices_table(goodput: Goodput) -> Table:
    """For a result that has tier choices and no designs."""
    return Table(
        ["Tier choice, best first", "Blocked per save", "Goodput"],
        [
            [choice_text(choice), format_time(choice.blocked_time), format_share(choice.goodput)]
            for choice in goodput.choices
        ],
    )


def _table_and_legend(goodput: Goodput, currency: str | None) -> list[Block]:
    legend = (
        f"Figures with {MODELLED_MARK} are modelled, for a failure every {format_time(goodput.mttf)}; any others were "
        f"measured. A restart is {format_time(goodput.restart)} and the restore. Async saves run in the background."
    )
    if goodput.designs[0].lost_cost_per_day is None:
        legend += " For money, give job.price_per_gpu_hour."
    return [Table(_HEADER, [_row(design, currency) for design in goodput.designs]), Paragraph(legend)]


def _advice(best: Design | TierChoice) -> str:
    mode = " in the background" if isinstance(best, Design) and best.in_background else ""
    return f"{choice_text(best, mode)}, for {format_share(best.goodput)} goodput"


def best_design_text(goodput: Goodput) -> str | None:
    """None unless some design is clearly better than the job's own."""
    best = goodput.designs[0] if goodput.designs else None
    if best is None or not best.survives_node_loss or best.goodput - goodput.goodput < _WORTH_A_CHANGE:
        return None
    return sentence(_advice(best))


def _recommendation(goodput: Goodput) -> str | None:
    if len(goodput.designs or goodput.choices) < 2:
        return None
    best = goodput.designs[0] if goodput.designs else goodput.recommended
    if not best.survives_node_loss:
        return "No choice survives the loss of a node. Add `replicas` to a tier, or a shared tier behind it."
    text = f"Best choice, in the first row: {_advice(best)}."
    if len(goodput.designs) > 1 and best.goodput - goodput.designs[1].goodput < _TOO_CLOSE:
        text += " The next is too close to tell apart."
    if best.replicas:
        text += " Replicas go with the job's nodes, so drain to shared storage now and then too."
    return text


def designs_section(goodput: Goodput, currency: str | None = None) -> ReportSection:
    blocks: list[Block] = _table_and_legend(goodput, currency) if goodput.designs else [_choices_table(goodput)]
    if advice := _recommendation(goodput):
        blocks.append(Paragraph(advice))
    return ReportSection("Ways to save, at the job's size", blocks)
