"""`iobench nightly`."""

from collections.abc import Awaitable
from functools import partial

import click

from iobench.base.errors import InputError
from iobench.cli import options
from iobench.cli.hosts import hosts_options
from iobench.cli.launch import launch
from iobench.cli.main import complain
from iobench.cli.terminal import documents as terminal
from iobench.cli.watching import Watching, watching_options
from iobench.commands.nightly.command import BUCKET, CONTRACT, HISTORY, LIMITS_TOLERANCE, NightOptions, nightly
from iobench.commands.nightly.conclusion import TREND_FILE, Judged
from iobench.runner.session import Session


def _show(as_json: bool, judged: Judged | None) -> int:
    assert judged
    if as_json:
        options.print_json(judged.as_json())
    else:
        if judged.comparison and judged.comparison.verdict == "regression":
            # Tonight's own answers know nothing of the baseline.
            terminal.say("Tonight is worse than the baseline. The comparison follows tonight's result.", "bold red")
            terminal.say()
        terminal.show_result(judged.result)
        if judged.document:
            terminal.say()
            terminal.say("Against the baseline", "bold")
            terminal.show(judged.document)
            terminal.show_verdict(judged.document)
        for note in judged.notes:
            terminal.say(note, wrap=False)
        terminal.say(f"Trend: {judged.result.folder.parent / TREND_FILE}", "dim", wrap=False)
    if judged.problem:
        complain(judged.problem)
    return judged.exit_code


@click.command("nightly")
@click.argument("contract", required=False)
@click.option(
    "--history",
    "--folder",
    "folder",
    metavar="FOLDER",
    default=HISTORY,
    show_default=True,
    help="Holds the nights and their baseline.",
)
@options.target
@options.gpus
@options.settings
@click.option("--minio", is_flag=True, help="Start a MinIO, whatever target the contract names.")
@click.option("--endpoint", metavar="URL", help="Use this S3 server in place of a MinIO, with the AWS variables' keys.")
@click.option("--bucket", help=f"Of the MinIO or of --endpoint. Default: {BUCKET}.")
@click.option("--contract", "named", metavar="CONTRACT", help="The same as the argument.")
@click.option("--accept", is_flag=True, help="Make this night the baseline, if it meets the contract.")
@options.tolerance
@options.share("--limits-tolerance", LIMITS_TOLERANCE, "The same for the storage's limits.")
@click.option(
    "--keep-nights",
    metavar="N",
    type=click.IntRange(1),
    help="Remove nights before the latest N that finished.",
)
@options.code
@options.python
@watching_options
@hosts_options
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
    code: str | None,
    python: str | None,
    watching: Watching,
    as_json: bool,
) -> int:
    """Run CONTRACT and measure the storage's limits, compare them with the baseline, and write trend.html.

    Exits with 1 if a clause does not pass, or the night is worse than the baseline. CONTRACT is `nightly` unless one is
    given. Where no target is named anywhere, it runs on a MinIO that it starts.
    """
    if contract and named:
        raise InputError("the contract is given twice. Leave out --contract")
    night = NightOptions(folder, minio, endpoint, bucket, accept, tolerance, limits_tolerance, keep_nights)

    def work(session: Session) -> Awaitable[Judged | None]:
        return nightly(session, options.given(contract or named or CONTRACT, target, gpus, settings), night)

    return launch(work, partial(_show, as_json), watching=watching, code=code, python=python)
