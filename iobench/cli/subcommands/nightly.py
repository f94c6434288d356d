"""`iobench nightly`."""

import contextlib
import os
from pathlib import Path

import click

from iobench.analysis.compare.nights import Tolerances
from iobench.base.errors import InputError
from iobench.cli import options
from iobench.cli.launch import launch
from iobench.cli.main import complain
from iobench.cli.terminal import documents as terminal
from iobench.cli.watching import Watching, watching_options
from iobench.cluster.launchers import launched
from iobench.commands.nightly.conclusion import TREND_FILE, Judged, conclude_night
from iobench.commands.nightly.history import History
from iobench.commands.nightly.own_minio import own_minio
from iobench.commands.validate.command import validate_contract
from iobench.config.contracts import Contract, load_contract
from iobench.config.nightly import limit_tests, names_a_target, with_limits
from iobench.results.files.result import Result
from iobench.runner.session import Session

_CONTRACT, _BUCKET, _MINIO_PROFILE = "nightly", "iobench", "minio"


def _show(result: Result, judged: Judged, history: History, as_json: bool) -> None:
    if as_json:
        comparison = judged.comparison.model_dump() if judged.comparison else None
        options.print_json(result.summary | {"comparison": comparison, "changes_began": judged.onsets})
    else:
        terminal.show_result(result)
        if judged.document:
            terminal.say()
            terminal.say("Against the baseline", "bold")
            terminal.show(judged.document)
            terminal.show_verdict(judged.document)
        for note in judged.notes:
            terminal.say(note, wrap=False)
        terminal.say(f"Trend: {history.folder / TREND_FILE}", "dim", wrap=False)
    if judged.problem:
        complain(judged.problem)


@click.command("nightly")
@click.argument("contract", required=False)
@click.option(
    "--history",
    "--folder",
    "folder",
    metavar="FOLDER",
    default="iobench-results/nightly",
    show_default=True,
    help="Holds the nights and their baseline.",
)
@options.target
@options.gpus
@options.settings
@click.option("--minio", is_flag=True, help="Start a MinIO, whatever target the contract names.")
@click.option("--endpoint", metavar="URL", help="Use this S3 server in place of a MinIO, with the AWS variables' keys.")
@click.option("--bucket", help=f"Of the MinIO or of --endpoint. Default: {_BUCKET}.")
@click.option("--contract", "named", metavar="CONTRACT", help="The same as the argument.")
@click.option("--accept", is_flag=True, help="Make this night the baseline, if it meets the contract.")
@options.tolerance
@options.share("--limits-tolerance", "40%", "The same for the storage's limits.")
@click.option(
    "--keep-nights",
    metavar="N",
    type=click.IntRange(1),
    help="Remove nights before the latest N that finished.",
)
@watching_options
@options.as_json
def command(
    contract: str | None,
    folder: str,
    target: str | None,
    gpus: str | None,
    settings: tuple[str, ...],
    minio: bool,
    endpoint: str | None,
    bucket: str | None,
    named: str | None,
    accept: bool,
    tolerance: float,
    limits_tolerance: float,
    keep_nights: int | None,
    watching: Watching,
    as_json: bool,
) -> int:
    """Run CONTRACT and measure the storage's limits, compare them with the baseline, and write trend.html.

    Exits with 1 if a clause does not pass, or the night is worse than the baseline. CONTRACT is `nightly` unless one is
    given. Where no target is named anywhere, it runs on a MinIO that it starts.
    """
    if contract and named:
        raise InputError("the contract is given twice; leave out --contract")
    source, history = contract or named or _CONTRACT, History(Path(folder).expanduser())
    if source == "-":
        raise InputError("every night needs the same contract; give a file in place of standard input")
    if target and (minio or endpoint or bucket):
        raise InputError("--target names the storage already; leave out --minio, --endpoint and --bucket")

    def load(target: str | None) -> Contract:
        return load_contract(source, options.to_target(target), options.to_settings(settings, gpus))

    is_alone = launched()[1] == 1
    on_minio = minio or bool(endpoint) or (target is None and is_alone and not names_a_target(load(None)))
    if bucket and not on_minio:
        raise InputError("--bucket is for a MinIO or --endpoint, and the contract names its target; leave it out")
    if on_minio and not endpoint and not is_alone:
        raise InputError("other hosts cannot reach a MinIO on loopback; give --target or --endpoint")
    of_limits: list[str] = []

    async def work(session: Session) -> Result | None:
        tonight = await session.hosts.call_on_root(lambda: with_limits(load(_MINIO_PROFILE if on_minio else target)))
        of_limits.extend(limit_tests(tonight))
        if not of_limits:
            session.progress.note("No test writes to its target, so the storage's limits are not measured.")
        return await validate_contract(session, tonight, str(await session.hosts.call_on_root(history.new_night)))

    def show(result: Result | None) -> int:
        assert result
        judged = conclude_night(
            history, result, Tolerances(tolerance, limits_tolerance, of_limits), accept, keep_nights
        )
        _show(result, judged, history, as_json)
        return judged.exit_code

    with contextlib.ExitStack() as until_the_end:
        if on_minio:
            bucket = bucket or _BUCKET
            endpoint = endpoint or until_the_end.enter_context(own_minio(bucket))
            os.environ |= {"MINIO_ENDPOINT": endpoint, "IOBENCH_BUCKET": bucket}
        return launch(work, show, watching=watching)
