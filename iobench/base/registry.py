"""Finds patterns and targets by name. Built-in ones use the same entry points as everyone else's.

Libraries and formats are found by the folder that they are in.
"""

import pkgutil
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from iobench.base.errors import InputError

OWN_PACKAGE = "iobench"
_GROUPS = ("patterns", "targets")


@cache
def entries(group: str) -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=f"iobench.{group}")}


def _package(entry: EntryPoint) -> str:
    return entry.module.partition(".")[0]


def is_built_in(entry: EntryPoint) -> bool:
    return _package(entry) == OWN_PACKAGE


def plugin_packages() -> set[str]:
    return {_package(entry) for group in _GROUPS for entry in entries(group).values() if not is_built_in(entry)}


def load(entry: EntryPoint, base: type, *internal_bases: type) -> Any:
    """A broken plugin is for the user to mend or remove. A broken built-in is iobench's own fault."""
    try:
        loaded = entry.load()
    except Exception as error:
        if is_built_in(entry):
            raise
        raise InputError(f"the plugin '{entry.name}' ({entry.value}) does not load: {error}") from error
    if not (isinstance(loaded, type) and issubclass(loaded, (base, *internal_bases))):
        raise InputError(f"the plugin '{entry.name}' ({entry.value}) must subclass iobench.{base.__name__}")
    return loaded


def subclasses_in(package: str, base: type) -> Iterator[Any]:
    """Those that the package's modules define, and not those that they import."""
    for found in pkgutil.iter_modules(import_module(package).__path__):
        module = import_module(f"{package}.{found.name}")
        for value in vars(module).values():
            if isinstance(value, type) and issubclass(value, base) and value.__module__ == module.__name__:
                yield value
