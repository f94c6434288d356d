"""What follows a night's contract: the exports, the comparison, the baseline and the trend."""

import contextlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from iobench.analysis.compare.nights import Tolerances, compare_with_baseline, trends_of
from iobench.base.errors import InputError, IobenchError, RunError
from iobench.base.units import counted, format_share
from iobench.commands.nightly.history import History
from iobench.reports import html, markdown, render
from iobench.reports.outline import comparison as comparison_outline
from iobench.reports.outline import trend
from iobench.reports.verdict import exit_code, verdict_of
from iobench.results.comparison import Comparison
from iobench.results.document import Document
from iobench.results.files.result import Result
from iobench.results.files.writing import replacing
from iobench.runner.output.reopening import load_whole

TREND_FILE = "trend.html"
_EXPORTS = {"markdown": "report.md", "junit": "junit.xml", "csv": "metrics.csv", "prometheus": "metrics.prom"}
_COMPARISON_FILE = "comparison.md"


@dataclass
class Judged:
    result: Result
    exit_code: int
    comparison: Comparison | None = None
    document: Document | None = None
    # What was done with the history, and on which night each change began.
    notes: list[str] = field(default_factory=list)
    onsets: list[str] = field(default_factory=list)
    problem: IobenchError | None = None

    def as_json(self) -> dict[str, Any]:
        comparison = self.comparison.model_dump(mode="json") if self.comparison else None
        return self.result.summary | {"comparison": comparison, "changes_began": self.onsets}


def _write(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def _compare(history: History, tonight: Result, tolerances: Tolerances, judged: Judged) -> None:
    try:
        baseline = load_whole(history.baseline())
        judged.comparison = compare_with_baseline(baseline, load_whole(tonight), tolerances)
    except InputError as error:
        judged.problem, judged.exit_code = error, max(judged.exit_code, error.exit_code)
        return
    judged.exit_code = max(judged.exit_code, int(judged.comparison.verdict != "no regression"))
    judged.document = comparison_outline.outline(judged.comparison)
    regressed = {change.test for change in judged.comparison.changes if change.verdict == "regression"}
    unchanged = {change.test for change in judged.comparison.changes} - regressed
    for section in judged.document.sections:
        section.on_terminal = section.title not in unchanged
    for test in tolerances.limit_tests:
        judged.document.notes.append(f"For {test}, the tolerance is {format_share(tolerances.of(test))}.")
    if (
        set(tolerances.limit_tests) - {change.test for change in judged.comparison.changes}
        and tonight.record.is_complete
    ):
        judged.notes.append("The baseline has no limits to compare with. Add --accept once, to begin a new one.")


def _draw_trend(history: History, verdict: str, tonight: Result, tolerances: Tolerances, judged: Judged) -> None:
    nights = history.nights()
    nights = [night._replace(verdict=verdict) if night.name == tonight.folder.name else night for night in nights]
    finished = [night.summary for night in nights if night.summary.is_complete]
    shown = finished[-1] if finished else tonight.record
    baseline = None
    # One that is missing or damaged is reported where a night is compared with it.
    with contextlib.suppress(InputError):
        baseline = history.baseline().record
    series = trends_of(nights, shown, baseline, judged.comparison, tolerances)
    judged.onsets = trend.onsets(nights, series)
    started = baseline.started if baseline else None
    _write(history.folder / TREND_FILE, html.write(trend.outline(tonight.record.name, nights, series, started)))


def _prune(history: History, keep: int, tonight: Result, judged: Judged) -> None:
    removed, spared = history.prune(keep, tonight.folder)
    if removed:
        judged.notes.append(f"Removed {counted(len(removed), 'old night')}.")
    if spared:
        judged.notes.append(f"These stay, since they are not just as `iobench nightly` left them: {', '.join(spared)}")


def _conclude(
    history: History, tonight: Result, tolerances: Tolerances, accept: bool, keep: int | None, judged: Judged
) -> None:
    for format_, name in _EXPORTS.items():
        _write(tonight.folder / name, render(tonight, format_))
    if history.has_baseline and not accept:
        _compare(history, tonight, tolerances, judged)
    elif judged.exit_code == 0:
        # The baseline then stays, so that a slow decline cannot pass night by night.
        history.accept(tonight.folder)
        judged.notes.append(f"This night is the new baseline, in {history.folder / 'baseline'}")
    verdict = verdict_of(tonight.record).text
    if judged.comparison and judged.comparison.verdict == "regression":
        verdict = "Regression"
    elif judged.problem:
        verdict = "Not compared"
    if keep and tonight.record.is_complete:
        _prune(history, keep, tonight, judged)
    _draw_trend(history, verdict, tonight, tolerances, judged)
    if judged.document:
        judged.document.headline += judged.onsets
        _write(tonight.folder / _COMPARISON_FILE, markdown.write(judged.document))
    history.close_night(tonight.folder, verdict)


def conclude_night(history: History, tonight: Result, tolerances: Tolerances, accept: bool, keep: int | None) -> Judged:
    """With `keep`, only so many nights stay."""
    judged = Judged(tonight, exit_code(tonight.record))
    try:
        _conclude(history, tonight, tolerances, accept, keep, judged)
    except OSError as error:
        judged.problem = RunError(f"cannot update {error.filename or history.folder}: {error.strerror or error}")
        judged.exit_code = RunError.exit_code
    return judged
