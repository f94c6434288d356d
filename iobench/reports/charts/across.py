"""Charts across results: a metric night by night, and providers side by side."""

import math
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from iobench.reports.charts import canvas
from iobench.results.document import BarChart, TrendChart
from iobench.results.metric import Metric

_MOST_NIGHTS_NAMED = 6


def trend(chart: TrendChart) -> Figure:
    figure, axes = canvas.new_axes(1.1, bottom=0.28)
    values = np.array([np.nan if value is None else value for value in chart.values])
    entries: dict[str, Any] = {}
    (entries["Each night"],) = axes.plot(values, marker="o", ms=4, color=canvas.BLUE)
    metric = Metric(chart.unit)
    if chart.baseline is not None:
        line = axes.axhline(chart.baseline, color=canvas.INK, linestyle="--", linewidth=1)
        entries[f"Baseline, {metric.format(chart.baseline)}"] = line
    if chart.onset is not None:
        shade = axes.axvspan(chart.onset - 0.5, len(values) - 0.5, color=canvas.ORANGE, alpha=0.15, linewidth=0)
        entries[f"Changed since {chart.nights[chart.onset]}"] = shade
    highest = max(np.nanmax(values), chart.baseline or 0.0)
    axes.set(xlim=(-0.5, len(values) - 0.5), ylim=(0, 1.15 * highest or 1))
    # Counted back from the latest night, which is always named.
    marks = range(len(values) - 1, -1, -math.ceil(len(values) / _MOST_NIGHTS_NAMED))[::-1]
    axes.set_xticks(marks, [chart.nights[mark] for mark in marks])
    canvas.ticks(axes.yaxis, canvas.percent if chart.unit == "ratio" else metric.format, 4)
    axes.grid(axis="y")
    canvas.legend(axes, entries)
    return figure


def bars(chart: BarChart) -> Figure:
    figure, axes = canvas.new_axes(0.34 * len(chart.labels), left=1.9, right=1.3, bottom=0.05)
    entries, ends = {}, np.zeros(len(chart.labels))
    colours = canvas.OF_LOSSES if chart.is_of_losses else canvas.COLOURS
    for (text, amounts), colour in zip(chart.parts.items(), colours, strict=False):
        if any(amounts):
            entries[text] = axes.barh(range(len(ends)), amounts, 0.7, ends, color=colour)
        ends = ends + amounts
    for row, total in enumerate(chart.totals):
        axes.annotate(total, (ends[row], row), (5, 0), textcoords="offset points", va="center", annotation_clip=False)
    axes.set_yticks(range(len(ends)), [canvas.label(text, 24) for text in chart.labels])
    axes.set(xlim=(0, ends.max() or 1), ylim=(len(ends) - 0.5, -0.5), xticks=[])
    axes.spines["bottom"].set_visible(False)
    canvas.legend(axes, entries, 5)
    return figure
