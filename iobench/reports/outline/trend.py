"""The page that shows a contract night by night."""

from collections.abc import Sequence

from iobench.analysis.compare.nights import MetricTrend, Night
from iobench.base.units import counted
from iobench.results.document import (
    Badge,
    Block,
    Cell,
    Document,
    Link,
    Paragraph,
    ReportSection,
    Table,
    Tone,
    TrendChart,
)

_MOST_NIGHTS_DRAWN, _MOST_NIGHTS_LISTED = 120, 31
_TONES: dict[str, Tone] = {"Pass": "good", "Regression": "bad", "Fail": "bad", "Did not finish": "bad"}
_DATE_LETTERS, _MINUTE_LETTERS = len("2026-01-31"), len("2026-01-31 03:17")


def _when(started: str | None) -> str:
    return (started or "").replace("T", " ").removesuffix("Z")


def _labels(nights: Sequence[Night]) -> list[str]:
    """As short as still tells them apart."""
    times = [_when(night.summary.started) or night.name for night in nights]
    for letters in (_DATE_LETTERS, _MINUTE_LETTERS):
        if len({time[:letters] for time in times}) == len(times):
            return [time[:letters] for time in times]
    return times


def onsets(nights: Sequence[Night], series: Sequence[MetricTrend]) -> list[str]:
    """A sentence for each change, the regressions first."""
    labels, found = _labels(nights), []
    for one in sorted(series, key=lambda one: bool(one.change and one.change.verdict == "better")):
        if one.change and one.onset is not None:
            way = "better" if one.change.verdict == "better" else "worse"
            values = f"from {one.metric.format(one.change.old)} to {one.metric.format(one.change.new)}"
            began = f"{labels[one.onset]} ({nights[one.onset].name})"
            # The nights before may have been pruned.
            when = "on" if any(value is not None for value in one.values[: one.onset]) else "on or before"
            found.append(f"{one.test}: {one.name} got {way}, {values}. The change began {when} the night of {began}.")
    return found


def _chart(number: int, series: MetricTrend, labels: list[str]) -> list[Block]:
    first = max(0, len(labels) - _MOST_NIGHTS_DRAWN)
    if all(value is None for value in series.values[first:]):
        return []
    onset = None if series.onset is None else max(0, series.onset - first)
    caption = f"{(series.metric.better or '').capitalize()} is better."
    chart = TrendChart(
        f"trend-{number}", caption, series.metric.unit, labels[first:], series.values[first:], series.baseline, onset
    )
    return [Paragraph(series.name, "heading"), chart]


def _nights_table(nights: Sequence[Night], labels: list[str]) -> Table:
    rows: list[list[Cell]] = []
    for night, label in zip(nights, labels, strict=True):
        checks = night.summary.checks
        held = f"{sum(check.verdict == 'pass' for check in checks)} of {len(checks)}"
        rows.append(
            [label, Badge(night.verdict, _TONES.get(night.verdict, "doubt")), held, Link(night.name, night.name)]
        )
    note = f"These are the latest {_MOST_NIGHTS_LISTED}." if len(rows) > _MOST_NIGHTS_LISTED else None
    return Table(["Night, in UTC", "Verdict", "Clauses that held", "Report"], rows[::-1][:_MOST_NIGHTS_LISTED], note)


def outline(
    name: str, nights: Sequence[Night], series: Sequence[MetricTrend], baseline_started: str | None
) -> Document:
    labels = _labels(nights)
    verdict = nights[-1].verdict if nights else "Did not finish"
    quiet = "No headline metric has changed beyond its tolerance." if verdict == "Pass" else "See the latest report."
    document = Document(
        "trend", name, "", Badge(verdict, _TONES.get(verdict, "doubt")), onsets(nights, series) or [quiet]
    )
    document.started = (nights[-1].summary.started or "") if nights else ""
    baseline = f"The baseline is from {_when(baseline_started)} UTC." if baseline_started else "There is no baseline."
    document.notes.append(f"The history has {counted(len(nights), 'night')}. {baseline}")
    sections: dict[str, ReportSection] = {}
    # What changed comes first.
    for number, one in enumerate(sorted(series, key=lambda one: one.change is None)):
        sections.setdefault(one.test, ReportSection(one.test, [])).blocks += _chart(number, one, labels)
    document.sections = [*sections.values(), ReportSection("Nights", [_nights_table(nights, labels)])]
    return document
