"""CSV, with one row for each number."""

import csv
import io

from iobench.analysis.catalogue import metric_named
from iobench.core.result import Result
from iobench.reports.document import printable
from iobench.reports.scopes import scopes, source

_LABELS = ("test", "repeat", "point", "settings", "epoch", "gpu", "host")


def _text(value: object) -> str:
    """A spreadsheet runs a cell that starts like a formula, even in quotes. An apostrophe makes it text."""
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@＝＋－＠")) else text


def render(result: Result) -> str:
    summary, text = result.summary, io.StringIO()
    # All text is quoted, so that it stays in one cell where the list separator is a semicolon.
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    text.write(",".join(["metric", "value", "unit", "source", "scope", "name", "status", *_LABELS]) + "\n")
    for scope in scopes(summary):
        where = [scope.level, _text(summary.get("name", "")), _text(summary["status"])]
        labels = [scope.labels.get(key, "") for key in _LABELS]
        numbered = [
            int(label) if key in ("repeat", "point", "epoch", "gpu") and label.isdecimal() else _text(label)
            for key, label in zip(_LABELS, labels, strict=True)
        ]
        for name, value in scope.metrics.items():
            metric = metric_named(name)
            unit = metric.unit.name if metric else ""
            number = value if isinstance(value, int | float) else _text(value)
            writer.writerow([_text(name), number, unit, source(name), *where, *numbered])
    return text.getvalue()
