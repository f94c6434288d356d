"""The HTML report's charts, as inline SVG."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from iobench.core.errors import InputError
from iobench.core.result import Result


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


def draw(name: str, result: Result) -> str | None:
    """None where the result has no data for this chart."""
    if not any(result.summary.get(key) for key in ("metrics", "tests", "points")):
        return None
    try:
        with _quiet():
            from iobench.reports.charts import canvas, judged, over_time, totals

            drawers = {
                "gpu-time": totals.gpu_time,
                "latency": totals.latency,
                "goodput": totals.goodput,
                "throughput": over_time.throughput,
                "stalls": over_time.stalls,
                "saves": over_time.saves,
                "clauses": judged.clauses,
                "sweep": judged.sweep,
            }
            with canvas.style(name):
                figure = drawers[name](result)
                return None if figure is None else canvas.to_svg(figure)
    except InputError:
        raise
    except Exception as error:
        raise ChartError(f"{type(error).__name__}: {error}") from error
