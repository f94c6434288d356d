"""Runs a contract's tests, repeats included, or goes on with them."""

from collections.abc import Sequence

from iobench.cluster.hosts import Hosts
from iobench.commands.given import Given
from iobench.commands.validate.contract_runs import ContractRuns, folders_of
from iobench.config.contracts import Contract, load_contract
from iobench.results.files.result import CONTRACT_FILE, Result
from iobench.results.summary import ContractSummary
from iobench.runner.output.provenance import Provenance, provenance
from iobench.runner.series import endpoints
from iobench.runner.series.in_subfolders import run_series
from iobench.runner.series.resuming import Earlier, resume_series
from iobench.runner.series.saving import copy_input_files, save_keys
from iobench.runner.session import Session

_COMMENT = "The contract as it ran. `iobench validate` on this file repeats the trial."


def _new(contract: Contract, only: Sequence[str], made_by: Provenance) -> ContractRuns:
    series = ContractRuns(contract, made_by)
    series.choose(only)
    return series


def _reopened(path: str, only: Sequence[str]) -> tuple[ContractRuns, Earlier]:
    earlier = Earlier.open(path, ContractSummary, "validate", CONTRACT_FILE)
    assert isinstance(earlier.summary, ContractSummary)
    series = ContractRuns(load_contract(str(earlier.file)), earlier.provenance)
    series.errors = {test.name: test.error for test in earlier.summary.tests if test.error}
    for number, test in series.tests:
        for folder in folders_of(number, test):
            earlier.load_run(series, folder, test.pattern, f"the test '{test.name}'")
    earlier.check_keeps_all_runs(series)
    series.choose(only)
    return series, earlier


def _check_hosts(series: ContractRuns, hosts: Hosts) -> None:
    for pattern, *_ in series.due.values():
        pattern.check_hosts(min(pattern.hosts or hosts.size, len(set(hosts.names))))


def dry_run(given: Given | None, folder: str | None, only: Sequence[str]) -> ContractRuns:
    """The series that `validate` would run, or that `resume` would go on with in the `folder`."""
    return _new(given.contract(), only, provenance(None)) if given else _reopened(folder or "", only)[0]


async def run_contract(
    session: Session, contract: Contract, out: str | None, only: Sequence[str] = (), keep_going: bool = False
) -> Result | None:
    series = await session.hosts.call_on_root(lambda: _new(contract, only, session.provenance))
    _check_hosts(series, session.hosts)
    await session.check_code(test.pattern for test in contract.tests)
    for caution in contract.cautions:
        session.progress.note(caution)
    series.resolved = await endpoints.resolved(test.pattern for test in contract.tests)
    await session.open_folder(series.so_far(), out)
    if folder := session.folder:
        files = copy_input_files(folder, (test.pattern for test in contract.tests))
        save_keys(folder, CONTRACT_FILE, contract.written_out(files), _COMMENT, session.progress)
    return await run_series(session, series, keep_going)


async def validate(
    session: Session, given: Given, out: str | None, only: Sequence[str] = (), keep_going: bool = False
) -> Result | None:
    return await run_contract(session, await session.hosts.call_on_root(given.contract), out, only, keep_going)


async def resume(session: Session, folder: str, only: Sequence[str], keep_going: bool) -> Result | None:
    series, earlier = await session.hosts.call_on_root(lambda: _reopened(folder, only))
    _check_hosts(series, session.hosts)
    assert isinstance(earlier.summary, ContractSummary)
    tests, before = series.contract.tests, [*(test.name for test in earlier.summary.tests), *earlier.summary.skipped]
    removed = [name for name in before if name not in {test.name for test in tests}]
    return await resume_series(session, series, earlier, [test.pattern for test in tests], keep_going, removed)
