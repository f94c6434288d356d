"""One HTML file that needs no network and runs no script."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote

import jinja2
from markupsafe import Markup, escape

from iobench.core.result import Result
from iobench.reports import charts, tables
from iobench.reports.document import Chart, Paragraph, Section, Table, has_content, printable
from iobench.reports.outline import outline

_FIGURE = re.compile(r"–?|[\d,.e+-]+ ?(%|/s|[A-Za-zµ]{1,3}(/s)?)?( to .*)?")


@dataclass
class Drawing:
    chart: Chart
    svg: Markup


def _drawn(result: Result, block: Any) -> Any:
    if not isinstance(block, Chart):
        return block if has_content(block) else None
    try:
        svg = charts.draw(block.name, result)
    except charts.ChartError as error:
        # The figures matter more than a picture of them, and a run must not fail over one.
        return Paragraph(f"The {block.name} chart could not be drawn: {error}", "note")
    return svg and Drawing(block, Markup(svg))


def _figure_columns(table: Table) -> list[int]:
    """The columns to align on the right."""
    return [
        index
        for index in range(1, len(table.header))
        if any(cells := [row[index] for row in table.rows if index < len(row)])
        and all(_FIGURE.fullmatch(str(cell)) for cell in cells)
    ]


def _address(folder: str) -> str | None:
    """Only ever of a report below this one."""
    path = PurePosixPath(folder)
    return None if path.is_absolute() or ".." in path.parts else f"./{quote(str(path), errors='replace')}/report.html"


def _with_code(text: str) -> Markup:
    """Findings put settings between backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(printable(text)))))


def render(result: Result) -> str:
    document = outline(result.summary)
    document.sections.append(Section("All metrics", [tables.all_metrics(result.metrics)]))
    for section in document.sections:
        section.blocks = [drawn for block in section.blocks if (drawn := _drawn(result, block))]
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
        "figure_columns": _figure_columns,
        "address": _address,
        "with_code": _with_code,
    }
    return environment.get_template("report.html").render(document=document) + "\n"
