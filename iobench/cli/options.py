"""The options that several commands share."""

from collections.abc import Callable
from typing import Any

import click

from iobench.base.errors import InputError
from iobench.base.units import parse_share
from iobench.cli.main import Invocation
from iobench.commands.given import Given
from iobench.config.overrides import Setting, parse_setting, parse_value
from iobench.results.files.writing import to_json

target = click.option("--target", metavar="TARGET", help="A folder, URL, target file or shipped profile.")
gpus = click.option("--gpus", metavar="N", help="Simulated GPUs, over all hosts.")
settings = click.option(
    "--set", "settings", metavar="KEY=VALUE", multiple=True, help="Change a key; dotted, repeatable."
)
out = click.option("--out", metavar="FOLDER", help="A new result folder. Default: one under ./iobench-results.")
code = click.option("--code", metavar="FILE", help="Your functions, which the pattern's `code` names. They run as you.")
python = click.option("--python", metavar="PATH", help="The interpreter for --code. Default: iobench's own.")
keep = click.option("--keep", is_flag=True, help="Leave the dataset for later runs.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print only JSON on standard output.")


def parsed(parse: Callable[[object], Any]) -> Callable[[click.Context, click.Parameter, str | None], Any]:
    """A callback that reads an option's value with its unit."""

    def callback(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
        try:
            return None if text is None else parse(text)
        except ValueError as error:
            raise InputError(f"{parameter.opts[0]}: {error}") from None

    return callback


def share(name: str, default: str, text: str) -> Callable[[Any], Any]:
    return click.option(
        name, metavar="SHARE", default=default, show_default=True, callback=parsed(parse_share), help=text
    )


tolerance = share("--tolerance", "10%", "A smaller change never fails.")


def to_settings(texts: tuple[str, ...], gpus: str | None = None) -> tuple[Setting, ...]:
    found = [Setting("gpus", gpus, "--gpus")] if gpus is not None else []
    return (*found, *(Setting(key, parse_value(value), "--set") for key, value in map(parse_setting, texts)))


def given(source: str, target: str | None, gpus: str | None, settings: tuple[str, ...]) -> Given:
    return Given(source, None if target is None else Setting("target", target, "--target"), to_settings(settings, gpus))


def arguments() -> list[str]:
    """Those of this command line, for a result to record."""
    invocation: Invocation = click.get_current_context().obj
    return invocation.arguments


def print_json(value: Any) -> None:
    click.echo(to_json(value), nl=False)
