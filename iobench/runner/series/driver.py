"""The one loop behind a sweep, a contract, a night, an explanation and a run of several jobs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from iobench.base.errors import RunError, one_a_line
from iobench.base.units import counted
from iobench.runner.planning import PlannedRun
from iobench.runner.session import Session


class Step(NamedTuple):
    # Repeats of one test share it.
    name: str
    # What the user is told as it begins, if anything.
    title: str
    folder: str
    run: PlannedRun
    # True if it must not find in a cache what an earlier step has read.
    needs_new_data: bool = False


class Series(ABC):
    # True once there is no further step. Only task 0 can tell.
    has_ended = False

    @abstractmethod
    def steps(self) -> Iterator[Step]:
        """On task 0. A step is asked for once the one before it has run, and so may depend on that."""

    @abstractmethod
    async def run(self, session: Session, step: Step) -> None:
        """On all tasks. A run that fails stops the hosts, and need not raise."""

    @abstractmethod
    def save(self, session: Session) -> None:
        """On task 0, after each step: what is known so far, in case the command is killed."""


async def drive(session: Session, series: Series, keep_going: bool = False) -> None:
    """With `keep_going`, a step that fails ends only the steps of its name. The hosts are then stopped at the end."""
    hosts, failures = session.hosts, dict[str, str]()
    steps = (step for step in series.steps() if step.name not in failures)
    upcoming: Step | None = None

    def look_ahead() -> None:
        nonlocal upcoming
        if hosts.is_root:
            with session.stopping_on_error():
                upcoming = next(steps, None)
                series.has_ended = upcoming is None

    look_ahead()
    while not await hosts.has_stopped() and (step := (await hosts.gather(upcoming)).get(0)):
        with session.stopping_on_error():
            await _run(session, series, step)
        if keep_going and await hosts.has_stopped():
            failures[step.name] = f"{step.name}: {hosts.reason}"
        look_ahead()
        if hosts.is_root:
            with session.stopping_on_error():
                series.save(session)
        if step.name in failures:
            await session.recover()
            if not hosts.reason:
                session.progress.note(f"Going on without {failures[step.name]}")
    if failures:
        hosts.stop(RunError(one_a_line([f"{counted(len(failures), 'test')} failed to run", *failures.values()])))


async def _run(session: Session, series: Series, step: Step) -> None:
    if step.title:
        session.progress.note(step.title)
    if step.needs_new_data:
        await session.drop_datasets()
    await series.run(session, step)
