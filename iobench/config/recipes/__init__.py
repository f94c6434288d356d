"""Other tools' recipes, read as patterns. Each tool is a folder here, and registers itself by being there."""

import os
import shlex
from collections.abc import Sequence
from functools import cache

from iobench.base import registry
from iobench.base.errors import InputError
from iobench.config.document import Text, paste_fault
from iobench.config.recipes.recipe import Recipe

# What a web page or a word processor makes of an option's two hyphens.
_DASHES = ("–", "—", "−")


@cache
def _kinds() -> list[type[Recipe]]:
    return [kind for kind in registry.subclasses_in(__name__, Recipe) if kind is not Recipe]


def recipe_in(text: Text) -> Recipe | None:
    return next((kind.of_file(text) for kind in _kinds() if kind.claims(text)), None)


def recipe_of_command(words: Sequence[str]) -> Recipe:
    """The command may also come as one word. What stands before the tool, such as `sudo`, is passed over."""
    try:
        words = shlex.split(words[0]) if len(words) == 1 else words
    except ValueError as error:
        raise InputError(f"the command: {error}. Check its quotes") from None
    # shlex leaves a word behind where a backslash continues the line.
    words = [word.strip() for word in words if word.strip().strip("\\")]
    for place, word in enumerate(words, 1):
        if word.startswith(_DASHES):
            raise InputError(f"the command: word {place} begins with a dash. Retype it as two hyphens (--)")
        if fault := paste_fault(word) or paste_fault(word.partition("=")[2]):
            raise InputError(f"the command, at word {place}: {fault}")
    for at, word in enumerate(words):
        for kind in _kinds():
            if os.path.basename(word) == kind.tool:
                return kind.of_command(words[at + 1 :])
    tools = " or ".join(kind.tool for kind in _kinds())
    raise InputError(f"give one file, or a command of {tools}, as in `iobench convert -- fio --name=a --size=1g`")
