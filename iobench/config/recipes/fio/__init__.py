"""fio's job files and command lines."""

from collections.abc import Sequence
from typing import Self

from iobench.config.document import Text
from iobench.config.recipes.fio import options, reading
from iobench.config.recipes.fio.grouping import group_of, stonewalled
from iobench.config.recipes.fio.job import Job, jobs_of
from iobench.config.recipes.recipe import IGNORED, NEVER_USED, Group, Option, Recipe

_IGNORED = options.IGNORED | options.OF_THE_COMMAND - {"section"} | options.HARMLESS_VALUES.keys() | {"startdelay"}


class FioRecipe(Recipe):
    tool = "fio"

    def __init__(self, name: str, sections: list[reading.Section]) -> None:
        super().__init__(name)
        self._sections = sections

    @classmethod
    def claims(cls, text: Text) -> bool:
        first, _ = next(reading.meaningful_lines(text), ("", ""))
        is_yaml = text.name.lower().endswith((".yaml", ".yml", ".json"))
        return text.name.lower().endswith(".fio") or (reading.is_heading(first) and ("," not in first or not is_yaml))

    @classmethod
    def of_file(cls, text: Text) -> Self:
        return cls(text.name, reading.sections_of_file(text))

    @classmethod
    def of_command(cls, arguments: Sequence[str]) -> Self:
        return cls(reading.COMMAND, reading.sections_of_command(arguments))

    def groups(self, changes: Sequence[Option]) -> list[Group]:
        jobs = jobs_of(self._sections, list(map(options.known, changes)), self.name)
        return list(map(self._group, stonewalled(jobs)))

    def _group(self, jobs: list[Job]) -> Group:
        group, loads = group_of(jobs, self.name)
        given = {name for job in jobs for name in job.options}
        unneeded = set.intersection(*(set(load.unneeded) for load in loads))
        group.notes += self.listed(
            {
                NEVER_USED: given & options.PLACES,
                "A recipe's commands are never run": given & options.COMMANDS,
                IGNORED: given & (_IGNORED | unneeded),
            }
        )
        return group
