"""`iobench goodput`."""

from collections.abc import Callable
from typing import Any

import click

from iobench.base.units import parse_time
from iobench.cli import options
from iobench.cli.terminal import documents as terminal
from iobench.commands import goodput
from iobench.config.overrides import Setting
from iobench.reports.outline.goodput import outline
from iobench.results.files.result import load_result


def _time(name: str, text: str) -> Callable[[Any], Any]:
    return click.option(name, metavar="TIME", callback=options.parsed(parse_time), help=text)


@click.command("goodput")
@click.argument("result", required=False)
@_time("--save", "How long a save blocks training. It replaces a result's tiers.")
@_time("--restart", "From a failure until the restore begins. Default: the job's, or 5 min.")
@_time("--mttf", "The job's mean time to failure.")
@_time("--interval", "Compute between saves. Default: the best.")
@options.gpus
@options.settings
@options.as_json
def command(
    result: str | None,
    save: float | None,
    restart: float | None,
    mttf: float | None,
    interval: float | None,
    gpus: str | None,
    settings: tuple[str, ...],
    as_json: bool,
) -> None:
    """Model goodput and the best checkpoint interval, from a saved RESULT or from the options.

    --set changes the keys of `job`, and --gpus its size.
    """
    times = {"restart": restart, "mttf": mttf, "interval": interval}
    flags = [Setting(key, seconds, f"--{key}") for key, seconds in times.items() if seconds is not None]
    saved = load_result(result) if result else None
    model = goodput.model_goodput(saved, save, [*flags, *options.to_settings(settings, gpus)])
    if as_json:
        options.print_json(goodput.as_json(model))
    else:
        terminal.show(outline(model))
