"""The look that all charts share. Margins are fixed, since automatic layout doubles the time to draw."""

import io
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
BLUE, ORANGE, GREEN, PURPLE, RED, YELLOW = "#1f6fb5", "#e07b1a", "#2a9069", "#8559b3", "#c4392f", "#e3b23c"
COLOURS = (BLUE, ORANGE, GREEN, PURPLE, RED, "#3aa6c4", "#8a6a3b", SOFT)
BY_NAME = {"blue": BLUE, "orange": ORANGE, "green": GREEN, "purple": PURPLE, "red": RED}
# For data stalls, saves, lost work, restarts and the bill.
OF_LOSSES = (RED, ORANGE, PURPLE, SOFT, BLUE)
WIDTH, LEFT, RIGHT = 9.2, 1.05, 0.25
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


def to_svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    head, body = text.getvalue().partition("<svg")[2].split(">", 1)
    box = re.findall(r'viewBox="[^"]*"', head)[0]
    # Groups are numbered alike in every chart, and one page must not repeat an id.
    return f"<svg {box}>" + re.sub(r"\n\s*", " ", re.sub(r'<g id="[^"]*"', "<g", body))
