"""Charts along the run's clock. They share one time axis, so that they can be read one above the other."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from iobench.core.result import Result
from iobench.core.units import format_rate
from iobench.reports.charts import canvas

_MOST_POINTS, _MOST_ROWS, _MOST_EPOCH_LABELS = 128, 128, 12
_SPAN_COLOURS = {"blocked": canvas.RED, "save": canvas.ORANGE, "drain": canvas.PURPLE, "restore": canvas.GREEN}
_SPAN_LABELS = {"blocked": "Training stopped", "save": "Save", "drain": "Drain", "restore": "Restore"}


class Timeline:
    """The saved timeline, in columns wide enough to read."""

    def __init__(self, result: Result) -> None:
        self.rows = rows = result.table("timeline")
        self.spans: list[dict[str, Any]] = result.summary.get("spans") or []
        self.end = max([0.0, *(span["end"] for span in self.spans)])
        self.names: list[str] = sorted(set(rows["series"]))
        if not self.names:
            return
        width = float(rows["seconds"][0])
        # The last bin is seldom full, and the spans know where the run ended in it.
        last = float(rows["start"].max())
        self.end = self.end if self.end > last else last + width
        # A column narrower than a few steps would show only the rhythm of the batches.
        steps = min(2 * (result.summary.get("facts", {}).get("step_time") or 0.0), self.end / 32)
        column = width * math.ceil(max(self.end / _MOST_POINTS, steps, width) / width)
        count = max(1, round(self.end / column))
        self.edges = np.append(np.arange(count) * column, self.end)
        self.columns = np.minimum(((rows["start"] + width / 2) / column).astype(int), count - 1)

    def per_second(self, chosen: NDArray[np.bool_]) -> NDArray[np.float64]:
        sums = np.bincount(self.columns[chosen], self.rows["value"][chosen], len(self.edges) - 1)
        return np.asarray(sums / np.diff(self.edges))

    def stretches(self, name: str, place: str | None = None) -> list[tuple[float, float]]:
        """Start and length of spans. Those too close to tell apart are joined, which bounds their number."""
        joined: list[tuple[float, float]] = []
        chosen = (span for span in self.spans if span["name"] == name and place in (None, span["place"]))
        for start, end in sorted((span["start"], span["end"]) for span in chosen):
            if joined and start - joined[-1][1] < self.end / 1000:
                joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
            else:
                joined.append((start, end))
        return [(start, end - start) for start, end in joined]

    def label_axis(self, axes: Axes) -> None:
        unit, size = ("hours", 3600) if self.end > 18000 else ("minutes", 60) if self.end > 300 else ("seconds", 1)
        marks = MaxNLocator(10, steps=[1, 2, 5, 10]).tick_values(0, self.end / size)
        axes.set_xticks([mark * size for mark in marks], [f"{mark:g}" for mark in marks])
        axes.set_xlim(0, self.end)
        axes.set_xlabel(f"Time, {unit}")


def _series_label(name: str, several_places: bool) -> str:
    operation, activity, place = name.split("/", 2)
    what = {"load": "Loader reads", "save": "Saves", "restore": "Restore"}.get(activity)
    what = what or (activity if operation in activity else f"{activity} {operation}s").strip().capitalize()
    return canvas.label(f"{what}, {place}" if several_places and activity != "load" else what)


def throughput(result: Result) -> Figure | None:
    timeline = Timeline(result)
    names = [name for name in timeline.names if name.startswith(("read/", "write/"))]
    if not names:
        return None
    several = len({name.split("/", 2)[2] for name in names if "/load/" not in name}) > 1
    # A drain reads what it writes, so one line shows it.
    names = [name for name in names if not name.startswith("read/drain/")] or names
    names.sort(key=lambda name: ("/load/" not in name, not name.startswith("write/save"), "/restore/" in name))
    rates = {name: timeline.per_second(timeline.rows["series"] == name) for name in names}
    names = sorted(sorted(names, key=lambda name: -rates[name].sum())[: len(canvas.COLOURS)], key=names.index)
    figure, axes = canvas.new_axes(2.2, legend_rows=math.ceil((len(names) + 2) / 5))
    entries: dict[str, Any] = {}
    for name, colour in zip(names, canvas.COLOURS, strict=False):
        axes.stairs(rates[name], timeline.edges, color=colour, fill=True, alpha=0.12, linewidth=0)
        line = np.where(rates[name] > 0, rates[name], 0 if name == names[0] else np.nan)
        entries[_series_label(name, several)] = axes.stairs(line, timeline.edges, color=colour, linewidth=1.3)
    if demand := result.metrics.get("read.demand_per_gpu", 0) * len(result.summary["per_gpu"]):
        entries[f"Demand, {format_rate(demand)}"] = axes.axhline(demand, color=canvas.INK, linestyle="--", linewidth=1)
    if saving := timeline.stretches("save"):
        shade: dict[str, Any] = {"color": canvas.SOFT, "alpha": 0.13, "linewidth": 0}
        axes.broken_barh(saving, (0, 1), transform=axes.get_xaxis_transform(), zorder=0, **shade)
        entries["Save under way"] = Patch(**shade)
    _mark_epochs(axes, result.summary.get("epochs", []))
    axes.set_ylim(0, 1.13 * max(demand, *(rates[name].max() for name in names)) or 1)
    axes.grid(axis="y")
    canvas.ticks(axes.yaxis, format_rate)
    timeline.label_axis(axes)
    canvas.legend(axes, entries, 5)
    return figure


def _mark_epochs(axes: Axes, epochs: list[dict[str, Any]]) -> None:
    if len(epochs) < 2:
        return
    along = axes.get_xaxis_transform()
    starts = [epoch["start"] for epoch in epochs]
    axes.vlines(starts, 0, 1, transform=along, color=canvas.SOFT, linestyle=":", linewidth=0.8)
    room, free = starts[-1] / _MOST_EPOCH_LABELS, -math.inf
    for epoch in epochs:
        if epoch["start"] >= free:
            text = f" epoch {epoch['epoch'] + 1}"
            axes.text(epoch["start"], 0.99, text, transform=along, va="top", size=8, color=canvas.SOFT, clip_on=True)
            free = epoch["start"] + room


def stalls(result: Result) -> Figure | None:
    timeline = Timeline(result)
    if "data_stall" not in timeline.names or not result.metrics.get("gpu.utilization"):
        return None
    chosen = timeline.rows["series"] == "data_stall"
    ranks = timeline.rows["gpu"][chosen]
    gpus = max(len(result.summary["per_gpu"]), int(ranks.max()) + 1)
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


def saves(result: Result) -> Figure | None:
    timeline = Timeline(result)
    spans = [span for span in timeline.spans if span["name"] in _SPAN_COLOURS]
    if not spans:
        return None
    tiers = [tier["name"] for tier in result.summary.get("facts", {}).get("tiers", [])]
    lanes = list(dict.fromkeys(["", *tiers, *(span["place"] for span in spans)]))
    figure, axes = canvas.new_axes(0.36 * len(lanes))
    for name, place in dict.fromkeys((span["name"], span["place"]) for span in spans):
        # The edge keeps a bar of a millisecond visible.
        bars = timeline.stretches(name, place)
        axes.broken_barh(bars, (lanes.index(place) - 0.3, 0.6), color=_SPAN_COLOURS[name], linewidth=0.6)
    for span in spans:
        if span["name"] != "restore" and span["end"] - span["start"] > timeline.end * len(str(span["number"])) / 80:
            middle, lane = (span["start"] + span["end"]) / 2, lanes.index(span["place"])
            axes.text(middle, lane, str(span["number"]), ha="center", va="center", color="white", size=8)
    axes.set_yticks(range(len(lanes)), [canvas.label(lane, 12) or "GPUs" for lane in lanes])
    axes.set_ylim(len(lanes) - 0.5, -0.5)
    axes.grid(axis="x")
    timeline.label_axis(axes)
    used = {span["name"] for span in spans}
    canvas.legend(axes, {text: Patch(color=_SPAN_COLOURS[name]) for name, text in _SPAN_LABELS.items() if name in used})
    return figure
