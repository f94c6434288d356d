"""Finds patterns and targets by name. Built-in ones use the same entry points as everyone else's."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from iobench.core.errors import InputError
from iobench.core.pattern import Pattern
from iobench.core.runtime import Runtime
from iobench.core.section import nearest, plain_key
from iobench.core.target import Target
from iobench.core.target_spec import TargetSpec


@cache
def _entries(group: str) -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=f"iobench.{group}")}


def _load(entry: EntryPoint, base: type) -> Any:
    try:
        loaded = entry.load()
    except Exception as error:
        raise InputError(f"the plugin '{entry.name}' ({entry.value}) does not load: {error}") from error
    if not (isinstance(loaded, type) and issubclass(loaded, base)):
        raise InputError(f"the plugin '{entry.name}' ({entry.value}) must subclass iobench.{base.__name__}")
    return loaded


def pattern_names() -> list[str]:
    return list(_entries("patterns"))


def pattern_class(name: str) -> tuple[str, type[Pattern]]:
    for known, entry in _entries("patterns").items():
        if plain_key(known) == plain_key(name):
            return known, _load(entry, Pattern)
    raise ValueError(f"'{name}' is not a pattern; {nearest(name.lower(), pattern_names())}")


def make_target(spec: TargetSpec, runtime: Runtime) -> Target:
    """The client for a URL, without any cache in front of it. It is not opened yet."""
    entries = _entries("targets")
    scheme = spec.scheme if spec.scheme in entries else "fsspec"
    found: type[Target] = _load(entries.get(f"{scheme}+{spec.client}") or entries[scheme], Target)
    if spec.client not in (None, found.client):
        others = [name.partition("+")[2] for name in entries if name.startswith(f"{scheme}+")]
        raise InputError(
            f"'{spec.client}' is no client for {spec.label}; choose from {', '.join([found.client, *others])}"
        )
    return found(spec, runtime)
