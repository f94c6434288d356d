"""Opens a saved result for reading, and analyses a run whose analysis failed or never began."""

import os
import shlex
from pathlib import Path

from iobench.analysis.guard import Guard
from iobench.analysis.hooks import AnalysisHooks
from iobench.analysis.metrics.catalogue import Catalogue
from iobench.analysis.run import Run
from iobench.analysis.summary import present, summarize
from iobench.base.faults import explain
from iobench.base.log import log_error
from iobench.patterns.registry import installed_definitions, restore_pattern, with_todays_keys
from iobench.results.files.measurement_file import MEASUREMENT_FILE, load_raw
from iobench.results.files.migration import is_from_first_release
from iobench.results.files.result import SUMMARY_FILE, Result, load_result
from iobench.results.loaded import LoadedResult
from iobench.results.measured.measurement import Measurement
from iobench.results.measured.raw import RawRun
from iobench.results.summary import ContractSummary, MeasuredSummary, RunSummary

_KILLED = "Its data may be left, as the run was killed before it cleaned up"


def analyse(raw: RawRun, hooks: AnalysisHooks, folder: Path) -> RunSummary:
    """If the whole analysis fails, the summary says so, and how to try again."""
    try:
        return summarize(raw, hooks)
    except Exception as error:
        fault = explain(error)
        log_error(fault)
    retry = f"`iobench report {shlex.quote(str(folder))}` analyses the saved measurement again"
    return raw.summary.model_copy(
        update={"status": "failed", "error": f"the analysis failed. The cause: {fault}. {retry}"}
    )


def with_pattern_texts(result: Result) -> Result:
    """A result of iobench 0.1 holds no definitions, headline or sections. Its pattern supplies them."""
    if not is_from_first_release(result.summary):
        return result
    summary = result.record.model_copy(update={"definitions": installed_definitions()})
    if isinstance(summary, RunSummary):
        spans_alone = Measurement.empty(range(0))
        spans_alone.spans = summary.spans
        hosts = [gpu.host for gpu in summary.per_gpu]
        run = Run(spans_alone, hosts, summary.workload, Catalogue(summary.definitions), metrics=summary.metrics)
        guard = Guard()
        present(summary, run, restore_pattern(summary.pattern or {}) or AnalysisHooks(), guard)
        summary.problems = guard.problems
    return Result(result.folder, result.summary, summary)


def open_result(folder: str | os.PathLike[str] | Result) -> Result:
    return with_pattern_texts(folder if isinstance(folder, Result) else load_result(folder))


def load_whole(result: Result) -> LoadedResult:
    """For a comparison. Its patterns have today's keys, so that two releases' defaults are no difference."""
    folder, summary = result.folder, result.record.model_copy(deep=True)
    tests = summary.tests if isinstance(summary, ContractSummary) else []
    summary.pattern = summary.pattern and with_todays_keys(summary.pattern)
    for test in tests:
        test.pattern = test.pattern and with_todays_keys(test.pattern)
    inner = [repeat.folder for test in tests for repeat in test.runs if repeat.status == "complete"]
    tables = {}
    if isinstance(summary, MeasuredSummary):
        inner = [member.scope for member in summary.members]
        tables = {name: result.table(name) for name in ("timeline", "histograms")}
    parts = {name: load_whole(load_result(folder / name)) for name in inner if (folder / name / SUMMARY_FILE).is_file()}
    return LoadedResult(folder, folder.resolve(), summary, parts=parts, **tables)


def _awaits_analysis(result: Result) -> bool:
    summary = result.record
    is_incomplete = isinstance(summary, RunSummary) and summary.analysis != "whole"
    return is_incomplete and not summary.is_running and (result.folder / MEASUREMENT_FILE).is_file()


def analysed_again(folder: str) -> Result | None:
    """The result from its saved measurement. None where the saved summary is as good."""
    path = Path(folder).expanduser()
    has_only_measurement = (path / MEASUREMENT_FILE).is_file() and not (path / SUMMARY_FILE).exists()
    saved = None if has_only_measurement else load_result(path)
    if saved and not _awaits_analysis(saved):
        return None
    path = saved.folder if saved else path
    raw = load_raw(path)
    pattern = restore_pattern(raw.summary.pattern or {})
    if saved and isinstance(saved.record, RunSummary):
        if pattern is None and saved.record.analysis == "partial":
            return None
        # What happened after the measurement was saved.
        raw.summary.probes, raw.summary.kept = saved.record.probes, saved.record.kept
        raw.summary.probed_storage = saved.record.probed_storage
        raw.summary.left_behind = saved.record.left_behind or ([_KILLED] if saved.record.heartbeat else [])
    summary = summarize(raw, pattern or AnalysisHooks())
    if pattern is None:
        summary.analysis = "partial"
        summary.problems.append("Its pattern is not installed as it was, so only the general analysis is here.")
    return Result.of(path, summary)
