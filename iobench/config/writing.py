"""Writes checked patterns back as YAML that needs no other file, and holds no secret."""

import re
import textwrap
from collections.abc import Iterator
from itertools import chain, count
from typing import Any

import yaml

from iobench.base.redact import HIDDEN, is_secret_name, redact
from iobench.config import overrides
from iobench.config.document import Dumper
from iobench.patterns.pattern import BasePattern

Keys = dict[str, Any]
_VARIABLE = re.compile(r"\$\{(\w+)\}")
# A secret that was written as a variable, perhaps after a word such as Bearer, can stay as it was written.
_ONLY_A_VARIABLE = re.compile(rf"([A-Za-z]{{1,12}} )?{_VARIABLE.pattern}")
_PLAIN_NUMBER = re.compile(r"[\d.]+")
_LINE_WIDTH = 120
# The highest port. A larger number may be a code.
_LARGEST_SETTING = 65_535


class Secret(str):
    """It is its own value, until it is written. Then `stand_in` takes its place."""

    stand_in: str


def _secret(value: object, written: object, path: tuple[str, ...]) -> Secret:
    secret = Secret(value)
    if isinstance(written, str) and _ONLY_A_VARIABLE.fullmatch(written):
        secret.stand_in = written
    else:
        name = re.sub(r"[^A-Za-z0-9]+", "_", "_".join(path)).upper()
        secret.stand_in = f"${{IOBENCH_{name}}}"
    return secret


def _hidden(value: Any, written: Any, path: tuple[str, ...]) -> Any:
    """A value that results never show. Its switches may stay, and so may small numbers under harmless names."""
    if isinstance(value, dict):
        return {key: _hidden(item, overrides.get(written, key), (*path, str(key))) for key, item in value.items()}
    if isinstance(value, list):
        return [_hidden(item, None, (*path, str(index))) for index, item in enumerate(value)]
    is_a_setting = isinstance(value, int | float) and value <= _LARGEST_SETTING and not any(map(is_secret_name, path))
    return value if value is None or isinstance(value, bool) or is_a_setting else _secret(value, written, path)


def _mapping(value: Keys, shown: Keys, written: Any, path: tuple[str, ...], pins: bool) -> Any:
    if isinstance(written, str) and "name" in shown:
        return shown["name"]
    if isinstance(written, str):
        written = {"url": written}
    found = {
        key: _merged(value[key], item, overrides.get(written, key), (*path, key), pins) for key, item in shown.items()
    }
    return found["url"] if path[-1:] == ("target",) and list(found) == ["url"] else found


def _merged(value: Any, shown: Any, written: Any, path: tuple[str, ...], pins: bool) -> Any:
    """`value` is as it was checked, `shown` as a result has it, and `written` as the user typed it."""
    if shown == HIDDEN:
        return _hidden(value, written, path)
    if isinstance(shown, dict) and isinstance(value, dict):
        return _mapping(value, shown, written, path, pins)
    if isinstance(shown, list):
        items = written if isinstance(written, list) and len(written) == len(shown) else [None] * len(shown)
        return [
            _merged(*one, (*path, str(index)), pins) for index, one in enumerate(zip(value, shown, items, strict=True))
        ]
    if path[-1] == "url" and redact(shown) != shown:
        return _secret(shown, written, path)
    if not isinstance(written, str) or isinstance(shown, bool):
        return shown
    if isinstance(shown, int | float):
        # The user's units read better than bytes and seconds.
        return shown if _PLAIN_NUMBER.fullmatch(written) else written
    return written if "target" in path and not pins else shown


def keys_of(pattern: BasePattern, written: Keys, pins: bool) -> Keys:
    """The keys that were given. With `pins`, targets are resolved too, so they mean the same from anywhere."""
    if pins:
        pattern = pattern.model_copy(update={"target": pattern.target})
    value = pattern.model_dump(exclude_unset=True, exclude_none=True)
    shown = pattern.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    keys: Keys = _mapping(value, shown, written, (), pins)
    return keys


def _secrets_in(value: Any) -> Iterator[Secret]:
    if isinstance(value, Secret):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _secrets_in(item)


def name_secrets(keys: Keys) -> list[str]:
    """Gives different secrets different variables, so that none is sent to another's server. Returns the variables."""
    taken: dict[str, str] = {}
    for secret in _secrets_in(keys):
        numbered = (f"{secret.stand_in.removesuffix('}')}_{number}}}" for number in count(2))
        secret.stand_in = next(
            one for one in chain([secret.stand_in], numbered) if taken.setdefault(one, secret) == secret
        )
    return list(dict.fromkeys(name for stand_in in taken for name in _VARIABLE.findall(stand_in)))


class _Dumper(Dumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(str, lambda dumper, text: dumper.represent_str(redact(text)))
_Dumper.add_representer(Secret, lambda dumper, secret: dumper.represent_str(secret.stand_in))


def as_comment(heading: str, notes: list[str]) -> str:
    """For the top of a converted file."""
    lines = [heading, ""]
    for note in notes:
        lines += textwrap.wrap(note, _LINE_WIDTH - 10, initial_indent="- ", subsequent_indent="  ")
    return "".join(f"# {''.join(filter(str.isprintable, line))}".rstrip() + "\n" for line in lines)


def to_yaml(keys: Keys, comment: str) -> str:
    lines = [comment]
    if variables := name_secrets(keys):
        lines.append(f"Secrets are not written here. Export them first, as {', '.join(variables)}.")
    text = yaml.dump(keys, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=_LINE_WIDTH)
    return "".join(f"# {line}\n" for line in lines) + text
