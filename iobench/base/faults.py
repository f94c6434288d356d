"""Turns any exception into one line that says whose fault it is."""

import contextlib
import traceback
from collections.abc import Iterator
from typing import NamedTuple

from iobench.base.errors import CodeFault, IobenchError, RunError
from iobench.base.registry import OWN_PACKAGE, plugin_packages

_BLAMED = "iobench_origin"


class Origin(NamedTuple):
    package: str
    line: str


def origin_of(error: BaseException) -> Origin:
    """The innermost line that is iobench's or a plugin's. A library below it was called from there."""
    if _BLAMED in vars(error):
        blamed: Origin = vars(error)[_BLAMED]
        return blamed
    suspects = {OWN_PACKAGE, *plugin_packages()}
    origin = Origin(OWN_PACKAGE, "")
    for frame, number in traceback.walk_tb(error.__traceback__):
        module = frame.f_globals.get("__name__", "")
        package = module.partition(".")[0]
        if package in suspects:
            origin = Origin(package, f"{module}, line {number}")
    return origin


@contextlib.contextmanager
def blamed_on(owner: object) -> Iterator[None]:
    """For checks of what a hook gave back. They raise inside iobench, but the fault is that of the hook's owner."""
    try:
        yield
    except Exception as error:
        package = type(owner).__module__.partition(".")[0]
        if origin_of(error).package == OWN_PACKAGE != package:
            vars(error)[_BLAMED] = Origin(package, type(owner).__qualname__)
        raise


def explain(error: BaseException) -> IobenchError:
    """Any exception as one of iobench's own, which can cross processes and be shown on one line."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, IobenchError):
        return error
    if isinstance(error, MemoryError):
        return RunError("out of memory; lower readers, concurrency or request_size")
    origin = origin_of(error)
    culprit = "iobench itself" if origin.package == OWN_PACKAGE else f"the plugin {origin.package}"
    text = " ".join(str(error).split())
    where = f" ({origin.line})" if origin.line else ""
    return CodeFault(
        f"a fault in {culprit}, not in your input: {type(error).__name__}: {text}{where}; "
        "please report it, with the log or the output of --verbose",
        "".join(traceback.format_exception(error)),
    )
