"""Charts of several runs: a contract's clauses against their limits, and a sweep's curves."""

import math
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from iobench.analysis.checks import parse_requirement
from iobench.analysis.job.scaling import magnitudes
from iobench.analysis.metrics.catalogue import Catalogue, warmths
from iobench.reports.charts import canvas
from iobench.results.summary import Point, Summary, SweepSummary

# Shapes as well as colours, for paper in black and white.
_VERDICTS = {"pass": (canvas.GREEN, "o"), "fail": (canvas.RED, "X"), "inconclusive": (canvas.ORANGE, "D")}
_TITLES = {
    "read.throughput": "Reads, in all",
    "write.throughput": "Writes, in all",
    "gpu.utilization": "GPUs busy",
    "gpus": "Simulated GPUs",
}
# Values that span this factor would crowd at the low end of a linear axis.
_WIDE_RANGE = 16
_LETTERS_ACROSS, _SHORTEST_LABEL = 90, 10
# The share of the axis that is left free at each end.
_EDGE = 0.05


def clauses(summary: Summary) -> Figure | None:
    catalogue = Catalogue.of(summary)
    checks = [check for check in summary.checks if check.value is not None]
    if not checks:
        return None
    figure, axes = canvas.new_axes(0.38 * len(checks), left=2.7, right=1.9, bottom=0.05)
    beside = axes.get_yaxis_transform()
    for row, check in enumerate(checks):
        requirement = parse_requirement(check.metric, check.require, catalogue)
        values = check.values or [check.value or 0.0]
        full = 1.0 if requirement.metric.unit == "ratio" else 1.15 * max(*values, requirement.limit) or 1.0
        limit = requirement.limit / full
        failing = {">": (0, limit), "<": (limit, 1 - limit), "=": (0, 1)}[requirement.relation[0]]
        axes.broken_barh([(0, 1), failing], (row - 0.25, 0.5), facecolors=["#eef2f5", "#f7dcd9"], linewidth=0)
        axes.vlines(limit, row - 0.36, row + 0.36, color=canvas.INK, linewidth=1.4)
        colour, shape = _VERDICTS[check.verdict]
        along = [value / full for value in values]
        axes.plot(along, [row] * len(values), shape, color=colour, ms=7, mec="white", mew=0.6)
        for x, side, upper, lower in (
            (-0.02, "right", check.test or "", catalogue.labelled(check.metric)),
            (1.02, "left", catalogue.shown(check.metric, check.value), f"required {check.require}"),
        ):
            axes.text(x, row - 0.07, canvas.label(upper, 34), transform=beside, ha=side)
            axes.text(x, row + 0.3, canvas.label(lower, 38), transform=beside, ha=side, size=8, color=canvas.SOFT)
    axes.set(xlim=(-0.015, 1.015), ylim=(len(checks) - 0.5, -0.5))
    axes.set_axis_off()
    entries = {
        word.capitalize(): Line2D([], [], color=colour, marker=shape, linestyle="")
        for word, (colour, shape) in _VERDICTS.items()
    }
    canvas.legend(axes, entries | {"Limit": Line2D([], [], color=canvas.INK, marker="|", ms=11, linestyle="")})
    return figure


def _lines(points: list[Point], name: str, others: list[str]) -> dict[str, list[tuple[Point, float]]]:
    """One line for each combination of the other keys. Cold and warm epochs each get their own."""
    lines: dict[str, list[tuple[Point, float]]] = {}
    for point in points:
        prefixes = [prefix for prefix in warmths(point.metrics) if prefix + name in point.metrics] or [""]
        for prefix in prefixes:
            if prefix + name in point.metrics:
                words = [*(f"{key}={point.settings.get(key)}" for key in others), prefix.removesuffix(".")]
                lines.setdefault(", ".join(filter(None, words)), []).append((point, point.metrics[prefix + name]))
    return lines


def _places(key: str, settings: list[str]) -> tuple[dict[str, float], bool]:
    """From 0 to 1 along the axis, and whether on a logarithmic scale. Numbers lie where their values put them."""
    found = magnitudes(settings)
    if found is None or len(set(found.values())) < 2:
        return {text: (index + 0.5) / len(settings) for index, text in enumerate(settings)}, False
    # Over GPUs, a total that keeps up should be a straight line.
    is_logarithmic = key != "gpus" and 0 < _WIDE_RANGE * min(found.values()) <= max(found.values())
    along = {text: math.log(value) if is_logarithmic else value for text, value in found.items()}
    low, high = min(along.values()), max(along.values())
    return {text: (value - low) / (high - low) for text, value in along.items()}, is_logarithmic


def sweep(summary: SweepSummary) -> Figure | None:
    catalogue = Catalogue.of(summary)
    points = [point for point in summary.points if point.status == "complete"]
    wanted = dict.fromkeys((summary.plotted or "", "gpu.utilization"))
    names = [name for name in wanted if any(point.metrics.get(name) for point in points)]
    if not names or not summary.varied:
        return None
    first, *others = summary.varied
    places, is_logarithmic = _places(first, list(dict.fromkeys(point.settings[first] for point in points)))
    panels = {name: _lines(points, name, others) for name in names}
    labels = list(dict.fromkeys(text for lines in panels.values() for text in lines))
    figure, whole = canvas.new_axes(1.9 * len(names), legend_rows=math.ceil((len(labels) + 1) / 3))
    whole.set_axis_off()
    entries: dict[str, Any] = {}
    for index, (name, lines) in enumerate(panels.items()):
        share = 1 / len(names)
        axes = whole.inset_axes((0, 1 - (index + 1) * share, 1, share * 0.92))
        for text, line in lines.items():
            turn, colour = divmod(labels.index(text), len(canvas.COLOURS))
            pairs = sorted((places[point.settings[first]], value) for point, value in line)
            (drawn,) = axes.plot(*zip(*pairs, strict=True), marker="os^v"[turn % 4], ms=5, color=canvas.COLOURS[colour])
            entries[canvas.label(text, 40) or "Measured"] = drawn
            for point, value in line:
                if point.knee:
                    at = places[point.settings[first]]
                    (entries["Knee"],) = axes.plot(at, value, "o", ms=13, mfc="none", mec=canvas.INK, clip_on=False)
        is_share = (metric := catalogue.get(name)) and metric.unit == "ratio"
        axes.set_ylim(0, 1.08 if is_share else 1.15 * max(value for line in lines.values() for _, value in line))
        canvas.ticks(axes.yaxis, canvas.percent if is_share else lambda value, name=name: catalogue.shown(name, value))  # type: ignore[misc]
        longest = max(_SHORTEST_LABEL, _LETTERS_ACROSS // len(places))
        axes.set_xticks(list(places.values()), [canvas.label_end(text, longest) for text in places])
        axes.set(xlim=(-_EDGE, 1 + _EDGE), ylabel=_TITLES.get(name) or canvas.label(catalogue.labelled(name)))
        axes.tick_params(labelbottom=name == names[-1])
        axes.grid()
    axes.set_xlabel(
        canvas.label(_TITLES.get(first, first), 80) + (", on a logarithmic scale" if is_logarithmic else "")
    )
    canvas.legend(whole, dict(sorted(entries.items(), key=lambda entry: entry[0] == "Knee")), 3)
    return figure
