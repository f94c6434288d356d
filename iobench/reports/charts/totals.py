"""Charts of a whole run: where GPU time went, how long requests took, and the goodput model."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from iobench.analysis.metrics.catalogue import warmth_label, warmths
from iobench.base.units import counted, format_share, format_time
from iobench.reports.charts import canvas
from iobench.reports.charts.flows import FlowNames
from iobench.reports.outline.run import GPU_TIME
from iobench.results.files.result import Result
from iobench.results.measured.measurement import Flow
from iobench.results.summary import MeasuredSummary

_GPU_TIME_COLOURS = (canvas.GREEN, canvas.RED, canvas.ORANGE, canvas.BROWN)
# A narrower part of a bar has no room for its figure.
_LABELLED_SHARE = 0.06
# Fewer look-ups make no curve worth reading.
_FEWEST_LOOK_UPS = 50
_ROUND_TIMES = (*(10.0**power for power in range(-7, 2)), 60, 600, 3600, 36000, 360000)
# Their labels would run into those of a minute and an hour.
_CROWDED_TIMES = {50, 3000}
_MOST_CURVES = 6


def gpu_time(result: Result, summary: MeasuredSummary) -> Figure | None:
    metrics = result.metrics
    if not metrics.get("gpu.utilization"):
        return None
    prefixes = warmths(metrics)
    figure, axes = canvas.new_axes(0.42 * len(prefixes), bottom=0.28)
    entries, left = {}, np.zeros(len(prefixes))
    for (text, key), colour in zip(GPU_TIME.items(), _GPU_TIME_COLOURS, strict=True):
        shares = [metrics.get(prefix + key, 0.0) for prefix in prefixes]
        entries[text] = axes.barh(range(len(prefixes)), shares, 0.75, left, color=colour)
        for row, share in enumerate(shares):
            if share > _LABELLED_SHARE:
                axes.text(left[row] + share / 2, row, format_share(share), ha="center", va="center", color="white")
        left = left + shares
    axes.set_yticks(range(len(prefixes)), list(map(warmth_label, prefixes)))
    axes.set(xlim=(0, 1), ylim=(len(prefixes) - 0.5, -0.5))
    canvas.ticks(axes.xaxis, canvas.percent)
    canvas.legend(axes, entries)
    return figure


def _log_time_axis(axes: Axes, low: float, high: float) -> None:
    axes.set_xscale("log")
    marks = [mark for mark in _ROUND_TIMES if low <= mark <= high]
    if len(marks) < 5:
        finer = {mark * times for mark in _ROUND_TIMES for times in (1, 2, 5)} - _CROWDED_TIMES
        marks = sorted(mark for mark in finer if low <= mark <= high)
    axes.minorticks_off()
    axes.set_xticks(marks, [format_time(mark) for mark in marks])
    axes.set_xlim(low, high)


def latency(result: Result, summary: MeasuredSummary) -> Figure | None:
    rows = result.table("histograms")
    if not len(rows["count"]):
        return None
    chosen = np.flatnonzero(rows["measure"] == "latency")
    members: defaultdict[Flow, list[int]] = defaultdict(list)
    for index, *key in zip(chosen, *(rows[name][chosen] for name in Flow._fields), strict=True):
        members[Flow(*key)].append(index)
    counts = {flow: int(rows["count"][own].sum()) for flow, own in members.items()}
    transfers = [flow for flow in members if flow.operation in ("read", "write")]
    # Look-ups get a curve only where they are a phase's own work, and not a few beside its transfers.
    moving = {flow.activity for flow in transfers}
    look_ups = [flow for flow in members if flow.activity not in moving and counts[flow] >= _FEWEST_LOOK_UPS]
    flows = sorted(transfers + look_ups, key=lambda flow: -counts[flow])[:_MOST_CURVES]
    if not flows:
        return None
    names = FlowNames(summary, members)
    figure, axes = canvas.new_axes(2.1, legend_rows=math.ceil(len(flows) / 3))
    entries, low, high = {}, math.inf, 0.0
    for flow in sorted(flows, key=names.order):
        seconds, bins = np.unique(rows["seconds"][members[flow]], return_inverse=True)
        at_least = np.cumsum(np.bincount(bins, rows["count"][members[flow]])[::-1])[::-1] / counts[flow]
        text = names.label(flow)
        (entries[f"{text} ({counted(counts[flow], 'request')})"],) = axes.step(
            [*seconds, seconds[-1]], [*at_least, 0.5 / counts[flow]], where="pre", color=names.colour(flow)
        )
        low, high = min(low, seconds[0]), max(high, seconds[-1])
    _log_time_axis(axes, low / 1.6, high * 1.6)
    axes.set_yscale("log")
    least = min(0.05, 0.5 / counts[flows[0]])
    marks = {1: "p0", 0.5: "p50"} | {10.0**-nines: f"p{100 - 10.0 ** (2 - nines):.7g}" for nines in range(1, 8)}
    axes.minorticks_off()
    axes.set_yticks([mark for mark in marks if mark >= least], [text for mark, text in marks.items() if mark >= least])
    axes.set(ylim=(1.1, least), xlabel="Latency", ylabel="Percentile")
    axes.grid()
    canvas.legend(axes, entries, 3)
    return figure


def goodput(result: Result, summary: MeasuredSummary) -> Figure | None:
    model = summary.goodput
    assert model
    intervals, shares = [point.interval for point in model.curve], [point.goodput for point in model.curve]
    choices = [choice for choice in model.choices if choice.survives_node_loss][: len(canvas.COLOURS) - 1]
    figure, axes = canvas.new_axes(2.1, legend_rows=math.ceil((len(choices) + 2) / 3))
    entries: dict[str, Any] = {}
    (entries["Tiers as configured (modelled)"],) = axes.plot(intervals, shares, color=canvas.BLUE)
    (entries[f"Saving every {format_time(model.interval)}: {format_share(model.goodput)}"],) = axes.plot(
        model.interval, model.goodput, "o", color=canvas.BLUE, zorder=4
    )
    for choice, colour in zip(choices if len(model.choices) > 1 else [], canvas.COLOURS[1:], strict=False):
        tiers = " + ".join([*choice.tiers, "replicas"] if choice.replicas else choice.tiers)
        text = f"Best for {canvas.label(tiers, 24)}: {format_share(choice.goodput)}"
        (entries[text],) = axes.plot(choice.interval, choice.goodput, "D", color=colour, fillstyle="none", ms=8)
    reach = [*intervals, model.interval, *(choice.interval for choice in choices)]
    _log_time_axis(axes, min(reach) / 1.1, max(reach) * 1.1)
    axes.margins(y=0.1)
    axes.set_ylim(max(0, axes.get_ylim()[0]), min(1.01, axes.get_ylim()[1]))
    axes.set(xlabel="Compute time between saves", ylabel="Goodput, modelled")
    canvas.ticks(axes.yaxis, canvas.percent)
    axes.grid()
    canvas.legend(axes, entries, 3)
    return figure
