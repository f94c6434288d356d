"""CSV, with one row for each number."""

import csv
import io

from iobench.analysis.metrics.catalogue import Catalogue
from iobench.reports.scopes import identity, scopes
from iobench.results.document import printable
from iobench.results.files.result import Result

_LABELS = ("test", "repeat", "point", "settings", "epoch", "gpu", "host")


def _text(value: object) -> str:
    """A spreadsheet runs a cell that starts like a formula, even in quotes. An apostrophe makes it text."""
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@＝＋－＠")) else text


def render(result: Result) -> str:
    summary, text = result.record, io.StringIO()
    catalogue, origin = Catalogue.of(summary), identity(result)
    # All text is quoted, so that it stays in one cell where the list separator is a semicolon.
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    header = ["metric", "value", "unit", "source", "scope", "name", "status", *_LABELS, *origin, "currency"]
    text.write(",".join(header) + "\n")
    for scope in scopes(summary):
        where = [scope.level, _text(summary.name), _text(summary.status)]
        labels = [scope.labels.get(key, "") for key in _LABELS]
        numbered = [
            int(label) if key in ("repeat", "point", "epoch", "gpu") and label.isdecimal() else _text(label)
            for key, label in zip(_LABELS, labels, strict=True)
        ]
        for name, value in scope.metrics.items():
            metric = catalogue.get(name)
            unit = metric.unit if metric else ""
            last = map(_text, [*origin.values(), catalogue.currencies.get(name) or ""])
            writer.writerow([_text(name), value, unit, catalogue.source(name), *where, *numbered, *last])
    return text.getvalue()
