"""Fits a table's columns to a terminal without breaking a name or a figure in two."""

from collections.abc import Sequence

from rich.cells import cell_len

# A figure with its unit is no longer than this, and prose reads badly in less.
_NARROWEST_WRAP = 12


def _longest_word(text: str) -> int:
    return max(map(cell_len, text.split()), default=0)


def _least_width(title: str, cells: Sequence[str]) -> int:
    unwrapped = min(_NARROWEST_WRAP, max(map(cell_len, cells)))
    return max(unwrapped, _longest_word(title.replace(".", ". ")), *map(_longest_word, cells))


def fitted_widths(header: Sequence[str], columns: Sequence[Sequence[str]], room: int) -> list[int] | None:
    """Each column's width, or None if they do not fit. Cells wrap between words, and titles also after a dot."""
    widths = list(map(_least_width, header, columns))
    spare = room - sum(widths)
    if spare < 0:
        return None
    for_cells = [max(map(cell_len, cells)) for cells in columns]
    for wanted in (for_cells, list(map(cell_len, header))):
        shortfalls = sorted((max(0, width - widths[index]), index) for index, width in enumerate(wanted))
        for shortfall, index in shortfalls:
            given = min(shortfall, spare)
            widths[index] += given
            spare -= given
    return widths


def wrapped_title(title: str, width: int) -> str:
    return title if _longest_word(title) <= width else title.replace(".", ".\n")
