"""What a report says, apart from how it looks. Every string in it is plain text, which each format escapes."""

import re
import unicodedata
from dataclasses import KW_ONLY, dataclass, field
from typing import Annotated, Literal

from pydantic import Discriminator

from iobench.results.metric import UnitName

# Controls, lone surrogates and unassigned code points. XML forbids many of them, and none shows as itself.
_UNPRINTABLE = ("Cc", "Cs", "Cn", "Zl", "Zp")
# These reorder the text around them, so a name could make a figure beside it read backwards.
_DIRECTION_MARKS = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")
# Stands before a modelled figure in a table that also has measured ones.
MODELLED_MARK = "~"
# A number with its unit, a range of them, a dash or nothing.
_FIGURE = re.compile(rf"–?|{MODELLED_MARK}?[\d,.e+-]+ ?(%|/s|[A-Za-zµ]{{1,3}}(/s)?)?( to .*)?")


def printable(value: object) -> str:
    """One line, with what cannot be shown written as an escape, such as \\n or \\x1b."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(
        ascii(letter)[1:-1] if letter in _DIRECTION_MARKS or unicodedata.category(letter) in _UNPRINTABLE else letter
        for letter in text
    )


Tone = Literal["good", "bad", "doubt", "plain"]


@dataclass(frozen=True)
class Badge:
    text: str
    tone: Tone


@dataclass(frozen=True)
class Link:
    """To the report of a run in a subfolder."""

    text: str
    folder: str


Cell = str | Badge | Link


@dataclass
class Table:
    """A table with no rows is left out."""

    header: list[str]
    rows: list[list[Cell]]
    note: str | None = None
    _: KW_ONLY
    # False for detail that only Markdown and HTML have room for.
    on_terminal: bool = True
    type: Literal["table"] = "table"

    def __post_init__(self) -> None:
        self.header = list(map(str, self.header))
        self.rows = [[cell if isinstance(cell, Badge | Link) else str(cell) for cell in row] for row in self.rows]
        if any(len(row) != len(self.header) for row in self.rows):
            raise ValueError(f"each row of a table needs {len(self.header)} cells, as its header has")


@dataclass
class Paragraph:
    text: str
    # The terminal has no room for a note.
    style: Literal["plain", "note", "heading", "command"] = "plain"
    type: Literal["paragraph"] = "paragraph"


@dataclass
class Bullets:
    items: list[str]
    # True if the terminal may show only the first few.
    may_be_cut: bool = False
    type: Literal["bullets"] = "bullets"


@dataclass
class FindingCard:
    severity: Badge
    id: str
    title: str
    cost: str
    evidence: str
    remedy: str
    # True for a minor finding, of which the terminal shows the title alone.
    is_minor: bool = False
    # The flags that apply the remedy, and what they will give.
    change: str = ""
    type: Literal["finding"] = "finding"


@dataclass
class Chart:
    """One of the general charts. It is drawn only in HTML, and only if there is data for it."""

    name: str
    caption: str
    type: Literal["chart"] = "chart"


@dataclass(frozen=True)
class Bars:
    """How a chart shows the spans of one name."""

    phase: str
    label: str
    colour: Literal["blue", "orange", "green", "purple", "red", "brown"]
    numbered: bool = True


@dataclass
class SpanChart:
    """Spans as bars along the run's clock, with a row for the GPUs and one for each place."""

    name: str
    caption: str
    bars: list[Bars]
    places: list[str]
    type: Literal["span-chart"] = "span-chart"


@dataclass
class TrendChart:
    """One metric, night by night."""

    name: str
    caption: str
    unit: UnitName
    nights: list[str]
    # None for a night that did not measure it.
    values: list[float | None]
    baseline: float | None = None
    # The index of the night on which a change began.
    onset: int | None = None
    type: Literal["trend-chart"] = "trend-chart"


@dataclass
class BarChart:
    """A bar for each label, made of the parts' amounts."""

    name: str
    caption: str
    labels: list[str]
    parts: dict[str, list[float]]
    # What to write at the end of each bar.
    totals: list[str]
    # False where the first part is what was kept.
    is_of_losses: bool = True
    type: Literal["bar-chart"] = "bar-chart"


@dataclass
class LineChart:
    """Some amounts of one unit, along a common axis."""

    name: str
    caption: str
    axis_title: str
    along: list[float]
    unit: UnitName
    # By label. None leaves a gap.
    lines: dict[str, list[float | None]]
    # Stretches of the axis to shade, by label.
    bands: dict[str, list[tuple[float, float]]] = field(default_factory=dict)
    type: Literal["line-chart"] = "line-chart"


AnyChart = Chart | SpanChart | TrendChart | BarChart | LineChart
Block = Annotated[Table | Paragraph | Bullets | FindingCard | AnyChart, Discriminator("type")]


@dataclass
class ReportSection:
    """A section with nothing to show is left out."""

    title: str
    blocks: list[Block]
    _: KW_ONLY
    modelled: bool = False
    on_terminal: bool = True


NOT_KNOWN = "Not known."
Grade = Literal["real", "imitated", "modelled"]
GRADE_TEXTS: dict[Grade, str] = {
    "real": "measured, real code",
    "imitated": "measured, imitated load",
    "modelled": "modelled",
}


@dataclass
class Answer:
    """One line of the first screen. Its lead stands out, and its text goes on from there."""

    question: str
    lead: str
    text: str
    # Where its figure comes from. None if it has no figure.
    grade: Grade | None = None
    tone: Tone = "plain"

    @property
    def source(self) -> str:
        return GRADE_TEXTS[self.grade] if self.grade else ""

    def __str__(self) -> str:
        return " ".join(filter(None, [self.lead, self.text, self.source and f"({self.source})"]))


@dataclass
class Document:
    kind: str
    name: str
    started: str
    verdict: Badge
    headline: list[str]
    notes: list[str] = field(default_factory=list)
    # The few figures to see first: label and value.
    figures: list[tuple[str, str]] = field(default_factory=list)
    sections: list[ReportSection] = field(default_factory=list)
    # They stand first. The headline then gives the details.
    answers: list[Answer] = field(default_factory=list)


def has_content(block: Block) -> bool:
    match block:
        case Table():
            return bool(block.rows)
        case Bullets():
            return bool(block.items)
    return True


def figure_columns(table: Table) -> list[int]:
    """The columns that hold only figures, and so are aligned on the right."""
    columns = enumerate(zip(*table.rows, strict=True))
    return [
        index
        for index, cells in columns
        if index and any(cells) and all(_FIGURE.fullmatch(str(cell)) for cell in cells)
    ]
