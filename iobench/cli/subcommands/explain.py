"""`iobench explain`."""

from collections.abc import Awaitable

import click

from iobench.base.units import above_zero, parse_time
from iobench.cli import options
from iobench.cli.hosts import hosts_options
from iobench.cli.launch import launch, showing
from iobench.commands.explain import explain
from iobench.commands.given import Given
from iobench.results.files.result import Result
from iobench.runner.session import Session


@click.command("explain")
@click.argument("recipe")
@click.argument("pattern")
@options.target
@options.gpus
@options.settings
@click.option(
    "--duration",
    metavar="TIME",
    callback=options.parsed(above_zero(parse_time)),
    help="Of the recipe and of each step. Default: the recipe's own.",
)
@click.option("--only", metavar="NAME", help="Of a recipe with several groups, the one to start from.")
@options.out
@hosts_options
@options.as_json
def command(
    recipe: str,
    pattern: str,
    target: str | None,
    gpus: str | None,
    settings: tuple[str, ...],
    duration: float | None,
    only: str | None,
    out: str | None,
    as_json: bool,
) -> int:
    """Go from RECIPE, of fio or warp, to the job in PATTERN one change at a time, and measure each step.

    --gpus and --set change the job. --set recipe.KEY=VALUE, fio.OPTION=VALUE and warp.FLAG=VALUE change the recipe.
    """

    def work(session: Session) -> Awaitable[Result | None]:
        return explain(session, Given(recipe), options.given(pattern, target, gpus, settings), only, duration, out)

    return launch(work, showing(as_json))
