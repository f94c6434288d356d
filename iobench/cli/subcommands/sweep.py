"""`iobench sweep`."""

import click

from iobench.base.errors import InputError
from iobench.cli import options
from iobench.cli.launch import launch, showing
from iobench.commands.sweep.command import Sweep, run_sweep
from iobench.config.overrides import parse_setting
from iobench.results.files.result import Result
from iobench.runner.session import Session


@click.command("sweep")
@click.argument("pattern")
@click.option("--vary", metavar="KEY=A,B,C", multiple=True, help="Values to try for a key; repeat it for a grid.")
@click.option("--max-gpus", is_flag=True, help="Find the most GPUs, up to `gpus`, that meet `require`.")
@options.target
@options.gpus
@options.settings
@options.out
@options.keep
@options.as_json
def command(
    pattern: str,
    vary: tuple[str, ...],
    max_gpus: bool,
    target: str | None,
    gpus: str | None,
    settings: tuple[str, ...],
    out: str | None,
    keep: bool,
    as_json: bool,
) -> int:
    """Run PATTERN many times on one prepared dataset, and show where the storage stops scaling."""

    def load() -> Sweep:
        if bool(vary) == max_gpus:
            raise InputError("give either --vary KEY=A,B,C or --max-gpus")
        grid: dict[str, list[str]] = {}
        for key, text in (parse_setting(text, "--vary") for text in vary):
            values = [value.strip() for value in text.split(",")]
            if key in grid or not all(values):
                raise InputError(
                    f"--vary {key}: give each key once, with its values apart by commas, as in readers=2,4"
                )
            grid[key] = values
        return Sweep(options.pattern_source(pattern, target, gpus, settings), grid).checked()

    async def work(session: Session) -> Result | None:
        return await run_sweep(session, await session.hosts.call_on_root(load), out)

    return launch(work, showing(as_json), keep)
