"""Patches a module as the job imports it. Nothing is imported here, so a job pays only for what it uses."""

from __future__ import annotations

import functools
import sys

from .notes import harmless

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Patch = Callable[[Any], None]

_patches: dict[str, list[Patch]] = {}


def on_import(*modules: str) -> Callable[[Patch], Patch]:
    def register(patch: Patch) -> Patch:
        for name in modules:
            _patches.setdefault(name, []).append(patch)
        return patch

    return register


def after_calls(owner: Any, name: str, report: Callable[..., object]) -> None:
    """`report` gets the call's arguments, once it has returned."""
    function = getattr(owner, name)

    @functools.wraps(function)
    def reported(*arguments: Any, **options: Any) -> Any:
        result = function(*arguments, **options)
        with harmless():
            report(*arguments, **options)
        return result

    setattr(owner, name, reported)


def _apply(module: Any) -> None:
    for patch in _patches[module.__name__]:
        with harmless():
            patch(module)


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _patches:
            return None
        finders = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        with harmless():
            execute = spec.loader.exec_module

            def execute_and_patch(module: Any) -> None:
                execute(module)
                if module.__name__ == name:
                    _apply(module)

            spec.loader.exec_module = execute_and_patch
        return spec


def start() -> None:
    sys.meta_path.insert(0, _Finder())
    for name in _patches.keys() & sys.modules.keys():
        _apply(sys.modules[name])
