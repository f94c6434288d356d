"""One HTML file that needs no network and runs no script."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest
from pathlib import Path, PurePosixPath
from urllib.parse import quote

import jinja2
from markupsafe import Markup, escape

from iobench.analysis.metrics.catalogue import Catalogue
from iobench.base.units import ceil_div
from iobench.reports import charts
from iobench.reports.outline import outline
from iobench.results.document import (
    AnyChart,
    Block,
    Cell,
    Document,
    Paragraph,
    ReportSection,
    Table,
    figure_columns,
    has_content,
    printable,
)
from iobench.results.files.result import Result
from iobench.results.summary import MeasuredSummary


@dataclass
class Drawing:
    chart: AnyChart
    svg: Markup


def _drawn(result: Result | None, block: Block) -> Block | Drawing | None:
    if not isinstance(block, AnyChart):
        return block if has_content(block) else None
    try:
        svg = charts.draw(block, result)
    except charts.ChartError as error:
        # The figures matter more than a picture of them, and a run must not fail over one.
        return Paragraph(f"The {block.name} chart could not be drawn: {error}", "note")
    return Drawing(block, Markup(svg)) if svg else None


def _address(folder: str) -> str | None:
    """Only ever of a report below this one."""
    path = PurePosixPath(folder)
    return None if path.is_absolute() or ".." in path.parts else f"./{quote(str(path), errors='replace')}/report.html"


def _with_code(text: str) -> Markup:
    """Findings put settings between backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(printable(text)))))


def _all_metrics(summary: MeasuredSummary) -> ReportSection:
    """In two columns of pairs, to save paper."""
    catalogue = Catalogue.of(summary)
    pairs = [
        (catalogue.labelled(name), catalogue.shown(name, value)) for name, value in sorted(summary.metrics.items())
    ]
    half = ceil_div(len(pairs), 2)
    rows: list[list[Cell]] = [
        [*left, *right] for left, right in zip_longest(pairs[:half], pairs[half:], fillvalue=("", ""))
    ]
    return ReportSection("All metrics", [Table(["Metric", "Value", "Metric", "Value"], rows)])


def render(result: Result) -> str:
    document = outline(result.record)
    if isinstance(result.record, MeasuredSummary):
        document.sections.append(_all_metrics(result.record))
    return write(document, result)


def write(document: Document, result: Result | None = None) -> str:
    """The general charts are drawn from `result`."""
    sections = [
        (section, [drawn for block in section.blocks if (drawn := _drawn(result, block))])
        for section in document.sections
    ]
    return _template().render(document=document, sections=sections) + "\n"


@cache
def _template() -> jinja2.Template:
    """A series writes a report for each run, and compiles this once."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "kind": lambda block: type(block).__name__,
        "figure_columns": figure_columns,
        "address": _address,
        "with_code": _with_code,
    }
    return environment.get_template("report.html")
