"""A chart of lines whose values a pattern has worked out."""

import math
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from iobench.reports.charts import canvas
from iobench.results.document import LineChart
from iobench.results.metric import Metric

_LEGEND_COLUMNS = 4
# The share of the height that each row of bands takes, below the lines' zero.
_BAND_HEIGHT = 0.07


def figure_of(chart: LineChart) -> Figure:
    legend_rows = math.ceil((len(chart.lines) + len(chart.bands)) / _LEGEND_COLUMNS)
    figure, axes = canvas.new_axes(2.2, legend_rows=legend_rows)
    entries: dict[str, Any] = {}
    colours = cycle(canvas.COLOURS)
    for text, values in chart.lines.items():
        (entries[canvas.label(text)],) = axes.plot(chart.along, np.array(values, dtype=float), color=next(colours))
    top = 1.08 * max((value for values in chart.lines.values() for value in values if value), default=1.0)
    for row, (text, stretches) in enumerate(chart.bands.items(), 1):
        bars = [(start, end - start) for start, end in stretches]
        place = (-row * _BAND_HEIGHT * top, 0.7 * _BAND_HEIGHT * top)
        entries[canvas.label(text, 40)] = axes.broken_barh(bars, place, color=next(colours), linewidth=0.6)
    axes.set_ylim(0, top)
    canvas.ticks(axes.yaxis, canvas.percent if chart.unit == "ratio" else Metric(chart.unit).format)
    axes.set_yticks([mark for mark in axes.get_yticks() if 0 <= mark <= top])
    axes.set_ylim(-len(chart.bands) * _BAND_HEIGHT * top, top)
    axes.set_xlim(0, max([chart.along[-1], *(end for own in chart.bands.values() for _, end in own)]))
    axes.set_xlabel(chart.axis_title)
    axes.grid(axis="y")
    canvas.legend(axes, entries, _LEGEND_COLUMNS)
    return figure
