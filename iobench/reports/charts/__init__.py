"""The HTML report's charts, as inline SVG."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from iobench.base.errors import InputError
from iobench.base.faults import explain
from iobench.base.log import log_error
from iobench.results.document import AnyChart, BarChart, LineChart, SpanChart, TrendChart
from iobench.results.files.result import Result
from iobench.results.summary import MeasuredSummary, Summary, SweepSummary

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class ChartError(Exception):
    """A chart could not be drawn. The rest of the report still can."""


@contextmanager
def _quiet() -> Iterator[None]:
    """matplotlib complains of a read-only home, which it works around, and of glyphs that the browser draws."""
    logger = logging.getLogger("matplotlib")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


def _figure(chart: AnyChart, result: Result | None) -> "Figure | None":
    from iobench.reports.charts import across, judged, lines, over_time, totals

    if isinstance(chart, TrendChart):
        return across.trend(chart)
    if isinstance(chart, BarChart):
        return across.bars(chart)
    if isinstance(chart, LineChart):
        return lines.figure_of(chart)
    assert result
    summary = result.record
    if isinstance(summary, MeasuredSummary):
        if isinstance(chart, SpanChart):
            return over_time.spans(chart, result, summary)
        drawers = {
            "gpu-time": totals.gpu_time,
            "latency": totals.latency,
            "goodput": totals.goodput,
            "throughput": over_time.throughput,
            "stalls": over_time.stalls,
        }
        return drawers[chart.name](result, summary)
    return judged.sweep(summary) if isinstance(summary, SweepSummary) else judged.clauses(summary)


def _has_data(summary: Summary) -> bool:
    return bool(summary.points if isinstance(summary, SweepSummary) else summary.metrics or summary.checks)


def draw(chart: AnyChart, result: Result | None) -> str | None:
    """None where the result has no data for this chart."""
    if result and not _has_data(result.record):
        return None
    try:
        with _quiet():
            from iobench.reports.charts import canvas

            with canvas.style(chart.name):
                figure = _figure(chart, result)
                return None if figure is None else canvas.to_svg(figure)
    except InputError:
        raise
    except Exception as error:
        fault = explain(error)
        log_error(fault)
        raise ChartError(str(fault)) from error
