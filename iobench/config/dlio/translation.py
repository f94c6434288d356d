"""A DLIO file on its way to a pattern. It tracks the keys that were used, so that the rest can be listed."""

import difflib
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

from iobench.base.errors import InputError
from iobench.base.section import nearest, plain_key
from iobench.base.units import parse_count
from iobench.config.document import KeyPath, YamlDocument, shown_key
from iobench.config.overrides import set_value

T = TypeVar("T")
Parser = Callable[[object], T]

# Other spellings, mostly those of earlier DLIO releases.
_ALSO_WRITTEN = {
    "dataset.record_length_bytes": ["dataset.record_length"],
    "dataset.record_length_bytes_stdev": ["dataset.record_length_stdev"],
    "model.model_size_bytes": ["model.model_size", "checkpoint.model_size"],
    "model.num_layers": ["checkpoint.num_layers"],
    "model.layer_parameters": ["checkpoint.layer_parameters"],
    "model.optimization_groups": ["checkpoint.optimization_groups"],
    "model.parallelism.tensor": ["checkpoint.tensor_parallelism"],
    "model.parallelism.pipeline": ["checkpoint.pipeline_parallelism"],
}


def _leaves(data: Any, path: KeyPath = ()) -> Iterator[tuple[str, Any]]:
    if isinstance(data, dict):
        for key, value in data.items():
            yield from _leaves(value, (*path, plain_key(key)))
    else:
        yield ".".join(path), data


class Translation:
    def __init__(self, source: YamlDocument) -> None:
        self._source = source
        self._values = dict(_leaves(source.data))
        self._unused = dict.fromkeys(self._values)
        self._missed: list[str] = []
        self._defaults: list[str] = []
        self._notes: list[str] = []
        self.pattern = YamlDocument(source.name, {}, source.folder)

    def written_as(self, key: str) -> str | None:
        """The spelling that the file has for a key, if it has any."""
        spellings = [key, *_ALSO_WRITTEN.get(key, []), *([f"data_{key}"] if key.startswith("reader.") else [])]
        return next((found for found in spellings if self._values.get(found) is not None), None)

    def has_section(self, name: str) -> bool:
        return any(key.startswith(f"{name}.") for key in self._values)

    def error(self, key: str, message: str) -> InputError:
        return self._source.error(tuple((self.written_as(key) or key).split(".")), message)

    def peek(self, key: str, parse: Parser[T], default: Any) -> T:
        """A value that helps to decide something, and still counts as having no effect itself."""
        if self.has_section(key):
            raise self.error(key, "expected one value here, not a mapping")
        if (written := self.written_as(key)) is None:
            self._missed.append(key)
            return cast(T, default)
        try:
            return parse(self._values[written])
        except ValueError as error:
            raise self.error(key, str(error)) from None

    def take(self, key: str, parse: Parser[T], default: Any, tell_default: bool = False) -> T:
        if written := self.written_as(key):
            self._unused.pop(written, None)
        elif tell_default:
            self._defaults.append(f"{key} = {default}")
        value: T = self.peek(key, parse, default)
        return value

    def put(self, key: str, value: Any, source_key: str = "") -> None:
        """Set a pattern's key. A fault in it is later reported at the line of `source_key`."""
        origin = self._source.origin(tuple((self.written_as(source_key) or source_key).split(".")))
        set_value(self.pattern, key, value, origin)

    def carry(self, source_key: str, key: str, parse: Parser[T], default: Any, tell_default: bool = False) -> T:
        value = self.take(source_key, parse, default, tell_default)
        self.put(key, value, source_key)
        return value

    def take_all(self, wanted: Callable[[str], object]) -> list[str]:
        """The names of the unused keys that are wanted. Their values are never looked at."""
        found = [key for key in self._unused if wanted(key)]
        self._unused = {key: None for key in self._unused if key not in found}
        return found

    def note(self, text: str) -> None:
        self._notes.append(text)

    def notes(self) -> list[str]:
        notes = list(self._notes)
        if self._defaults:
            notes.append(f"DLIO's defaults fill in {', '.join(self._defaults)}.")
        if self._unused:
            notes.append(f"No effect here: {compact([self._with_hint(key) for key in self._unused])}.")
        return notes

    def _with_hint(self, key: str) -> str:
        """DLIO ignores a misspelt key too, and so runs with a default that nobody meant."""
        section, _, name = key.rpartition(".")
        missed = [found.rpartition(".")[2] for found in self._missed if found.rpartition(".")[0] == section]
        close = difflib.get_close_matches(name[:80], missed, n=1, cutoff=0.9)
        return shown_key(key) + (f" (misspelt {close[0]}?)" if close else "")


def compact(keys: list[str]) -> str:
    """Dotted keys. Three or more of one section share its name, as in `reader.{a, b, c}`."""
    sections: defaultdict[str, list[str]] = defaultdict(list)
    for key in keys:
        sections[key[: key.rfind(".") + 1]].append(key)
    return ", ".join(
        f"{section}{{{', '.join(key.removeprefix(section) for key in group)}}}"
        if section and len(group) > 2
        else ", ".join(group)
        for section, group in sections.items()
    )


def word(value: object) -> str:
    if isinstance(value, list):
        raise ValueError("expected one word here, not a list")
    return plain_key(value)


def one_of(*options: str) -> Parser[str]:
    def parse(value: object) -> str:
        if word(value) not in options:
            raise ValueError(f"'{value}' is not a choice here. {nearest(word(value), options)}")
        return word(value)

    return parse


def flag(value: object) -> bool:
    return one_of("true", "yes", "on", "false", "no", "off")(value) in ("true", "yes", "on")


def positive(value: object) -> int:
    if not (count := parse_count(value)):
        raise ValueError(f"'{value}' must be more than zero")
    return count


def or_unset(parse: Parser[T]) -> Parser[T]:
    """DLIO writes -1 for a value that is not set. Here that is 0."""
    return lambda value: parse(0 if str(value) in ("-1", "-1.0") else value)


def counts(value: object) -> tuple[int, ...]:
    if not isinstance(value, list):
        raise ValueError("expected a list of whole numbers, such as [1024, 4096]")
    return tuple(parse_count(item) for item in value)
