"""The look that all charts share. Margins are fixed, since automatic layout doubles the time to draw."""

import io
import math
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from iobench.results.document import printable

INK, SOFT, LINE = "#1b2430", "#5a6675", "#dde2e8"
BLUE, ORANGE, GREEN, PURPLE, RED, BROWN = "#1f6fb5", "#e07b1a", "#2a9069", "#8559b3", "#c4392f", "#8a6a3b"
COLOURS = (BLUE, ORANGE, GREEN, PURPLE, RED, "#3aa6c4", BROWN, SOFT)
BY_NAME = {"blue": BLUE, "orange": ORANGE, "green": GREEN, "purple": PURPLE, "red": RED, "brown": BROWN}
# For data stalls, saves, lost work, restarts and the bill.
OF_LOSSES = (RED, BROWN, PURPLE, SOFT, BLUE)
WIDTH, LEFT, RIGHT = 9.2, 1.05, 0.25
# In points. A letter is at most this wide in the browsers' usual fonts, and a line this high.
_LETTER_WIDTH, _LINE_HEIGHT = 6.2, 11.0
_STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "text.color": INK,
    "axes.edgecolor": "#aab3be",
    "axes.labelcolor": SOFT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "xtick.color": SOFT,
    "ytick.color": SOFT,
    "grid.color": LINE,
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "lines.linewidth": 1.5,
}


def style(name: str) -> AbstractContextManager[None]:
    """Starts from the defaults, whatever the user's matplotlibrc says. The salt keeps charts' ids apart."""
    defaults: Any = {key: value for key, value in dict.items(matplotlib.rcParamsDefault) if key != "backend"}
    return matplotlib.rc_context(defaults | _STYLE | {"svg.hashsalt": name})


def new_axes(
    height: float, legend_rows: int = 1, left: float = LEFT, right: float = RIGHT, bottom: float = 0.48
) -> tuple[Figure, Axes]:
    """All lengths are inches, and `height` is that of the plot alone."""
    whole = height + bottom + 0.14 + 0.22 * legend_rows
    figure = Figure(figsize=(WIDTH, whole))
    FigureCanvasSVG(figure)
    return figure, figure.add_axes((left / WIDTH, bottom / whole, 1 - (left + right) / WIDTH, height / whole))


def label(text: object, longest: int = 30) -> str:
    line = printable(text)
    return line if len(line) <= longest else f"{line[: longest - 1]}…"


def label_end(text: object, longest: int) -> str:
    """Paths and URLs differ at their ends."""
    line = printable(text)
    return line if len(line) <= longest else f"…{line[1 - longest :]}"


def legend(axes: Axes, entries: dict[str, Any], columns: int = 4) -> None:
    axes.legend(
        list(entries.values()),
        # matplotlib hides a label that starts with an underscore.
        [f" {text}" if text.startswith("_") else text for text in entries],
        loc="lower left",
        bbox_to_anchor=(0, 1.02),
        ncols=columns,
        borderaxespad=0,
        borderpad=0,
        handlelength=1.6,
    )


def ticks(axis: Axis, show: Callable[[float], str], most: int | None = 5) -> None:
    if most:
        axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda value, _: show(value)))


def percent(share: float) -> str:
    return f"{100 * share:.4g}%"


def _thin_labels(axes: Axes, is_along: bool) -> None:
    """Of tick labels that would overprint, only the first stays."""
    axis = axes.xaxis if is_along else axes.yaxis
    low, high = sorted(axis.get_view_interval())
    marks = [float(mark) for mark in axis.get_majorticklocs() if low <= mark <= high]
    texts = axis.get_major_formatter().format_ticks(marks)
    scale = axis.get_transform().transform
    start, end = scale([low, high])
    length = (axes.bbox.width if is_along else axes.bbox.height) * 72 / axes.figure.dpi
    kept, free = {}, -math.inf
    for mark, text in sorted(zip(marks, texts, strict=True)):
        middle = length * (scale([mark])[0] - start) / (end - start)
        reach = (_LETTER_WIDTH * (len(text) + 1) if is_along else _LINE_HEIGHT) / 2
        if middle - reach >= free:
            kept[mark], free = text, middle + reach
    if len(kept) < len(marks):
        axis.set_ticks(list(kept), list(kept.values()))


def to_svg(figure: Figure) -> str:
    every: list[Any] = [one for outer in figure.axes for one in (outer, *outer.child_axes) if one.axison]
    for axes in every:
        # An inset takes its place only when it is drawn.
        if locate := axes.get_axes_locator():
            axes.set_position(locate(axes, None))
        _thin_labels(axes, is_along=True)
        _thin_labels(axes, is_along=False)
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    head, body = text.getvalue().partition("<svg")[2].split(">", 1)
    box = re.findall(r'viewBox="[^"]*"', head)[0]
    # Groups are numbered alike in every chart, and one page must not repeat an id.
    return f"<svg {box}>" + re.sub(r"\n\s*", " ", re.sub(r'<g id="[^"]*"', "<g", body))
