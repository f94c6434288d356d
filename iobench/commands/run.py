"""`iobench run`."""

from iobench.commands.given import Given
from iobench.commands.validate.command import run_contract
from iobench.config.contracts import Contract, contract_of_groups
from iobench.results.files.result import Result
from iobench.runner.planning import PlannedRun
from iobench.runner.running import run_and_save, unfinished_run
from iobench.runner.session import Session


def _load(given: Given) -> Contract | PlannedRun:
    source = given.pattern()
    return contract_of_groups(source) or PlannedRun.of(source.build(), source.notes)


async def run(session: Session, given: Given, out: str | None) -> Result | None:
    """A recipe of several groups runs as a contract does."""
    loaded = await session.hosts.call_on_root(lambda: _load(given))
    if isinstance(loaded, Contract):
        for note in dict.fromkeys(note for test in loaded.tests for note in test.notes):
            session.progress.note(note)
        return await run_contract(session, loaded, out)
    await session.check_code([loaded.pattern])
    await session.open_folder(unfinished_run(loaded.pattern, session.provenance), out)
    for note in loaded.notes:
        session.progress.note(note)
    return await session.finish(await run_and_save(session, loaded, session.folder))
