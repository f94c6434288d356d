"""A series whose runs each have a result of their own, in a subfolder: a sweep, a contract or an explanation."""

from abc import abstractmethod
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from iobench.base.errors import InputError, IobenchError, RunError
from iobench.results.files.result import Result, load_result
from iobench.results.summary import Attempt, Resumption, RunSummary, Summary
from iobench.runner.output.provenance import Provenance
from iobench.runner.output.result_folder import UNFINISHED
from iobench.runner.running import run_and_save, unfinished_run
from iobench.runner.series.driver import Series, Step, drive
from iobench.runner.session import Session

_SET_ASIDE = "unfinished"


class SeriesInSubfolders(Series):
    """Every task has a copy. Only that of task 0 has the runs."""

    def __init__(self, provenance: Provenance) -> None:
        self.provenance = provenance
        # Every run that has a summary, by its folder.
        self.runs: dict[str, RunSummary] = {}
        # Why a step did not finish, by its name.
        self.errors: dict[str, str] = {}
        self.resumed: list[Resumption] = []
        self.earlier_attempts: list[Attempt] = []
        # As a summary has it.
        self.resolved: dict[str, str] = {}

    @abstractmethod
    def all_steps(self) -> Iterator[Step]:
        """With those that had finished before the series was resumed."""

    @abstractmethod
    def summary(self, reason: IobenchError | None) -> Summary:
        """Of the runs so far. `reason` is why they are not all."""

    @property
    def is_whole(self) -> bool:
        return self.has_ended and not self.errors

    def has_finished(self, folder: str) -> bool:
        return folder in self.runs and self.runs[folder].is_complete

    def so_far(self) -> Summary:
        return self.summary(RunError(UNFINISHED))

    def steps(self) -> Iterator[Step]:
        return (step for step in self.all_steps() if not self.has_finished(step.folder))

    async def run(self, session: Session, step: Step) -> None:
        self.errors.pop(step.name, None)
        with session.stopping_on_error():
            await self._run(session, step)
        if not self.has_finished(step.folder):
            self.errors[step.name] = str(session.hosts.reason)

    async def _run(self, session: Session, step: Step) -> None:
        await session.hosts.call_on_root(lambda: self._make_way(session, step))
        folder = session.folder and session.inner_folder(session.folder, step.folder)
        if folder:
            folder.begin(unfinished_run(step.run.pattern, session.provenance))
        summary = await run_and_save(session, step.run, folder, is_in_series=True)
        if folder and summary:
            self.runs[step.folder] = summary
            folder.save(summary, with_report=True)
        elif folder:
            folder.discard()

    def _make_way(self, session: Session, step: Step) -> None:
        assert session.folder
        if (session.folder.path / step.folder).exists():
            self.earlier_attempts.append(_set_aside(session.folder.path / step.folder))
            self.runs.pop(step.folder, None)
            self.save(session)

    def save(self, session: Session) -> None:
        assert session.folder
        session.folder.update(self.so_far())

    def add_what_runs_share(self, summary: Summary) -> None:
        """A host is shown as where it had most GPUs."""
        runs = self.runs.values()
        targets = {
            (target.url, target.endpoint, target.client, target.direct): target
            for run in runs
            for target in run.targets
        }
        hosts = sorted((host for run in runs for host in run.hosts), key=lambda host: host.gpus)
        summary.targets = list(targets.values())
        summary.code = next((run.code for run in runs if run.code), None)
        summary.hosts = list({host.name: host for host in hosts}.values())
        summary.problems = list(dict.fromkeys(problem for run in runs for problem in run.problems))


def saved_run(folder: Path) -> RunSummary | None:
    try:
        run = load_result(folder).record
    except InputError:
        return None
    return run if isinstance(run, RunSummary) else None


def _set_aside(folder: Path) -> Attempt:
    run = saved_run(folder)
    error = run.error if run and not run.heartbeat else "it was killed"
    names = (f"{_SET_ASIDE}/{folder.name}-attempt-{number}" for number in count(1))
    name = next(name for name in names if not (folder.parent / name).exists())
    try:
        (folder.parent / _SET_ASIDE).mkdir(exist_ok=True)
        folder.rename(folder.parent / name)
    except OSError as failure:
        raise RunError(f"cannot move {folder} aside: {failure.strerror}. Make its folder writable") from failure
    return Attempt(folder=name, error=error)


async def run_series(session: Session, series: SeriesInSubfolders, keep_going: bool = False) -> Result | None:
    """In the session's folder, to the end of the command."""
    await drive(session, series, keep_going)
    reason = session.hosts.reason
    has_nothing = isinstance(reason, InputError) and not series.runs and not series.resumed
    if has_nothing or not session.hosts.is_root:
        return await session.finish(None)
    if series.is_whole:
        return await session.finish(series.summary(None))
    return await session.finish(
        series.summary(reason or RunError("a test that failed earlier has not been made again"))
    )
