"""What a report says, apart from how it looks. Every string in it is plain text, which each format escapes."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

# Controls, lone surrogates and unassigned code points. XML forbids many of them, and none shows as itself.
_UNPRINTABLE = ("Cc", "Cs", "Cn", "Zl", "Zp")
# These reorder the text around them, so a name could make a figure beside it read backwards.
_DIRECTION_MARKS = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


def printable(value: object) -> str:
    """One line, with what cannot be shown written as an escape, such as \\n or \\x1b."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(
        ascii(letter)[1:-1] if letter in _DIRECTION_MARKS or unicodedata.category(letter) in _UNPRINTABLE else letter
        for letter in text
    )


class Badge(NamedTuple):
    text: str
    # "good", "bad", "doubt" or "plain".
    tone: str


class Link(NamedTuple):
    """To the report of a run in a subfolder."""

    text: str
    folder: str


Cell = str | Badge | Link


@dataclass
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str | None = None


@dataclass
class Paragraph:
    text: str
    # "plain", "note", "heading" or "command".
    style: str = "plain"


@dataclass
class Bullets:
    items: Sequence[str]


@dataclass
class Finding:
    severity: Badge
    id: str
    title: str
    cost: str
    evidence: str
    remedy: str


@dataclass
class Chart:
    """Drawn only in HTML, and only if there is data for it."""

    name: str
    caption: str


Block = Table | Paragraph | Bullets | Finding | Chart


@dataclass
class Section:
    title: str
    blocks: list[Any]
    modelled: bool = False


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
    sections: list[Section] = field(default_factory=list)


def has_content(block: Block) -> bool:
    return bool(block.rows if isinstance(block, Table) else block.items if isinstance(block, Bullets) else True)
