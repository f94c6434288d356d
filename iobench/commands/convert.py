"""`iobench convert`."""

import os
import re
from dataclasses import replace
from pathlib import Path

from iobench.base.errors import InputError
from iobench.config.dlio.export import pattern_text
from iobench.config.dlio.workload import is_dlio
from iobench.config.overrides import Setting
from iobench.config.patterns import PatternSource, open_pattern, recipe_source
from iobench.config.recipe_export import recipe_text
from iobench.config.recipes import recipe_of_command


def _open(words: tuple[str, ...]) -> PatternSource:
    first = words[0]
    if len(words) == 1 and (os.path.exists(first) or not re.search(r"\s-|\bfio\s", first)):
        return open_pattern(first)
    recipe = recipe_of_command(words)
    return recipe_source(recipe, recipe.tool)


def _text(source: PatternSource) -> str:
    if any(setting.may_hold_target for setting in source.settings):
        raise InputError("--set: a target may hold secrets, so convert writes none. Give --target to `iobench run`")
    if source.recipe:
        return recipe_text(source)
    if not is_dlio(source.document.data):
        raise InputError(
            f"{source.document.name} is no DLIO workload, and no recipe of fio or warp. Give one of those files"
        )
    source.build()
    return pattern_text(source.written_out().data, Path(source.document.name).name, source.notes)


def convert(words: tuple[str, ...], settings: tuple[Setting, ...]) -> tuple[str, bool]:
    """`words` name a file, or are a command line. Gives the new file's text, and whether that is a contract."""
    source = replace(_open(words), settings=settings)
    return _text(source), bool(source.groups())
