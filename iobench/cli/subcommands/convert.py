"""`iobench convert`."""

import os
import re
from dataclasses import replace
from pathlib import Path

import click

from iobench.base.errors import InputError
from iobench.cli import options
from iobench.commands.new_file import write_file
from iobench.config.dlio.export import pattern_text
from iobench.config.dlio.workload import is_dlio
from iobench.config.patterns import PatternSource, open_pattern, recipe_source
from iobench.config.recipe_export import recipe_text
from iobench.config.recipes import recipe_of_command


def _open(words: tuple[str, ...]) -> PatternSource:
    first = words[0]
    if len(words) == 1 and (os.path.exists(first) or not re.search(r"\s-", first)):
        return open_pattern(first)
    recipe = recipe_of_command(words)
    return recipe_source(recipe, recipe.tool)


def _text(source: PatternSource) -> str:
    if any(setting.may_hold_target for setting in source.settings):
        raise InputError("--set: a target may hold secrets, so convert writes none; give --target to `iobench run`")
    if source.recipe:
        return recipe_text(source)
    if not is_dlio(source.document.data):
        raise InputError(
            f"{source.document.name} is no DLIO workload, and no recipe of fio or warp; give one of those files"
        )
    source.build()
    return pattern_text(source.written_out().data, Path(source.document.name).name, source.notes)


@click.command("convert")
@click.argument("words", metavar="FILE | -- COMMAND...", nargs=-1, required=True)
@options.gpus
@options.settings
@click.option("--out", metavar="FILE", help="A new file for the pattern. Default: standard output.")
def command(words: tuple[str, ...], gpus: str | None, settings: tuple[str, ...], out: str | None) -> None:
    """Write a DLIO workload, or a recipe of fio or warp, as a pattern. What does not carry over is in its comments.

    A command line follows `--`, as in `iobench convert -- fio --name=a --rw=randread --size=1g`. It is never run.
    """
    source = replace(_open(words), settings=options.to_settings(settings, gpus))
    text = _text(source)
    if out is None:
        click.echo(text, nl=False)
        return
    write_file(out, text)
    click.echo(f"Wrote {out}. Next: iobench {'validate --dry-run' if source.groups() else 'plan'} {out}", err=True)
