"""One of fio's jobs: its options with those that it inherits, and their values."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from iobench.base.errors import InputError
from iobench.base.section import nearest
from iobench.config.recipes.fio import values
from iobench.config.recipes.fio.reading import GLOBAL, Section
from iobench.config.recipes.recipe import Option

_BASES = (1024, 1000)
# Setting one of these undoes the other.
_OPPOSITES = {"direct": "buffered", "buffered": "direct", "rwmixread": "rwmixwrite", "rwmixwrite": "rwmixread"}


@dataclass
class Job:
    name: str
    origin: str
    options: dict[str, Option]
    # By option, the `kb_base` of the section in which it stands.
    bases: dict[str, int]
    # Its file's place among those of a command.
    file: int = 0

    def inheriting(self, name: str, origin: str, own: Iterable[Option]) -> "Job":
        job, own = Job(name, origin, dict(self.options), dict(self.bases), self.file), list(own)
        for option in own:
            job.options.pop(_OPPOSITES.get(option.name, ""), None)
            job.options[option.name] = option
        base = job.number("kb_base", _BASES[0])
        if base not in _BASES:
            raise job.options["kb_base"].error("write 1024 or 1000")
        job.bases |= {option.name: base for option in own}
        return job

    @property
    def title(self) -> str:
        """The option `name` replaces the section's."""
        return self.as_written("name") or self.name

    @property
    def is_direct(self) -> bool:
        return self.is_on("direct") or not self.is_on("buffered", default=True)

    @property
    def is_endless(self) -> bool:
        """Whether only the clock ends it."""
        return self.is_on("time_based") and self.seconds("runtime") > 0

    def as_written(self, name: str) -> str:
        """Its variables need not be set."""
        return (self.options[name].value or "") if name in self.options else ""

    def text(self, name: str, default: str = "") -> str:
        return values.text_of(self.options[name]) if name in self.options else default

    def is_on(self, name: str, default: bool = False) -> bool:
        return values.is_on(self.options[name]) if name in self.options else default

    def seconds(self, name: str) -> float:
        return values.seconds_in(self.options[name]) if name in self.options else 0.0

    def size_in(self, name: str, text: str) -> int:
        return values.size_in(self.options[name], text, self.bases.get(name, _BASES[0]))

    def number(self, name: str, default: int = 0) -> int:
        return self.size_in(name, self.text(name)) if name in self.options else default

    def is_a_range(self, name: str) -> bool:
        return bool(re.search(r"\w[-:]\d", self.text(name)))

    def percentage(self, name: str) -> int:
        """0 unless the value is one."""
        text = self.text(name)
        found = self.size_in(name, text[:-1]) if text.endswith("%") else 0
        if found > 100:
            raise self.options[name].error("it is a percentage, so at most 100")
        return found

    def unless_a_share(self, name: str) -> int:
        """In bytes. 0 where it is missing, or is a percentage."""
        return 0 if self.text(name).endswith("%") else self.number(name)

    def count(self, name: str) -> int:
        """1 unless it is given."""
        if not (number := self.number(name, 1)):
            raise self.options[name].error("it must be 1 or more")
        return number


def jobs_of(sections: Sequence[Section], changes: Sequence[Option], source: str) -> list[Job]:
    """A job inherits from the global sections above it in its file. `changes` then apply to every job."""
    defaults, jobs = Job(GLOBAL, source, {}, {}), []
    for section in sections:
        if section.file != defaults.file:
            defaults = Job(GLOBAL, source, {}, {}, section.file)
        if section.name.lower() == GLOBAL:
            defaults = defaults.inheriting(GLOBAL, section.origin, section.options)
        else:
            jobs.append(defaults.inheriting(section.name, section.origin, section.options))
    if not jobs:
        raise InputError(f"{source} has no job. Add a section such as [read] below [global]")
    everything = [*(option for section in sections for option in section.options), *changes]
    wanted = [option for option in everything if option.name == "section"]
    for option in wanted:
        if option.value not in [job.name for job in jobs]:
            raise option.error(f"no job has that name. {nearest(option.value or '', (job.name for job in jobs))}")
    chosen = [job for job in jobs if not wanted or job.name in [option.value for option in wanted]]
    return [job.inheriting(job.name, job.origin, changes) for job in chosen]
