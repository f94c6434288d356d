"""Charts along the run's clock. They share one time axis, so that they can be read one above the other."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from iobench.base.units import format_rate
from iobench.reports.charts import canvas
from iobench.reports.charts.flows import FlowNames, flows_in
from iobench.results.document import SpanChart
from iobench.results.files.result import Result
from iobench.results.measured.measurement import Flow, Role, Span
from iobench.results.parts import EpochFigures
from iobench.results.summary import MeasuredSummary

_MOST_POINTS, _MOST_ROWS, _MOST_EPOCH_LABELS = 128, 128, 12
# The run is never cut into fewer columns than this, however long its steps are.
_FEWEST_COLUMNS = 32
# Spans that are less than this share of the run apart are drawn as one.
_VISIBLE_GAP = 0.001
# How many digits fit across the chart.
_DIGITS_ACROSS = 80
# The time axis takes the largest unit of which the run has more than this many.
_FEWEST_UNITS = 5
_TIME_UNITS = {"hours": 3600, "minutes": 60}


class Columns:
    """The saved timeline, in columns wide enough to read."""

    def __init__(self, result: Result, summary: MeasuredSummary) -> None:
        self.rows = rows = result.table("timeline")
        self.spans = summary.spans
        self.end = max([0.0, *(span.end for span in self.spans)])
        self.names: list[str] = sorted(set(rows["series"]))
        if not self.names:
            return
        width = float(rows["seconds"][0])
        # The last bin is seldom full, and the spans know where the run ended in it.
        last = float(rows["start"].max())
        self.end = self.end if self.end > last else last + width
        # A column narrower than a few steps would show only the rhythm of the batches.
        loader = summary.workload.loader
        steps = min(2 * loader.step_time, self.end / _FEWEST_COLUMNS) if loader else 0.0
        column = width * math.ceil(max(self.end / _MOST_POINTS, steps, width) / width)
        count = max(1, round(self.end / column))
        self.edges = np.append(np.arange(count) * column, self.end)
        self.columns = np.minimum(((rows["start"] + width / 2) / column).astype(int), count - 1)

    def per_second(self, chosen: NDArray[np.bool_]) -> NDArray[np.float64]:
        sums = np.bincount(self.columns[chosen], self.rows["value"][chosen], len(self.edges) - 1)
        return np.asarray(sums / np.diff(self.edges))

    def stretches(self, spans: Iterable[Span]) -> list[tuple[float, float]]:
        """Start and length of spans. Those too close to tell apart are joined, which bounds their number."""
        joined: list[tuple[float, float]] = []
        for start, end in sorted((span.start, span.end) for span in spans):
            if joined and start - joined[-1][1] < _VISIBLE_GAP * self.end:
                joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
            else:
                joined.append((start, end))
        return [(start, end - start) for start, end in joined]

    def label_axis(self, axes: Axes) -> None:
        fitting = (unit for unit in _TIME_UNITS.items() if self.end > _FEWEST_UNITS * unit[1])
        unit, size = next(fitting, ("seconds", 1))
        marks = MaxNLocator(10, steps=[1, 2, 5, 10]).tick_values(0, self.end / size)
        axes.set_xticks([mark * size for mark in marks], [f"{mark:g}" for mark in marks])
        axes.set_xlim(0, self.end)
        axes.set_xlabel(f"Time, {unit}")


def throughput(result: Result, summary: MeasuredSummary) -> Figure | None:
    timeline = Columns(result, summary)
    flows = [Flow.of_series(name) for name in timeline.names if name.startswith(("read/", "write/"))]
    if not flows:
        return None
    names = FlowNames(summary, flows_in(result.table("histograms")) | set(flows))
    # A drain reads what it writes, so one line shows it.
    flows = [flow for flow in flows if (flow.operation, names.role(flow)) != ("read", Role.DRAIN)] or flows
    rates = {flow: timeline.per_second(timeline.rows["series"] == flow.series) for flow in flows}
    largest = sorted(flows, key=lambda flow: -rates[flow].sum())[: len(canvas.COLOURS)]
    flows = sorted((flow for flow in flows if flow in largest), key=names.order)
    figure, axes = canvas.new_axes(2.2, legend_rows=math.ceil((len(flows) + 2) / 5))
    entries: dict[str, Any] = {}
    for flow in flows:
        colour = names.colour(flow)
        axes.stairs(rates[flow], timeline.edges, color=colour, fill=True, alpha=0.12, linewidth=0)
        line = np.where(rates[flow] > 0, rates[flow], 0 if flow == flows[0] else np.nan)
        entries[names.label(flow)] = axes.stairs(line, timeline.edges, color=colour, linewidth=1.3)
    if demand := result.metrics.get("read.demand_per_gpu", 0) * len(summary.per_gpu):
        entries[f"Demand, {format_rate(demand)}"] = axes.axhline(demand, color=canvas.INK, linestyle="--", linewidth=1)
    if saving := timeline.stretches(span for span in summary.spans if span.role is Role.SAVE):
        shade: dict[str, Any] = {"color": canvas.SOFT, "alpha": 0.13, "linewidth": 0}
        axes.broken_barh(saving, (0, 1), transform=axes.get_xaxis_transform(), zorder=0, **shade)
        entries["Save under way"] = Patch(**shade)
    _mark_epochs(axes, summary.epochs, timeline.end)
    axes.set_ylim(0, 1.13 * max(demand, *(rates[flow].max() for flow in flows)) or 1)
    axes.grid(axis="y")
    canvas.ticks(axes.yaxis, format_rate)
    timeline.label_axis(axes)
    canvas.legend(axes, entries, 5)
    return figure


def _mark_epochs(axes: Axes, epochs: list[EpochFigures], end: float) -> None:
    if len(epochs) < 2:
        return
    along = axes.get_xaxis_transform()
    starts = [epoch.start for epoch in epochs]
    axes.vlines(starts, 0, 1, transform=along, color=canvas.SOFT, linestyle=":", linewidth=0.8)
    room, free = end / _MOST_EPOCH_LABELS, -math.inf
    for epoch in epochs:
        if epoch.start >= free:
            text = f" epoch {epoch.epoch + 1}"
            axes.text(epoch.start, 0.99, text, transform=along, va="top", size=8, color=canvas.SOFT, clip_on=True)
            free = epoch.start + room


def stalls(result: Result, summary: MeasuredSummary) -> Figure | None:
    timeline = Columns(result, summary)
    if "data_stall" not in timeline.names or not result.metrics.get("gpu.utilization"):
        return None
    chosen = timeline.rows["series"] == "data_stall"
    ranks = timeline.rows["gpu"][chosen]
    gpus = max(len(summary.per_gpu), int(ranks.max()) + 1)
    group = math.ceil(gpus / _MOST_ROWS)
    rows = math.ceil(gpus / group)
    seconds = np.zeros((rows * group, len(timeline.edges) - 1))
    np.add.at(seconds, (ranks, timeline.columns[chosen]), timeline.rows["value"][chosen])
    # The worst of each group, because a mean would hide one straggler among its neighbours.
    shares = seconds.reshape(rows, group, -1).max(axis=1) / np.diff(timeline.edges)
    height = min(2.8, max(0.7, 0.2 * rows))
    figure, axes = canvas.new_axes(height, legend_rows=2)
    colours = LinearSegmentedColormap.from_list("stall", ["#f5f7f9", "#f6c177", canvas.RED, "#5c1210"])
    extent = (0, timeline.edges[1] * shares.shape[1], rows * group - 0.5, -0.5)
    axes.imshow(shares, colours, aspect="auto", interpolation="none", vmin=0, vmax=1, extent=extent)
    axes.set_ylim(gpus - 0.5, -0.5)
    axes.set_yticks(range(0, gpus, 2 ** max(0, math.ceil(math.log2(gpus / 8)))))
    axes.set_ylabel("GPU" if group == 1 else f"GPU (a row is the worst of {group})")
    timeline.label_axis(axes)
    key = axes.inset_axes((0.78, 1 + 0.28 / height, 0.2, 0.1 / height))
    key.imshow([np.linspace(0, 1, 64)], colours, aspect="auto", interpolation="none", extent=(0, 1, 0, 1))
    key.set_xticks([0, 0.5, 1], ["0%", "50%", "100%"], size=8)
    key.set_yticks([])
    key.tick_params(length=2, pad=1)
    key.text(-0.05, 0.5, "Share of time waiting for its own data", ha="right", va="center")
    return figure


def spans(chart: SpanChart, result: Result, summary: MeasuredSummary) -> Figure | None:
    timeline, styles = Columns(result, summary), {bars.phase: bars for bars in chart.bars}
    shown = [span for span in summary.spans if span.name in styles]
    if not shown:
        return None
    rows = list(dict.fromkeys(["", *chart.places, *(span.place for span in shown)]))
    figure, axes = canvas.new_axes(0.36 * len(rows))
    for name, place in dict.fromkeys((span.name, span.place) for span in shown):
        bars = timeline.stretches(span for span in shown if (span.name, span.place) == (name, place))
        # The edge keeps a bar of a millisecond visible.
        axes.broken_barh(bars, (rows.index(place) - 0.3, 0.6), color=canvas.BY_NAME[styles[name].colour], linewidth=0.6)
    for span in shown:
        has_room = span.seconds > timeline.end * len(str(span.number)) / _DIGITS_ACROSS
        if styles[span.name].numbered and has_room:
            middle = (span.start + span.end) / 2
            axes.text(middle, rows.index(span.place), str(span.number), ha="center", va="center", color="white", size=8)
    axes.set_yticks(range(len(rows)), [canvas.label(row, 12) or "GPUs" for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.grid(axis="x")
    timeline.label_axis(axes)
    used = [bars for bars in chart.bars if any(span.name == bars.phase for span in shown)]
    canvas.legend(axes, {bars.label: Patch(color=canvas.BY_NAME[bars.colour]) for bars in used})
    return figure
