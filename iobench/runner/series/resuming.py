"""Goes on with a series from its result folder. No finished run is touched."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from iobench.base.errors import InputError
from iobench.base.units import counted
from iobench.patterns.pattern import BasePattern
from iobench.patterns.registry import as_stored, with_todays_keys
from iobench.results.files.result import Result, load_result
from iobench.results.summary import ResumableSummary, Resumption
from iobench.runner.output.provenance import Provenance
from iobench.runner.output.result_folder import ResultFolder
from iobench.runner.series import endpoints
from iobench.runner.series.in_subfolders import SeriesInSubfolders, run_series, saved_run
from iobench.runner.session import Session
from iobench.runner.storage.abandoned import remove_abandoned

# They may differ between a run and its pattern, and change no figure.
_NOT_COMPARED = ("name", "description", "probes")


@dataclass(frozen=True)
class Earlier:
    """The result of the command that is to go on."""

    folder: Path
    summary: ResumableSummary
    # It says what the series runs.
    file: Path

    @classmethod
    def open(cls, path: str, kind: type[ResumableSummary], command: str, file: str) -> "Earlier":
        result = load_result(path)
        summary = result.record
        if not isinstance(summary, kind):
            raise InputError(f"--resume: {path} holds a {summary.kind}. Give a folder that `iobench {command}` wrote")
        if summary.is_running and summary.heartbeat:
            raise InputError(
                f"--resume: process {summary.heartbeat.pid} on {summary.heartbeat.host} is still at work on {path}. "
                "If it was killed, try again in a minute"
            )
        if not (result.folder / file).is_file():
            raise InputError(f"--resume: {path} has no {file}, which earlier releases did not write. Run it anew")
        return cls(result.folder, summary, result.folder / file)

    @property
    def provenance(self) -> Provenance:
        summary = self.summary
        return Provenance(started=summary.started or "", command=summary.command, versions=summary.versions)

    def load_run(self, series: SeriesInSubfolders, folder: str, pattern: BasePattern, what: str) -> None:
        """Give the series this run, if it has begun. One that has finished must be of that very pattern."""
        if (run := saved_run(self.folder / folder)) is None:
            return
        series.runs[folder] = run
        ran, wanted = with_todays_keys(run.pattern or {}), as_stored(pattern)
        changed = [key for key in ran | wanted if key not in _NOT_COMPARED and ran.get(key) != wanted.get(key)]
        if changed and run.is_complete:
            raise InputError(
                f"{self.file.name} has another `{changed[0]}` for {what} than its run in {self.folder / folder} had. "
                f"Undo that change, or run it as a new {self.summary.kind}"
            )

    def check_keeps_all_runs(self, series: SeriesInSubfolders) -> None:
        """Once all its runs are loaded. One that is dropped would take its verdict with it."""
        for folder in sorted(path for path in self.folder.iterdir() if path.name not in series.runs):
            if folder.is_dir() and (run := saved_run(folder)):
                raise InputError(
                    f"{self.file.name} no longer has the run of '{run.name}' in {folder}. Undo the change that "
                    f"removed, renamed or moved it, or run it as a new {self.summary.kind}"
                )


async def resume_series(
    session: Session,
    series: SeriesInSubfolders,
    earlier: Earlier,
    patterns: Sequence[BasePattern],
    keep_going: bool = False,
    removed: Sequence[str] = (),
) -> Result | None:
    """`series` has the earlier runs. What they left is looked for in the targets of the `patterns`."""
    hosts, now = session.hosts, session.provenance
    if earlier.summary.is_complete and await hosts.call_on_root(lambda: next(series.steps(), None) is None):
        session.progress.note("There is nothing left to run.")
        return load_result(earlier.folder) if hosts.is_root else None
    finished, launched = [run for run in series.runs.values() if run.is_complete], len(set(hosts.names))
    await session.check_code(patterns)
    if (code := session.users_code) and any(run.code and run.code.sha256 != code.sha256 for run in finished):
        raise InputError("--code: this is not the file that the finished runs had. Give that one, or run all anew")
    if launched < (used := max((len(run.hosts) for run in finished), default=0)):
        raise InputError(f"--resume: the trial ran on {used:,} hosts, and now has {launched:,}. Launch it as before")

    async def check_endpoints() -> None:
        found = await endpoints.resolved(patterns)
        endpoints.check_unchanged(found, earlier.summary.resolved, series.runs.values())
        series.resolved = found

    await hosts.each(check_endpoints())
    version = now["versions"].get("iobench")
    resumption = Resumption(started=now["started"], hosts=launched, version=version, removed=list(removed))
    series.resumed = [*earlier.summary.resumed, resumption]
    series.earlier_attempts = list(earlier.summary.earlier_attempts)

    async def take_over() -> None:
        # The user has said that the earlier command is over.
        staying = await remove_abandoned(
            session.open_targets, [earlier.summary], patterns, session.progress.note, stale_after=0.0
        )
        for url, problem in staying.items():
            session.open_targets.leftovers.settle(url, problem)
        session.use(folder := ResultFolder(earlier.folder, was_there=True))
        folder.begin(series.so_far())
        if folder.failure:
            raise folder.failure
        session.progress.note(f"Resuming after {counted(len(finished), 'finished run')}.")

    await hosts.on_root(take_over)
    return await run_series(session, series, keep_going)
