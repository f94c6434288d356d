"""The report of `iobench explain`."""

from iobench.analysis.metrics.catalogue import Catalogue
from iobench.base.units import format_rate
from iobench.results.document import BarChart, Block, Cell, Document, Link, ReportSection, Table
from iobench.results.summary import ExplainedRung, ExplanationSummary

_NO_CHANGE = "no change"


def _difference(rung: ExplainedRung) -> str:
    if not rung.folder or rung.lost is None or rung.throughput is None or not rung.throughput + rung.lost:
        return "–"
    percent = round(-100 * rung.lost / (rung.throughput + rung.lost))
    return f"{percent:+}%" if percent else "0%"


def _row(rung: ExplainedRung) -> list[Cell]:
    if rung.folder is None:
        return [rung.title, _NO_CHANGE, "–", "–", ""]
    rate = format_rate(rung.throughput or 0.0)
    return [Link(rung.title, rung.folder), rung.change or "", rate, _difference(rung), ", ".join(rung.findings)]


def _chart(measured: list[ExplainedRung]) -> BarChart:
    rates = [rung.throughput or 0.0 for rung in measured]
    return BarChart(
        "rungs",
        "Each bar is one run, with one change from the run above it. The figure is what is left.",
        [rung.title for rung in measured],
        {"Throughput": rates, "Lost at this rung": [max(0.0, rung.lost or 0.0) for rung in measured]},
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
    note = "Each rung keeps the changes above it. A loss depends on that order, since limits hide each other."
    header = ["Rung", "What changed", "Throughput", "Difference", "Findings"]
    blocks: list[Block] = [Table(header, list(map(_row, summary.rungs)), note)]
    if measured := [rung for rung in summary.rungs if rung.folder]:
        blocks.insert(0, _chart(measured))
    document.sections = [ReportSection("Where the throughput went", blocks)]
