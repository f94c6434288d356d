"""One night: the contract and the storage's limits, and then the comparison with the history."""

from dataclasses import dataclass, replace
from pathlib import Path

from iobench.analysis.compare.nights import Tolerances
from iobench.base.errors import InputError
from iobench.commands.given import Given
from iobench.commands.nightly.conclusion import Judged, conclude_night
from iobench.commands.nightly.history import History
from iobench.commands.nightly.own_minio import own_minio, with_variables
from iobench.commands.validate.command import run_contract
from iobench.config.contracts import Contract
from iobench.config.nightly import limit_tests, names_a_target, with_limits
from iobench.config.overrides import Setting
from iobench.runner.session import Session
from iobench.runner.storage.abandoned import remove_abandoned

CONTRACT, HISTORY, BUCKET = "nightly", "iobench-results/nightly", "iobench"
LIMITS_TOLERANCE = "40%"
# In seconds, as for `iobench clean`. A night on another host may be alive, though it cannot write to the history.
_STALE_AFTER = 600.0
_MINIO_PROFILE = Setting("target", "minio", "--target")


@dataclass(frozen=True)
class NightOptions:
    history: str
    minio: bool
    endpoint: str | None
    bucket: str | None
    accept: bool
    tolerance: float
    limits_tolerance: float
    keep_nights: int | None


def _tonights_contract(session: Session, given: Given, options: NightOptions) -> Contract:
    """Where no target is named anywhere, it starts a MinIO, which lasts as long as the session."""
    is_alone = session.hosts.size == 1
    if given.source == "-":
        raise InputError("every night needs the same contract. Give a file in place of standard input")
    if given.target and (options.minio or options.endpoint or options.bucket):
        raise InputError("--target names the storage already. Leave out --minio, --endpoint and --bucket")
    if not (options.minio or options.endpoint):
        contract = given.contract()
        if given.target or not is_alone or names_a_target(contract):
            if options.bucket:
                raise InputError(
                    "--bucket is for a MinIO or --endpoint, and the contract names its target. Leave it out"
                )
            return contract
    if not (options.endpoint or is_alone):
        raise InputError("other hosts cannot reach a MinIO on loopback. Give --target or --endpoint")
    bucket = options.bucket or BUCKET
    endpoint = options.endpoint or session.until_closed.enter_context(own_minio(bucket))
    session.until_closed.enter_context(with_variables({"MINIO_ENDPOINT": endpoint, "IOBENCH_BUCKET": bucket}))
    return replace(given, target=_MINIO_PROFILE).contract()


async def _remove_what_killed_nights_left(session: Session, history: History, contract: Contract) -> None:
    """What cannot be removed is no fault of tonight's, so it is only said."""
    nights, patterns = [night.summary for night in history.nights()], [test.pattern for test in contract.tests]
    staying = await remove_abandoned(session.open_targets, nights, patterns, session.progress.note, _STALE_AFTER)
    for problem in staying.values():
        session.progress.note(f"{problem}. `iobench clean` can try again")


async def nightly(session: Session, given: Given, options: NightOptions) -> Judged | None:
    hosts = session.hosts
    history = await hosts.call_on_root(lambda: History(Path(options.history).expanduser()))
    contract = await hosts.call_on_root(lambda: with_limits(_tonights_contract(session, given, options)))
    await session.check_code(test.pattern for test in contract.tests)
    if not limit_tests(contract):
        session.progress.note("No test writes to its target, so the storage's limits are not measured.")
    await hosts.on_root(lambda: _remove_what_killed_nights_left(session, history, contract))
    result = await run_contract(session, contract, str(await hosts.call_on_root(history.new_night)))
    if result is None:
        return None
    tolerances = Tolerances(options.tolerance, options.limits_tolerance, limit_tests(contract))
    return conclude_night(history, result, tolerances, options.accept, options.keep_nights)
