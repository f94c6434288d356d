"""Turns any exception into a message that says whose fault it is."""

import contextlib
import traceback
from collections.abc import Iterator
from typing import NamedTuple

from iobench.base.errors import CodeFault, IobenchError, RunError
from iobench.base.open_files import OUT_OF_FILES, too_many
from iobench.base.registry import OWN_PACKAGE, plugin_packages

_BLAMED = "iobench_origin"


class Origin(NamedTuple):
    # None where no plugin's code was involved.
    plugin: str | None
    place: str
    # True if the plugin had called iobench, which then raised. Either may be at fault.
    is_uncertain: bool = False

    @property
    def culprit(self) -> str:
        if self.plugin is None:
            return "iobench itself"
        return f"the plugin {self.plugin}{' or in what it called of iobench' if self.is_uncertain else ''}"


def origin_of(error: BaseException) -> Origin:
    """The innermost line of a plugin, or else of iobench. A library below it was called from there."""
    plugins, origin = plugin_packages(), Origin(None, "")
    for frame, number in traceback.walk_tb(error.__traceback__):
        module = frame.f_globals.get("__name__", "")
        package, place = module.partition(".")[0], f"{module}, line {number}"
        if package in plugins:
            origin = Origin(package, place)
        elif package == OWN_PACKAGE:
            origin = origin._replace(is_uncertain=True) if origin.plugin else Origin(None, place)
    return origin if origin.plugin else vars(error).get(_BLAMED, origin)


@contextlib.contextmanager
def blamed_on(owner: object) -> Iterator[None]:
    """For checks of what a hook gave back. They raise inside iobench, but the fault is that of the hook's owner."""
    try:
        yield
    except Exception as error:
        package = type(owner).__module__.partition(".")[0]
        if package != OWN_PACKAGE:
            vars(error)[_BLAMED] = Origin(package, type(owner).__qualname__)
        raise


def explain(error: BaseException) -> IobenchError:
    """Any exception as one of iobench's own, which can cross processes and be shown on one line."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, IobenchError):
        return error
    if isinstance(error, MemoryError):
        return RunError("out of memory. Lower readers, concurrency or request_size")
    if isinstance(error, OSError) and error.errno in OUT_OF_FILES:
        return RunError(too_many())
    origin = origin_of(error)
    text = " ".join(str(error).split())
    where = f" ({origin.place})" if origin.place else ""
    return CodeFault(
        f"a fault in {origin.culprit}, not in your input. It raised {type(error).__name__}: {text}{where}. "
        "Please report it, with the log or the output of --verbose",
        "".join(traceback.format_exception(error)),
    )
