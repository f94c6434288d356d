"""One run, from its plan to its saved result."""

from functools import partial

from iobench.base.errors import CorruptionError, InputError, RunError
from iobench.patterns.composite import Composite, members_of
from iobench.patterns.pattern import BasePattern, Pattern
from iobench.results.files.measurement_file import save_raw
from iobench.results.measured.raw import RawRun
from iobench.results.summary import RunSummary
from iobench.runner.output.provenance import Provenance
from iobench.runner.output.reopening import analyse
from iobench.runner.output.result_folder import UNFINISHED, ResultFolder
from iobench.runner.pattern_run import PatternRun
from iobench.runner.planning import PlannedRun
from iobench.runner.series.concurrent import ConcurrentRun, save_members
from iobench.runner.series.driver import drive
from iobench.runner.session import Session


def unfinished_run(pattern: BasePattern, provenance: Provenance) -> RunSummary:
    return RunSummary(name=pattern.name, status="failed", error=UNFINISHED, **provenance)


async def run_and_save(
    session: Session, planned: PlannedRun, folder: ResultFolder | None, is_in_series: bool = False
) -> RunSummary | None:
    """Saves the result, whole or partial, without its report. None on other tasks than 0, and after bad input."""
    pattern = planned.pattern
    workloads = [pattern] if isinstance(pattern, Pattern) else [member.pattern for member in members_of(pattern)]
    await session.keep_only([data.identity for one in workloads if (data := one.generated_data())])
    if isinstance(pattern, Composite):
        await drive(session, members := ConcurrentRun(session, pattern, planned, folder))
        raw = members.conclude(session)
    else:
        pattern, raw = await _measure_and_probe(session, planned, folder)
    await session.pool.end_workers()
    summary = None
    if folder and raw:
        summary = analyse(raw, pattern, folder.path)
        if summary.analysis == "none":
            session.hosts.stop(RunError(summary.error))
        # Saved before the clean-up, which a batch system's time limit may cut short.
        saved = folder.save(summary, with_report=False)
        session.progress.tell(lambda watcher: watcher.conclude(saved))
    await (session.drop_all_but_datasets() if is_in_series else session.drop_datasets())
    if folder and raw and summary and summary.analysis != "none":
        save_members(session, folder, raw, pattern, with_reports=True)
    return summary


async def _measure_and_probe(
    session: Session, planned: PlannedRun, folder: ResultFolder | None
) -> tuple[Pattern, RawRun | None]:
    """The measurement is saved before any probe. What stops a probe takes nothing from a run that had finished."""
    assert isinstance(planned.pattern, Pattern)
    hosts, run, raw, is_measured = session.hosts, PatternRun(session, planned.pattern, planned.plan), None, False
    with session.stopping_on_error():
        await run.measure()
        is_measured = True
    if folder and not isinstance(hosts.reason, InputError):
        raw = run.raw_run(planned.notes, session.provenance)
        raw.summary.probed_storage = list(planned.probed)
        raw.summary.end_with(None if run.has_finished else hosts.reason)
        folder.save_measurement(partial(save_raw, folder.path, raw))
    if is_measured:
        with session.stopping_on_error():
            await run.probe(raw)
    if folder and raw and raw.summary.is_complete and isinstance(hosts.reason, CorruptionError):
        # Whenever it shows, no figure of this storage can be trusted.
        raw.summary.end_with(hosts.reason)
        folder.save_measurement(partial(save_raw, folder.path, raw))
    session.uploads_possible |= run.uploads_possible
    return run.pattern, raw
