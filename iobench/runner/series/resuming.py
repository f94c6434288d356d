"""`iobench validate --resume`: goes on with a contract from its result folder. No finished run is touched."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from iobench.base.errors import InputError, RunError, StorageError
from iobench.base.log import log
from iobench.base.redact import redact_all
from iobench.base.units import counted
from iobench.commands.validate.command import check_tests, left_out_by, run_tests, so_far
from iobench.commands.validate.contract_runs import ContractRuns, Runs, folders_of
from iobench.config.contracts import Contract, Test, load_contract
from iobench.results.files.result import CONTRACT_FILE, Result, load_result
from iobench.results.summary import Attempt, ContractSummary, Resumption, RunSummary
from iobench.runner.output import files as output
from iobench.runner.output.result_folder import ResultFolder
from iobench.runner.session import Session
from iobench.runner.storage.marked_folder import MarkedFolder

_SET_ASIDE = "unfinished"
# They may differ between a run and its test, and change no figure.
_NOT_COMPARED = ("name", "description", "probes")
_OF_A_PROCESS = ("machine", "pid", "started")


@dataclass(frozen=True)
class Earlier:
    """What the folder holds."""

    folder: Path
    summary: ContractSummary
    contract: Contract
    finished: Runs


def _saved_run(folder: Path) -> RunSummary | None:
    try:
        run = load_result(folder).record
    except InputError:
        return None
    return run if isinstance(run, RunSummary) else None


def _finished_run(folder: Path, test: Test) -> RunSummary | None:
    run = _saved_run(folder)
    if run is None or not run.is_complete:
        return None
    ran, wanted = run.pattern or {}, redact_all(test.pattern.model_dump(mode="json", exclude_none=True))
    if changed := [key for key in ran | wanted if key not in _NOT_COMPARED and ran.get(key) != wanted.get(key)]:
        raise InputError(
            f"{CONTRACT_FILE} has another `{changed[0]}` for the test '{test.name}' than its run in {folder} had; "
            "undo that change, or run the file as a new contract"
        )
    return run


def open_earlier(path: str) -> Earlier:
    result = load_result(path)
    summary, file = result.record, result.folder / CONTRACT_FILE
    if not isinstance(summary, ContractSummary):
        raise InputError(f"--resume: {path} holds a {summary.kind}; give a folder that `iobench validate` wrote")
    if summary.is_running and summary.heartbeat:
        raise InputError(
            f"--resume: process {summary.heartbeat.pid} on {summary.heartbeat.host} is still at work on {path}; "
            "if it was killed, try again in a minute"
        )
    if not file.is_file():
        raise InputError(f"--resume: {path} has no {CONTRACT_FILE}, which iobench 0.1 did not write; run it anew")
    contract, finished = load_contract(str(file)), {}
    for number, test in enumerate(contract.tests, 1):
        for name in folders_of(number, test):
            if run := _finished_run(result.folder / name, test):
                finished[name] = run
    return Earlier(result.folder, summary, contract, finished)


def _state(earlier: Earlier, only: Sequence[str], now: output.Provenance, hosts: int) -> ContractRuns:
    """A test that has begun stays in the result, with its failure, until it is made again."""
    contract, summary = earlier.contract, earlier.summary
    errors = {test.name: test.error for test in summary.tests if test.error}
    runs, begun = {}, set(errors)
    for number, test in enumerate(contract.tests, 1):
        for name in folders_of(number, test):
            if run := earlier.finished.get(name) or _saved_run(earlier.folder / name):
                runs[name] = run
                begun.add(test.name)
    first = output.Provenance(
        started=summary.started or now["started"], command=summary.command or "", versions=summary.versions
    )
    resumption = Resumption(started=now["started"], hosts=hosts, version=now["versions"].get("iobench"))
    return ContractRuns(
        contract,
        first,
        skipped=[name for name in left_out_by(contract, only) if name not in begun],
        runs=runs,
        errors=errors,
        resumed=[*summary.resumed, resumption],
        earlier_attempts=list(summary.earlier_attempts),
    )


def _set_aside(folder: Path) -> Attempt:
    run = _saved_run(folder)
    error = run.error if run and not run.heartbeat else "it was killed"
    names = (f"{_SET_ASIDE}/{folder.name}-attempt-{number}" for number in count(1))
    name = next(name for name in names if not (folder.parent / name).exists())
    try:
        (folder.parent / _SET_ASIDE).mkdir(exist_ok=True)
        folder.rename(folder.parent / name)
    except OSError as failure:
        raise RunError(f"cannot move {folder} aside: {failure.strerror}; make its folder writable") from failure
    return Attempt(folder=name, error=error)


def _is_left_by(marked: MarkedFolder, summary: ContractSummary) -> bool:
    owner = marked.marker.get("owner")
    if not owner:
        return False
    if summary.heartbeat:
        return all(owner.get(key) == getattr(summary.heartbeat, key) for key in _OF_A_PROCESS)
    return any(problem.startswith(f"{marked.url} ") for problem in summary.left_behind)


async def _remove_leftovers(session: Session, earlier: Earlier) -> None:
    """Only the marked folders that the earlier command itself made, and that this host can see."""
    if not (earlier.summary.heartbeat or earlier.summary.left_behind):
        return
    places = (place for test in earlier.contract.tests for place in test.pattern.named_targets().values())
    specs = {(place.target.url, place.target.server): place.target for place in places if place.role != "read-only"}
    for spec in specs.values():
        try:
            found = await MarkedFolder.find(await session.open_targets.connection(spec))
        except StorageError as error:
            # A test that needs this target will say so.
            log.warning("Cannot look for what is left in %s: %s", spec.label, error)
            continue
        for marked in sorted(found, key=lambda one: one.marker.get("levels_made", 0)):
            if _is_left_by(marked, earlier.summary):
                session.progress.note(f"Removing {marked.url}, which the earlier attempt left")
                session.open_targets.leftovers.settle(marked.url, (await marked.remove()).problem)


async def resume_contract(session: Session, path: str, only: Sequence[str], keep_going: bool) -> Result | None:
    hosts = session.hosts
    earlier = await hosts.call_on_root(lambda: open_earlier(path))
    launched, left_out = len(set(hosts.names)), left_out_by(earlier.contract, only)
    state = await hosts.call_on_root(lambda: _state(earlier, only, session.provenance, launched))
    due = {
        folder: test
        for number, test in state.tests
        for folder in folders_of(number, test)
        if folder not in earlier.finished and test.name not in left_out
    }
    if not due and earlier.summary.is_complete:
        session.progress.note("There is nothing left to run.")
        return load_result(earlier.folder) if hosts.is_root else None
    if launched < (used := max((len(run.hosts) for run in earlier.finished.values()), default=0)):
        raise InputError(f"--resume: the trial ran on {used:,} hosts, and now has {launched:,}; launch it as before")
    check_tests(session, list(due.values()))
    for folder, test in due.items():
        state.runs.pop(folder, None)
        state.errors.pop(test.name, None)

    async def take_over() -> None:
        await _remove_leftovers(session, earlier)
        state.earlier_attempts += [
            _set_aside(earlier.folder / name) for name in due if (earlier.folder / name).exists()
        ]
        session.use(folder := ResultFolder(earlier.folder, was_there=True))
        folder.begin(so_far(state))
        if folder.failure:
            raise folder.failure
        session.progress.note(f"Resuming after {counted(len(earlier.finished), 'finished run')}.")

    await hosts.on_root(take_over)
    return await run_tests(session, state, due.keys(), keep_going)
