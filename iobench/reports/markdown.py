"""Markdown, for a CI summary or a ticket: the HTML report without its charts."""

import re
from collections.abc import Iterable

from iobench.reports.outline import outline
from iobench.results.document import (
    Badge,
    Block,
    Bullets,
    Cell,
    Document,
    FindingCard,
    Link,
    Paragraph,
    Table,
    has_content,
    printable,
)
from iobench.results.files.result import Result

# An underscore inside a word is no emphasis. The colon, the dot after "www" and "@" would start automatic links.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//|\w+:)|(?<=www)\.", re.IGNORECASE)
_LIST_MARKER = re.compile(r"^(\d+(?=[.)](?:\s|$))|(?=[-+=]))")


def escape(value: object) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(value).strip())


def line(value: object) -> str:
    """Text that starts a line, where it must not become a list or a rule either."""
    return _LIST_MARKER.sub(r"\1\\", escape(value))


def _cell(cell: Cell) -> str:
    if isinstance(cell, Badge):
        return f"**{escape(cell.text.upper())}**"
    return escape(cell.text if isinstance(cell, Link) else cell)


def table(block: Table) -> str:
    def row(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    lines = [row(map(escape, block.header)), row("---" for _ in block.header)]
    lines += [row(map(_cell, cells)) for cells in block.rows]
    return "\n".join(lines) + (f"\n\n{line(block.note)}" if block.note else "")


def _block(block: Block) -> str:
    match block:
        case Table():
            return table(block)
        case Bullets():
            return "\n".join(f"- {line(item)}" for item in block.items)
        case FindingCard():
            parts = {"Evidence": block.evidence, "Cost": block.cost, "Remedy": block.remedy, "Try": block.change}
            details = (f"- {label}: {escape(text.replace('`', ''))}" for label, text in parts.items() if text)
            return f"{_cell(block.severity)} {escape(block.id)}: {escape(block.title)}\n\n" + "\n".join(details)
        case Paragraph(style="command"):
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block.text))])
            return f"{fence}\n{printable(block.text)}\n{fence}"
        case Paragraph():
            return f"### {escape(block.text)}" if block.style == "heading" else line(block.text)
    return ""


def render(result: Result) -> str:
    return write(outline(result.record))


def write(document: Document) -> str:
    parts = [f"# iobench {escape(document.kind)}: {escape(document.name)}", _cell(document.verdict)]
    answers = (f"- **{one.question}:** {escape(str(one).replace('`', ''))}" for one in document.answers)
    parts += filter(None, ["\n".join(answers)])
    parts += map(line, document.headline + document.notes)
    for section in document.sections:
        if blocks := [text for block in section.blocks if has_content(block) and (text := _block(block))]:
            parts += [f"## {escape(section.title)}{' (modelled)' if section.modelled else ''}", *blocks]
    return "\n\n".join(parts) + "\n"
