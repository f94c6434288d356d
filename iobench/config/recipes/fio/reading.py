"""Reads fio's job files and command lines into sections of options."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from iobench.base.errors import InputError
from iobench.config.document import MOST_VALUES, Text, paste_fault, read_text
from iobench.config.recipes.fio.options import SWITCHES, with_main_name
from iobench.config.recipes.recipe import Option

GLOBAL = "global"
COMMAND = "the fio command"
_COMMENT = re.compile(r"[;#].*")
_HEADING = re.compile(r"\[([^\]]*)\]")
_INCLUDE = re.compile(r"include\s+(.+)")
_DEEPEST_INCLUDE = 8


@dataclass
class Section:
    name: str
    origin: str
    options: list[Option] = field(default_factory=list)
    # Its file's place among those of a command.
    file: int = 0


def meaningful_lines(text: Text) -> Iterator[tuple[str, str]]:
    """Each with its origin."""
    for number, line in enumerate(text.content.split("\n"), 1):
        if line := _COMMENT.sub("", line).strip():
            yield line, f"{text.name}:{number}"


def is_heading(line: str) -> bool:
    return _HEADING.fullmatch(line) is not None


def _with_includes(text: Text, depth: int = 0) -> Iterator[tuple[str, str]]:
    for line, origin in meaningful_lines(text):
        if fault := paste_fault(line.rpartition("=")[2].strip()):
            raise InputError(f"{origin}: {fault}")
        if not (include := _INCLUDE.fullmatch(line)):
            yield line, origin
            continue
        if depth == _DEEPEST_INCLUDE:
            raise InputError(f"{origin}: files include each other more than {_DEEPEST_INCLUDE} deep. Is that a circle?")
        yield "", origin
        yield from _with_includes(_job_file(include[1], text.folder, origin), depth + 1)


def _job_file(name: str, folder: Path, origin: str) -> Text:
    for path in (folder / name, Path(name)):
        # Reading a device or a pipe might never end.
        if name.isprintable() and len(name) < 256 and path.is_file():
            return read_text(path)
    raise InputError(f"{origin}: the job file that is named here does not exist. Check its path")


def sections_of_file(text: Text, file: int = 0) -> list[Section]:
    sections: list[Section] = []
    for count, (line, origin) in enumerate(_with_includes(text)):
        if count > MOST_VALUES:
            raise InputError(f"{origin}: a job file has at most {MOST_VALUES:,} lines of options")
        if heading := _HEADING.fullmatch(line):
            sections.append(Section(heading[1].strip(), origin, file=file))
        elif line.startswith("["):
            raise InputError(f"{origin}: a job's name stands alone on its line, in brackets, as in [read]")
        elif line and not sections:
            raise InputError(f"{origin}: this stands before any section. Put [global] or a job's name above it")
        elif line:
            name, has_value, value = line.partition("=")
            sections[-1].options.append(
                with_main_name(Option(name.strip(), value.strip() if has_value else None, origin))
            )
    return sections


def sections_of_command(arguments: Sequence[str]) -> list[Section]:
    """Each --name begins a job. As in fio, all options count as standing at the top of the first file."""
    sections, words, files = [Section(GLOBAL, COMMAND)], list(arguments), list[Text]()
    while words:
        word = words.pop(0)
        if not word.startswith("-"):
            files.append(_job_file(word, Path.cwd(), f"{COMMAND}, at word {len(arguments) - len(words)}"))
            continue
        name, has_value, value = word.lstrip("-").partition("=")
        option = with_main_name(Option(name, value if has_value else None, COMMAND), may_be_short=True)
        if not has_value and option.name not in SWITCHES and words and not words[0].startswith("-"):
            option = option._replace(value=words.pop(0))
        if option.name == "name":
            sections.append(Section(option.value or "job", COMMAND))
        else:
            sections[-1].options.append(option)
    for number, text in enumerate(files):
        sections += sections_of_file(text, number)
    is_only_global = len(sections) == 1 and sections[0].options
    return [*sections, Section("job", COMMAND)] if is_only_global else sections
