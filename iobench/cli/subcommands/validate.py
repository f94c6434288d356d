"""`iobench validate`."""

from collections import Counter
from functools import partial

import click

from iobench.base.errors import InputError
from iobench.base.units import counted, format_size, format_time
from iobench.cli import options
from iobench.cli.hosts import hosts_options
from iobench.cli.launch import launch, showing
from iobench.cli.terminal import documents as terminal
from iobench.cli.watching import Watching, watching_options
from iobench.commands.given import Given
from iobench.commands.validate import command as validation
from iobench.commands.validate.contract_runs import ContractRuns
from iobench.results.files.result import CONTRACT_FILE


@click.command("validate")
@click.argument("contract", required=False)
@options.target
@options.gpus
@options.settings
@click.option("--dry-run", is_flag=True, help="Only check the contract, and show the space and time that it needs.")
@options.out
@click.option("--resume", metavar="FOLDER", help="Go on with the contract in this result folder.")
@click.option("--only", metavar="NAME", multiple=True, help="Run only this test; repeatable.")
@click.option("--keep-going", is_flag=True, help="Go on after a test that fails to run.")
@options.code
@options.python
@options.keep
@watching_options
@hosts_options
@options.as_json
def command(
    contract: str | None,
    target: str | None,
    gpus: str | None,
    settings: tuple[str, ...],
    dry_run: bool,
    out: str | None,
    resume: str | None,
    only: tuple[str, ...],
    keep_going: bool,
    code: str | None,
    python: str | None,
    keep: bool,
    watching: Watching,
    as_json: bool,
) -> int:
    """Run the tests of CONTRACT, a file or a shipped name, and judge each clause.

    --set repeats=N changes the contract. Any other key changes every test.
    """
    if resume is None and contract is None:
        raise InputError("give a contract, or --resume FOLDER. `iobench list` names the shipped ones")
    if resume is not None and any([contract, target, gpus, settings, out]):
        raise InputError(
            "--resume takes all from its folder, so leave out the contract, --target, --gpus, --set and --out. "
            f"To change a test that has not run, edit the folder's {CONTRACT_FILE}"
        )

    def given() -> Given:
        return options.given(contract or "", target, gpus, settings)

    if dry_run:
        _print_needs(validation.dry_run(given() if resume is None else None, resume, only), as_json)
        return 0
    if resume is not None:
        work = partial(validation.resume, folder=resume, only=only, keep_going=keep_going)
        return launch(work, showing(as_json), keep, watching, code, python)
    return launch(
        lambda session: validation.validate(session, given(), out, only, keep_going),
        showing(as_json),
        keep,
        watching,
        code,
        python,
    )


def _print_needs(series: ContractRuns, as_json: bool) -> None:
    contract, runs = series.contract, Counter(step.name for step in series.steps())
    plans = [
        (test, runs[test.name], series.due[test.name].plan.metrics)
        for test in contract.tests
        if test.name in series.due
    ]
    seconds = sum(count * metrics["plan.time"] for _, count, metrics in plans)
    if as_json:
        tests = [
            {"name": test.name, "repeats": count, "metrics": metrics, "require": test.pattern.require}
            for test, count, metrics in plans
        ]
        whole = {"name": contract.name, "repeats": contract.repeats, "metrics": {"plan.time": seconds}}
        options.print_json(whole | {"tests": tests})
        return
    terminal.say(f"{contract.name}: {counted(len(plans), 'test')}, {counted(runs.total(), 'run')}", "bold")
    terminal.table(
        (
            [
                test.name,
                test.pattern.gpus,
                len(test.pattern.require),
                format_size(metrics["plan.space"]),
                format_size(metrics["plan.memory"]),
                count,
                format_time(metrics["plan.time"]),
            ]
            for test, count, metrics in plans
        ),
        ("test", "GPUs", "clauses", "space", "memory", "runs", "a run, at least"),
        on_the_right=range(1, 7),
    )
    terminal.say(f"The total time is at least {format_time(seconds)}.", "bold")
    terminal.say("Writing the datasets, waiting for the storage and any probes come on top of that.")
    if space := max((metrics.get("plan.space_with_versions", 0) for _, _, metrics in plans), default=0):
        terminal.say(f"If buckets keep versions, a test takes up to {format_size(space)} of space.")
    for caution in contract.cautions:
        terminal.say(caution, "bold yellow")
