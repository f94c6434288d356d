"""`iobench validate`: runs each test of a contract, repeats included, and saves the verdicts as it goes."""

import shutil
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO

from iobench.base.errors import InputError, RunError
from iobench.base.units import counted
from iobench.commands.validate.contract_runs import ContractRuns, folders_of
from iobench.config.contracts import Contract, Test
from iobench.config.writing import name_secrets, to_yaml
from iobench.results.files.result import CONTRACT_FILE, Result
from iobench.results.summary import ContractSummary
from iobench.runner import planning
from iobench.runner.output import files as output
from iobench.runner.output.result_folder import UNFINISHED, ResultFolder
from iobench.runner.session import Session


def left_out_by(contract: Contract, only: Sequence[str]) -> list[str]:
    """The names of the tests that `only` does not name. An empty one names all."""
    chosen = {test.name for test in contract.named(only)}
    return [test.name for test in contract.tests if only and test.name not in chosen]


def check_tests(session: Session, tests: Sequence[Test]) -> None:
    hosts = session.hosts
    for test in tests:
        planning.make_plan(test.pattern)
        test.pattern.check_hosts(min(test.pattern.hosts or hosts.size, len(set(hosts.names))))


def _copy(source: Path, copy: BinaryIO) -> None:
    with source.open("rb") as file:
        shutil.copyfileobj(file, copy)


def _save_contract(session: Session, folder: ResultFolder, contract: Contract) -> None:
    paths = dict.fromkeys(path for test in contract.tests for path in test.pattern.input_files().values())
    files = {path: f"input-{number}-{output.slug(path.name)}" for number, path in enumerate(paths, 1)}
    for path, name in files.items():
        folder.add_file(name, partial(_copy, path))
    keys = contract.written_out(files)
    text = to_yaml(keys, "The contract as it ran. `iobench validate` on this file repeats the trial.")
    folder.add_file(CONTRACT_FILE, lambda file: file.write(text.encode(errors="replace")))
    if variables := ", ".join(name_secrets(keys)):
        session.progress.note(f"{CONTRACT_FILE} holds no secrets. To resume or repeat this, export {variables}.")


async def validate_contract(
    session: Session, contract: Contract, out: str | None, only: Sequence[str] = (), keep_going: bool = False
) -> Result | None:
    state = ContractRuns(contract, session.provenance, left_out_by(contract, only))
    check_tests(session, [test for _, test in state.tests])
    for caution in contract.cautions:
        session.progress.note(caution)
    await session.open_folder(ContractSummary, contract.name, out)
    if session.folder:
        _save_contract(session, session.folder, contract)
    folders = {folder for number, test in state.tests for folder in folders_of(number, test)}
    return await run_tests(session, state, folders, keep_going)


def so_far(state: ContractRuns) -> ContractSummary:
    return state.summary().model_copy(update={"error": UNFINISHED})


async def _run_test(session: Session, state: ContractRuns, number: int, test: Test, due: Collection[str]) -> None:
    for repeat, inner in enumerate(folders_of(number, test)):
        if inner not in due:
            continue
        session.progress.note(f"Test {number} of {len(state.contract.tests)}, run {repeat + 1}: {test.name}")
        # One set of probes explains a stall as well as three.
        pattern = test.pattern.model_copy(update={"probes": test.pattern.probes and repeat == 0})
        if run := await session.run(pattern, test.notes, inner):
            state.runs[inner] = run
        if session.hosts.reason and not (run and run.is_complete):
            state.errors[test.name] = str(session.hosts.reason)
        if session.folder:
            session.folder.update(so_far(state))
        if await session.hosts.has_stopped():
            return


async def run_tests(session: Session, state: ContractRuns, due: Collection[str], keep_going: bool) -> Result | None:
    """`due` has the folders of the runs to make."""
    hosts, failures = session.hosts, []
    for number, test in state.tests:
        if await hosts.has_stopped():
            break
        await _run_test(session, state, number, test, due)
        if keep_going and await hosts.has_stopped():
            failures.append(f"{test.name}: {hosts.reason}")
            await session.recover()
            if not hosts.reason:
                session.progress.note(f"Going on without {failures[-1]}")
    if failures:
        hosts.stop(RunError(f"{counted(len(failures), 'test')} failed to run. {'. '.join(failures)}"))
    if isinstance(hosts.reason, InputError) and not state.runs and not state.resumed:
        return await session.finish(None)
    summary = state.summary()
    summary.end_with(
        None if state.is_whole else hosts.reason or RunError("a test that failed earlier has not been made again"),
    )
    return await session.finish(summary)
