"""Changes a pattern's values before they are checked: `--set`, `--gpus`, `--target` and named targets."""

import contextlib
import difflib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from iobench.base.errors import InputError
from iobench.base.section import plain_key
from iobench.base.urls import expand_variables, scheme_of
from iobench.config.document import KeyPath, YamlDocument, parse_document, read_document, shown_key
from iobench.config.shipped import shipped

# Setting one of these replaces the others.
_ALTERNATIVES = (
    {"epochs", "steps", "duration"},
    {"size_per_gpu", "size", "model"},
    {"mttf", "failures_per_1000_node_days"},
)
# The key that a plain value stands for.
_SHORTHANDS = {"target": "url", "model": "name", "library": "name"}
# Mappings whose own keys hold dots.
_FLAT = ("require", "headers")


@dataclass(frozen=True)
class Setting:
    key: str
    value: Any
    origin: str

    @property
    def may_hold_target(self) -> bool:
        return bool({"target", "tiers"} & set(map(plain_key, self.key.split("."))))

    def is_for(self, tool: str) -> bool:
        return self.key.lower().startswith(f"{tool}.")


def flatten(mapping: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested keys as dotted ones."""
    flat: dict[str, Any] = {}
    for key, value in mapping.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) and value else {f"{prefix}{key}": value}
    return flat


def settings_in(written: dict[str, Any], document: YamlDocument, at: KeyPath) -> list[Setting]:
    """Those of a `set` in a file."""
    return [
        Setting(key, item, document.origin((*at, first)))
        for first, value in written.items()
        for key, item in flatten({first: value}).items()
    ]


def key_in(mapping: dict[str, Any], key: str) -> str:
    """The key as the mapping spells it."""
    return next((found for found in mapping if plain_key(found) == plain_key(key)), key)


def get(mapping: Any, key: str) -> Any:
    return mapping.get(key_in(mapping, key)) if isinstance(mapping, dict) else None


def parse_setting(text: str, flag: str = "--set") -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not all(key.strip().split(".")):
        raise InputError(f"{flag} {shown_key(key)}: write KEY=VALUE, as in {flag} readers=8")
    if not value.strip():
        # Most often a shell variable that is not set.
        raise InputError(f"{flag} {shown_key(key)}: the value is empty. Give one, or null to remove the key")
    return key.strip(), value.strip()


def parse_value(text: str) -> Any:
    """A value as in a file. Text that YAML would mangle, such as `>= 90%` or `a#b`, stays as it is."""
    if text[:1] in ("[", "{", '"', "'") or text.lower() in ("true", "false", "null", "") or text.isdigit():
        return parse_document("the value", text).data
    return text


def apply_setting(document: YamlDocument, dotted: str, value: Any, origin: str) -> None:
    """One `--set`. `target` and its keys mean the place that `--target` would replace."""
    first, dot, rest = dotted.partition(".")
    if plain_key(first) != "target":
        set_value(document, dotted, value, origin)
    elif dot:
        set_value(document, ".".join([*main_target_holder(document)[1], "target", rest]), value, origin)
    elif value is None:
        raise InputError(f"{origin}: target: a pattern needs one. Give a folder, a URL, or null:// for no I/O")
    else:
        set_target(document, value, origin)
    resolve_named_targets(document)


def set_value(document: YamlDocument, dotted: str, value: Any, origin: str) -> None:
    """None removes the key."""
    keys = dotted.split(".")
    flat = next((at for at, key in enumerate(keys[:-1]) if plain_key(key) in _FLAT), None)
    if flat is not None:
        keys[flat + 1 :] = [".".join(keys[flat + 1 :])]
    holder = document.data
    path: KeyPath = ()
    for depth, written in enumerate(keys):
        key: Any = _index(holder, written, origin) if isinstance(holder, list) else key_in(holder, written)
        path = (*path, plain_key(key))
        if depth == len(keys) - 1:
            break
        inner = holder[key] if isinstance(holder, list) else holder.get(key)
        if inner is None:
            if value is None:
                return
            _drop_alternatives(holder, key)
            document.put(path, origin)
            inner = {}
        elif not isinstance(inner, dict | list):
            if path[-1] not in _SHORTHANDS:
                raise InputError(f"{origin}: {'.'.join(keys[: depth + 1])} is a single value, and has no keys inside")
            inner = {_SHORTHANDS[path[-1]]: inner}
        holder[key] = inner
        holder = inner
    document.put(path, origin)
    if value is None:
        if isinstance(holder, list) or key in holder:
            del holder[key]
        return
    _drop_alternatives(holder, key)
    holder[key] = value


def _drop_alternatives(holder: Any, key: object) -> None:
    for group in _ALTERNATIVES:
        if plain_key(key) in group:
            for other in group - {plain_key(key)}:
                holder.pop(key_in(holder, other), None)


def _index(items: list[Any], key: str, origin: str) -> int:
    for index, item in enumerate(items):
        if key in (str(index), get(item, "name")):
            return index
    raise InputError(f"{origin}: the list has no item '{shown_key(key)}'. Give a name, or a position from 0")


def target_document(text: str, folder: Path | None = None) -> YamlDocument | None:
    """The target file or shipped profile that `text` names. None for a path or a URL.

    A file is looked for in `folder` first, and then in the current one.
    """
    text = text.strip()
    # A variable that is not set is reported later, with its line.
    with contextlib.suppress(ValueError):
        text = expand_variables(text)
    path = os.path.expanduser(text)
    if "://" in text or "${" in text or not text.isprintable() or os.path.isdir(path):
        return None
    profiles, name = shipped("target"), plain_key(text).replace("_", "-")
    is_file_name = name.endswith((".yaml", ".yml", ".json"))
    if folder and is_file_name and os.path.isfile(folder / path):
        document = read_document(folder / path)
    elif os.path.isfile(path):
        document = read_document(text)
    elif profile := profiles.get(re.sub(r"^targets/(.*)\.yaml$", r"\1", name)):
        document = read_document(profile)
        document.name = f"the target profile '{profile.stem}'"
        document.origins = {(): document.name}
    elif is_file_name:
        document = read_document(text)
    else:
        # Taken for a new folder, a misspelt profile would measure the local disk in its name.
        if "/" not in text and (close := difflib.get_close_matches(name[:80], [*profiles, "null"], 1, 0.85)):
            meant = close[0] if close[0] in profiles else "null://"
            raise InputError(
                f"the target '{text}' does not exist. Did you mean '{meant}'? For a folder, write ./{text}"
            )
        return None
    if isinstance(document.data, dict) and list(map(plain_key, document.data)) == ["target"]:
        document.data = get(document.data, "target")
        document.origins = {keys[1:]: at for keys, at in document.origins.items() if keys}
    if not isinstance(document.data, dict | str):
        raise InputError(f"{text} is a file, but no target file. Give a folder, a URL or a file with a `url` key")
    return document


def _target_holders(data: Any, path: KeyPath = ()) -> Iterator[tuple[dict[str, Any], KeyPath]]:
    if isinstance(data, dict):
        yield data, path
        yield from _target_holders(get(data, "checkpoint"), (*path, "checkpoint"))
        for index, tier in enumerate(tiers if isinstance(tiers := get(data, "tiers"), list) else ()):
            yield from _target_holders(tier, (*path, "tiers", str(index)))


def resolve_named_targets(document: YamlDocument, keep_text_of: KeyPath | None = None) -> None:
    for holder, path in _target_holders(document.data):
        text = get(holder, "target")
        if path != keep_text_of and isinstance(text, str) and (found := target_document(text, document.folder)):
            holder[key_in(holder, "target")] = found.data
            document.put((*path, "target"), found.name, found)


def main_target_holder(document: YamlDocument) -> tuple[dict[str, Any], KeyPath]:
    """Where `--target` applies: with top-level tiers, that is the last one."""
    return [found for found in _target_holders(document.data) if found[1][:1] != ("checkpoint",)][-1]


def set_target(document: YamlDocument, target: Any, origin: str) -> None:
    """A plain URL keeps the file's other settings where they are for the same kind of storage."""
    holder, path = main_target_holder(document)
    old, named = get(holder, "target"), isinstance(target, str) and target_document(target)
    path = (*path, "target")
    if named:
        target = named.data
        document.put(path, named.name, named)
    elif isinstance(target, str) and isinstance(old, dict) and scheme_of(str(get(old, "url"))) == scheme_of(target):
        target = old | {key_in(old, "url"): target}
        document.put((*path, "url"), origin)
    else:
        document.put(path, origin)
    if cache := get(old, "cache"):
        target = dict(target) if isinstance(target, dict) else {"url": target}
        target.setdefault(key_in(target, "cache"), cache)
    holder[key_in(holder, "target")] = target
