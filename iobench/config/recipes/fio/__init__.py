"""fio's job files and command lines."""

from collections.abc import Sequence
from typing import Self

from iobench.base.errors import InputError
from iobench.config.document import Text
from iobench.config.recipes.fio import options, reading
from iobench.config.recipes.fio.grouping import group_of, loads_of, stonewalled
from iobench.config.recipes.fio.job import jobs_of
from iobench.config.recipes.fio.translation import JobLoad
from iobench.config.recipes.recipe import IGNORED, NEVER_USED, Group, Option, Recipe

_IGNORED = options.IGNORED | options.HARMLESS_VALUES.keys() | {"startdelay", "exitall", "exit_what"}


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
        jobs = jobs_of(self._sections, list(map(options.with_main_name, changes)), self.name)
        groups = list(map(self._group, loads_of(stonewalled(jobs))))
        if not groups:
            raise InputError(
                f"{jobs[0].origin}: create_only: these jobs only lay out files, which iobench does before each run. "
                "Add a job that uses them"
            )
        makers = [job.title for job in jobs if job.is_on("create_only")]
        groups[0].notes += self.listed({"iobench lays out the files of each group itself, in place of": makers})
        return groups

    def _group(self, loads: list[JobLoad]) -> Group:
        group = group_of(loads, self.name)
        given = {name for load in loads for name in load.job.options}
        unneeded = set.intersection(*(set(load.unneeded) for load in loads))
        group.notes += self.listed(
            {
                NEVER_USED: given & options.PLACES,
                "A recipe's commands are never run": given & options.COMMANDS,
                "These options set up the host, which iobench leaves as it is": given & options.OF_THE_HOST,
                IGNORED: given & (_IGNORED | unneeded),
            }
        )
        return group
