"""warp's YAML, also inside Helm values, and its command lines."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Self

from iobench.config.document import Text
from iobench.config.recipes.recipe import IGNORED, NEVER_USED, Group, Option, Recipe
from iobench.config.recipes.warp import flags, reading
from iobench.config.recipes.warp.translation import Benchmark

_VARIABLE = "var."
_OWN_KEY = re.compile(r"""(?mi)^[ \t{]*["']?(warp|configFile|warpConfiguration)["']?[ \t]*:""")
_KEY_OF_IOBENCH = re.compile(r"""(?mi)^["']?(pattern|tests)["']?[ \t]*:""")


class WarpRecipe(Recipe):
    tool = "warp"

    def __init__(self, name: str, read: Callable[[Mapping[str, str]], list[Option]]) -> None:
        """`read` takes the values of a template's variables."""
        super().__init__(name)
        self._read = read

    @classmethod
    def claims(cls, text: Text) -> bool:
        return bool(_OWN_KEY.search(text.content)) and not _KEY_OF_IOBENCH.search(text.content)

    @classmethod
    def of_file(cls, text: Text) -> Self:
        return cls(text.name, partial(reading.options_of_file, text))

    @classmethod
    def of_command(cls, arguments: Sequence[str]) -> Self:
        return cls(reading.COMMAND, partial(_of_command, list(arguments)))

    def groups(self, changes: Sequence[Option]) -> list[Group]:
        variables = {
            one.name.removeprefix(_VARIABLE): one.value or "" for one in changes if one.name.startswith(_VARIABLE)
        }
        changed = [flags.known(one) for one in changes if not one.name.startswith(_VARIABLE)]
        given = {option.name: option for option in [*self._read(variables), *changed]}
        group = Benchmark(given, self.name).group()
        # warp's sample files list every option, and most as off.
        in_use = {name for name, option in given.items() if option.value != "false"} - {"api"}
        group.notes += self.listed(
            {NEVER_USED: in_use & flags.PLACES, IGNORED: in_use - flags.PLACES - flags.TRANSLATED}
        )
        return [group]


def _of_command(arguments: list[str], variables: Mapping[str, str]) -> list[Option]:
    return reading.options_of_command(arguments)
