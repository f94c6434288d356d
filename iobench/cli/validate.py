"""`iobench validate`."""

import click

from iobench.base.units import counted, format_size, format_time
from iobench.cli import options, terminal
from iobench.cli.launch import launch, showing
from iobench.config.contracts import Contract, load_contract
from iobench.results.result import Result
from iobench.runner.planning import make_plan
from iobench.runner.session import Session
from iobench.runner.validation import validate_contract


@click.command("validate")
@click.argument("contract")
@options.target
@options.gpus
@options.settings
@click.option("--dry-run", is_flag=True, help="Only check the contract, and show what its tests need.")
@options.out
@options.keep
@options.as_json
def command(
    contract: str,
    target: str | None,
    gpus: str | None,
    settings: tuple[str, ...],
    dry_run: bool,
    out: str | None,
    keep: bool,
    as_json: bool,
) -> int:
    """Run the tests of CONTRACT, a file or a shipped name, and judge each clause.

    --set repeats=N changes the contract. Any other key changes every test.
    """

    def load() -> Contract:
        return load_contract(contract, options.to_target(target), options.to_settings(settings, gpus))

    async def work(session: Session) -> Result | None:
        return await validate_contract(session, await session.hosts.call_on_root(load), out)

    if dry_run:
        _print_needs(load(), as_json)
        return 0
    return launch(work, showing(as_json), keep)


def _print_needs(contract: Contract, as_json: bool) -> None:
    plans = [(test, make_plan(test.pattern).metrics) for test in contract.tests]
    if as_json:
        tests = [{"name": test.name, "metrics": metrics, "require": test.pattern.require} for test, metrics in plans]
        options.print_json({"name": contract.name, "repeats": contract.repeats, "tests": tests})
        return
    terminal.say(f"{contract.name}: {counted(len(plans), 'test')}, {counted(contract.repeats, 'run')} of each", "bold")
    terminal.table(
        (
            [
                test.name,
                test.pattern.gpus,
                len(test.pattern.require),
                format_size(metrics["plan.space"]),
                format_size(metrics["plan.memory"]),
                format_time(metrics["plan.time"]),
            ]
            for test, metrics in plans
        ),
        ("test", "GPUs", "clauses", "space", "memory", "a run, at least"),
        on_the_right=range(1, 6),
    )
