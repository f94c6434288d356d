"""Charts of a whole run: where GPU time went, how long requests took, and the goodput model."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from iobench.core.result import Result
from iobench.core.units import counted, format_share, format_time
from iobench.reports import tables
from iobench.reports.charts import canvas

_SHARES = (
    ("gpu.utilization", "Computing", canvas.GREEN),
    ("gpu.data_stall", "Waiting for own data", canvas.RED),
    ("gpu.peer_wait", "Waiting for other GPUs", canvas.ORANGE),
    ("gpu.checkpoint_stall", "Stopped for saves", canvas.PURPLE),
)
_ROUND_TIMES = (*(10.0**power for power in range(-7, 2)), 60, 600, 3600, 36000, 360000)
_MOST_CURVES = 6


def gpu_time(result: Result) -> Figure | None:
    metrics = result.metrics
    if not metrics.get("gpu.utilization"):
        return None
    stages = tables.stages(metrics)
    figure, axes = canvas.new_axes(0.42 * len(stages), bottom=0.28)
    entries, left = {}, np.zeros(len(stages))
    for key, text, colour in _SHARES:
        shares = [metrics.get(stage + key, 0.0) for stage in stages]
        entries[text] = axes.barh(range(len(stages)), shares, 0.75, left, color=colour)
        for row, share in enumerate(shares):
            if share > 0.06:
                axes.text(left[row] + share / 2, row, format_share(share), ha="center", va="center", color="white")
        left = left + shares
    axes.set_yticks(range(len(stages)), [stage[:-1].capitalize() or "Whole run" for stage in stages])
    axes.set(xlim=(0, 1), ylim=(len(stages) - 0.5, -0.5))
    canvas.ticks(axes.xaxis, canvas.percent)
    canvas.legend(axes, entries)
    return figure


def _log_time_axis(axes: Axes, low: float, high: float) -> None:
    axes.set_xscale("log")
    marks = [mark for mark in _ROUND_TIMES if low <= mark <= high]
    if len(marks) < 5:
        marks = sorted(
            {at for mark in _ROUND_TIMES for times in (1, 2, 5) if low <= (at := mark * times) <= high} - {50}
        )
    axes.minorticks_off()
    axes.set_xticks(marks, [format_time(mark) for mark in marks])
    axes.set_xlim(low, high)


def latency(result: Result) -> Figure | None:
    rows = result.table("histograms")
    if not len(rows["count"]):
        return None
    chosen = np.flatnonzero(rows["measure"] == "latency")
    members: defaultdict[tuple[str, str, str], list[int]] = defaultdict(list)
    for index, *key in zip(chosen, *(rows[name][chosen] for name in ("operation", "activity", "place")), strict=True):
        members[key[0], key[1], key[2]].append(index)
    counts = {channel: int(rows["count"][own].sum()) for channel, own in members.items()}
    # Look-ups get a curve only where they are a phase's own work, and not a few beside its transfers.
    moving = {channel[1] for channel in members if channel[0] in ("read", "write")}
    channels = [one for one in members if one[0] in ("read", "write") or (one[1] not in moving and counts[one] >= 50)]
    channels = sorted(channels, key=lambda one: -counts[one])[:_MOST_CURVES]
    if not channels:
        return None
    several = len({channel[2] for channel in channels if channel[1] != "load"}) > 1
    figure, axes = canvas.new_axes(2.1, legend_rows=math.ceil(len(channels) / 3))
    entries, low, high = {}, math.inf, 0.0
    for channel, colour in zip(channels, canvas.COLOURS, strict=False):
        seconds, bins = np.unique(rows["seconds"][members[channel]], return_inverse=True)
        at_least = np.cumsum(np.bincount(bins, rows["count"][members[channel]])[::-1])[::-1] / counts[channel]
        operation, activity, place = channel
        text = "loader reads" if activity == "load" else f"{activity} {operation}s".strip()
        text = activity if operation in activity else text
        text = canvas.label(f"{text.capitalize()}, {place}" if several and activity != "load" else text.capitalize())
        (entries[f"{text} ({counted(counts[channel], 'request')})"],) = axes.step(
            [*seconds, seconds[-1]], [*at_least, 0.5 / counts[channel]], where="pre", color=colour
        )
        low, high = min(low, seconds[0]), max(high, seconds[-1])
    _log_time_axis(axes, low / 1.6, high * 1.6)
    axes.set_yscale("log")
    least = min(0.05, 0.5 / counts[channels[0]])
    marks = {1: "p0", 0.5: "p50"} | {10.0**-nines: f"p{100 - 10.0 ** (2 - nines):.7g}" for nines in range(1, 8)}
    axes.minorticks_off()
    axes.set_yticks([mark for mark in marks if mark >= least], [text for mark, text in marks.items() if mark >= least])
    axes.set(ylim=(1.1, least), xlabel="Latency", ylabel="Percentile")
    axes.grid()
    canvas.legend(axes, entries, 3)
    return figure


def goodput(result: Result) -> Figure | None:
    model = result.summary["goodput"]
    intervals, shares = ([point[key] for point in model["curve"]] for key in ("interval", "goodput"))
    choices = [choice for choice in model["choices"] if choice["survives_node_loss"]][: len(canvas.COLOURS) - 1]
    figure, axes = canvas.new_axes(2.1, legend_rows=math.ceil((len(choices) + 2) / 3))
    entries: dict[str, Any] = {}
    (entries["Tiers as configured (modelled)"],) = axes.plot(intervals, shares, color=canvas.BLUE)
    (entries[f"Saving every {format_time(model['interval'])}: {format_share(model['goodput'])}"],) = axes.plot(
        model["interval"], model["goodput"], "o", color=canvas.BLUE, zorder=4
    )
    for choice, colour in zip(choices if len(model["choices"]) > 1 else [], canvas.COLOURS[1:], strict=False):
        text = f"Best for {canvas.label(' + '.join(choice['tiers']), 24)}: {format_share(choice['goodput'])}"
        (entries[text],) = axes.plot(choice["interval"], choice["goodput"], "D", color=colour, fillstyle="none", ms=8)
    reach = [*intervals, model["interval"], *(choice["interval"] for choice in choices)]
    _log_time_axis(axes, min(reach) / 1.1, max(reach) * 1.1)
    axes.margins(y=0.1)
    axes.set_ylim(max(0, axes.get_ylim()[0]), min(1.01, axes.get_ylim()[1]))
    axes.set(xlabel="Compute time between saves", ylabel="Goodput, modelled")
    canvas.ticks(axes.yaxis, canvas.percent)
    axes.grid()
    canvas.legend(axes, entries, 3)
    return figure
