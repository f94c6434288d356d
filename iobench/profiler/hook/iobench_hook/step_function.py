"""`--step MODULE:FUNCTION`: each return of that function ends a step."""

from __future__ import annotations

import functools
import os
import sys

from .notes import harmless
from .patching import on_import
from .steps import end_step

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MODULE, _, _FUNCTION = os.environ.get("IOBENCH_PROFILE_STEP", "").partition(":")
# The second is the script in a process that multiprocessing has spawned.
_SCRIPTS = ("__main__", "__mp_main__")


def _ending_steps(function: Any) -> Any:
    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(_ending_steps(function.__func__))
    if not hasattr(function, "__code__"):
        return _Callable(function)

    @functools.wraps(function)
    def stepping(*arguments: Any, **options: Any) -> Any:
        result = function(*arguments, **options)
        end_step()
        return result

    return stepping


class _Callable:
    """Stands for a compiled function, such as one of `jax.jit`, and keeps its attributes."""

    def __init__(self, function: Any) -> None:
        self.__wrapped__ = function

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        bind = getattr(self.__wrapped__, "__get__", None)
        return _Callable(bind(instance, owner)) if bind else self

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        result = self.__wrapped__(*arguments, **options)
        end_step()
        return result


def _wrap_in(names: dict[str, Any]) -> None:
    """`names` are a module's."""
    first, *rest = _FUNCTION.split(".")
    if not rest:
        if callable(names[first]) and not isinstance(names[first], type):
            names[first] = _ending_steps(names[first])
        return
    owner = functools.reduce(getattr, rest[:-1], names[first])
    setattr(owner, rest[-1], _ending_steps(vars(owner).get(rest[-1]) or getattr(owner, rest[-1])))


def _is_named(names: dict[str, Any]) -> bool:
    file = os.path.splitext(names.get("__file__") or "")[0]
    return _MODULE in ("__main__", getattr(names.get("__spec__"), "name", None), os.path.basename(file))


def _find_script(frame: Any, event: str, argument: Any) -> Any:
    """A script is never imported, so its lines are followed until it has defined the function."""
    if frame.f_code.co_name != "<module>" or frame.f_globals.get("__name__") not in _SCRIPTS:
        return None
    if _is_named(frame.f_globals) and _FUNCTION.split(".")[0] in frame.f_code.co_names:
        return _follow_script
    if "--multiprocessing-fork" not in sys.argv:
        sys.settrace(None)
    return None


def _follow_script(frame: Any, event: str, argument: Any) -> Any:
    if _FUNCTION.split(".")[0] not in frame.f_globals:
        return _follow_script
    sys.settrace(None)
    with harmless():
        _wrap_in(frame.f_globals)
    return None


def watch() -> None:
    if _FUNCTION:
        if _MODULE != "__main__":
            on_import(_MODULE)(lambda module: _wrap_in(module.__dict__))
        sys.settrace(_find_script)
