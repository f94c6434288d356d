"""A Document on a terminal, cut down to about a screen. Users' names and paths are printed as text, never as markup."""

import shlex
from collections.abc import Iterable, Sequence
from itertools import accumulate

from rich.console import Console
from rich.padding import Padding
from rich.table import Table as Grid
from rich.text import Text

from iobench.base.redact import redact
from iobench.base.units import counted
from iobench.cli.terminal.columns import fitted_widths, wrapped_title
from iobench.reports.outline import outline
from iobench.results.document import (
    Answer,
    Badge,
    Block,
    Bullets,
    Cell,
    Document,
    FindingCard,
    Link,
    Paragraph,
    ReportSection,
    Table,
    figure_columns,
    has_content,
    printable,
)
from iobench.results.files.result import Result
from iobench.runner.output.files import REPORT_FILE

_STYLES = {"good": "bold green", "bad": "bold red", "doubt": "bold yellow", "plain": "cyan"}
_WIDTH_OF_A_FILE = 110
_INDENT = 2
_MOST_FINDINGS = 3
# About three lines.
_MOST_LETTERS_OF_A_LIST = 260
# Assumptions with these words change the figures most, so they are the last to be cut. The first count most.
_OF_SCALE = ("storage scales", "scaled", "slice", "scale")


def console() -> Console:
    shown = Console(markup=False, highlight=False, emoji=False)
    if not shown.is_terminal:
        shown.width = _WIDTH_OF_A_FILE
    return shown


def _text(value: object, style: str = "") -> Text:
    match value:
        case Text():
            return value
        case Badge():
            return _text(value.text.upper(), _STYLES[value.tone])
        case Link():
            return _text(value.text)
    return Text(printable(redact(str(value))), style)


def say(text: object = "", style: str = "", indent: int = 0, wrap: bool = True) -> None:
    line = _text(text, style)
    console().print(Padding(line, (0, 0, 0, indent), expand=False) if indent else line, soft_wrap=not wrap)


def _grid(show_header: bool) -> Grid:
    return Grid(box=None, show_header=show_header, header_style="", padding=(0, 0, 0, _INDENT))


def table(rows: Iterable[Sequence[object]], header: Sequence[object] = (), on_the_right: Sequence[int] = ()) -> None:
    listed = [list(map(_text, row)) for row in rows]
    if not listed:
        return
    grid = _grid(show_header=bool(header))
    for index in range(len(listed[0])):
        title = _text(header[index], "dim") if header else ""
        grid.add_column(title, justify="right" if index in on_the_right else "left", overflow="fold")
    for row in listed:
        grid.add_row(*row)
    console().print(grid)


def _fits_a_terminal(block: Block) -> bool:
    match block:
        case Table():
            return block.on_terminal and has_content(block)
        case Paragraph():
            return block.style != "note"
    return isinstance(block, Bullets | FindingCard) and has_content(block)


def _show_as_line(header: list[str], row: list[Cell]) -> None:
    badges = [_text(cell) for cell in row if isinstance(cell, Badge)]
    pairs = [(title, _text(cell).plain) for title, cell in zip(header, row, strict=True) if not isinstance(cell, Badge)]
    rest = "; ".join(f"{title}: {text}" if title else text for title, text in pairs if text)
    say(Text(" ").join([*badges, Text(rest)]), indent=_INDENT)


def _show_table(block: Table) -> None:
    """One that is too wide for the terminal becomes a line for each row."""
    header = [_text(title).plain for title in block.header]
    used = [index for index in range(len(header)) if any(row[index] for row in block.rows)]
    rows = [[_text(row[index]) for index in used] for row in block.rows]
    columns = [[cell.plain for cell in cells] for cells in zip(*rows, strict=True)]
    widths = fitted_widths([header[index] for index in used], columns, console().width - _INDENT * len(used))
    if widths is None:
        for row in block.rows:
            _show_as_line(header, row)
        return
    grid, figures = _grid(show_header=True), figure_columns(block)
    for index, width in zip(used, widths, strict=True):
        title = Text(wrapped_title(header[index], width), "dim")
        grid.add_column(title, justify="right" if index in figures else "left", width=width)
    for cells in rows:
        grid.add_row(*cells)
    console().print(grid)


def _show_finding(card: FindingCard) -> None:
    cost = f" It costs {card.cost}." if card.cost else ""
    say(Text.assemble(_text(card.severity), _text(f" {card.id}: {card.title}.{cost}")), indent=_INDENT)
    if not card.is_minor:
        say(card.evidence, indent=2 * _INDENT)
        say(f"Fix: {card.remedy}", indent=2 * _INDENT)
        if card.change:
            say(f"Try: {card.change}", indent=2 * _INDENT)


def _show_list(bullets: Bullets) -> None:
    if not bullets.may_be_cut:
        for item in bullets.items:
            say(item, indent=_INDENT)
        return
    ranked = sorted(bullets.items, key=lambda item: [word not in item for word in _OF_SCALE])
    fitting = max(1, sum(length <= _MOST_LETTERS_OF_A_LIST for length in accumulate(map(len, ranked))))
    shown = ranked[:fitting]
    if len(ranked) > fitting:
        shown.append(f"{len(ranked) - fitting} more in the report.")
    say(" ".join(shown), "dim", indent=_INDENT)


def _show_section(section: ReportSection) -> None:
    blocks = list(filter(_fits_a_terminal, section.blocks))
    say(f"{section.title} (modelled)" if section.modelled else section.title, "bold")
    too_many = [block for block in blocks if isinstance(block, FindingCard)][_MOST_FINDINGS:]
    for block in blocks:
        match block:
            case Table():
                _show_table(block)
            case FindingCard() if block not in too_many:
                _show_finding(block)
            case Bullets():
                _show_list(block)
            case Paragraph():
                say(block.text, indent=_INDENT)
    if too_many:
        say(f"{counted(len(too_many), 'more finding')} in the report.", "dim", indent=_INDENT)


def _show_answers(answers: Sequence[Answer]) -> None:
    grid = Grid.grid(padding=(0, _INDENT))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for answer in answers:
        lead = _text(answer.lead, "bold" if answer.tone == "plain" else _STYLES[answer.tone])
        parts = [lead, _text(answer.text), _text(answer.source and f"({answer.source})", "dim")]
        grid.add_row(_text(answer.question, "bold"), Text(" ").join(filter(None, parts)))
    console().print(grid)
    say()


def show(document: Document) -> None:
    if document.answers:
        _show_answers(document.answers)
    for line in document.headline:
        say(line, "" if document.answers else "bold")
    for note in document.notes:
        say(note)
    sections = [
        section for section in document.sections if section.on_terminal and any(map(_fits_a_terminal, section.blocks))
    ]
    if sections:
        say()
        for section in sections:
            _show_section(section)
        say()


def show_verdict(document: Document) -> None:
    say(f"Verdict: {document.verdict.text}.", _STYLES[document.verdict.tone])


def show_result(result: Result) -> None:
    document = outline(result.record)
    resuming = f"--resume {shlex.quote(str(result.folder))}"
    document.notes = [note.replace("--resume FOLDER", resuming) for note in document.notes]
    show(document)
    show_verdict(document)
    for url in result.record.kept:
        say(f"Kept {url}", wrap=False)
    report = result.folder / REPORT_FILE
    if report.exists():
        say(f"Report: {report}", "dim", wrap=False)
