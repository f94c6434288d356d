"""The report of `iobench explain`."""

from iobench.analysis.compare.gap import CHANCE
from iobench.analysis.metrics.catalogue import Catalogue
from iobench.base.units import format_rate
from iobench.results.document import BarChart, Block, Cell, Document, Link, Paragraph, ReportSection, Table
from iobench.results.summary import ExplainedRung, ExplanationSummary


def _difference(rung: ExplainedRung) -> str:
    if rung.lost is None or rung.throughput is None or not rung.throughput + rung.lost:
        return "–"
    percent = round(-100 * rung.lost / (rung.throughput + rung.lost))
    return f"{percent:+}%" if percent else "0%"


def _row(rung: ExplainedRung) -> list[Cell]:
    rate = format_rate(rung.throughput or 0.0)
    return [Link(rung.title, rung.folder or ""), rung.change or "", rate, _difference(rung), ", ".join(rung.findings)]


def _changed_something(rung: ExplainedRung) -> bool:
    if rung.lost is None or rung.throughput is None:
        return True
    return abs(rung.lost) >= CHANCE * (rung.throughput + rung.lost)


def _chart(measured: list[ExplainedRung]) -> BarChart:
    rates = [rung.throughput or 0.0 for rung in measured]
    return BarChart(
        "rungs",
        "Each bar is one run, with one more change than the run before it. The figure is what is left.",
        [rung.title for rung in measured],
        {"Throughput": rates, "Lost at this step": [max(0.0, rung.lost or 0.0) for rung in measured]},
        [format_rate(rate) for rate in rates],
        is_of_losses=False,
    )


def fill(document: Document, summary: ExplanationSummary) -> None:
    catalogue = Catalogue.of(summary)
    document.headline = document.headline or ["There is no explanation yet."]
    document.figures = [
        (metric.title or name, catalogue.shown(name, summary.metrics[name]))
        for name, metric in summary.definitions.items()
        if name in summary.metrics
    ]
    if places := ", ".join(dict.fromkeys(target.url for target in summary.targets)):
        document.notes.append(f"The recipe is {summary.recipe}. All was measured on {places}.")
    measured = [rung for rung in summary.rungs if rung.folder]
    # The last is the job itself, which stays whatever it changed.
    shown = [rung for rung in measured if _changed_something(rung) or rung is measured[-1]]
    note = "Each step keeps the changes before it. A loss depends on that order, since one limit can hide another."
    header = ["Step", "What changed", "Throughput", "Difference", "Findings"]
    blocks: list[Block] = [_chart(shown), Table(header, list(map(_row, shown)), note)] if shown else []
    if left_out := [rung.title.lower() for rung in measured if rung not in shown]:
        blocks.append(Paragraph(f"Left out, since each changed less than {CHANCE:.0%}: {', '.join(left_out)}.", "note"))
    document.sections = [ReportSection("Where the throughput went", blocks)]
