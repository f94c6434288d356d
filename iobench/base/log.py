"""iobench's log. It goes to a file in the result folder, and with `--verbose` to standard error."""

import contextlib
import logging
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from iobench.base.errors import CodeFault, IobenchError
from iobench.base.redact import redact

LOG_FILE = "iobench.log"


def _hide_secrets(record: logging.LogRecord) -> bool:
    """It is the logger's own filter, so a handler that a script adds sees no secret either."""
    lines = redact(record.getMessage()).split("\n")
    record.msg = "\n    ".join("".join(map(_escaped, line)) for line in lines)
    record.args = ()
    return True


def _escaped(letter: str) -> str:
    return letter if letter.isprintable() else ascii(letter)[1:-1]


log = logging.getLogger("iobench")
log.setLevel(logging.DEBUG)
log.addFilter(_hide_secrets)
log.addHandler(logging.NullHandler())
# At this level it would flood the handlers of a script that imports iobench.
log.propagate = False


class _Formatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s.%(msecs)03dZ %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S")
        self.converter = time.gmtime


class _LogFile(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is reported once, when the result is saved."""


@contextlib.contextmanager
def _handled_by(handler: logging.Handler) -> Iterator[None]:
    handler.setFormatter(_Formatter())
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        with contextlib.suppress(OSError):  # closing flushes, and the disk may be full
            handler.close()


def logging_to_terminal() -> contextlib.AbstractContextManager[None]:
    return _handled_by(logging.StreamHandler(sys.stderr))


def logging_to_folder(folder: Path) -> contextlib.AbstractContextManager[None]:
    handler = _LogFile(folder / LOG_FILE, encoding="utf-8")
    # A script may have several runs under way, each in a thread of its own.
    thread = threading.get_ident()
    handler.addFilter(lambda record: record.thread == thread)
    return _handled_by(handler)


def log_error(error: IobenchError) -> None:
    trace = f"\n{error.trace.rstrip()}" if isinstance(error, CodeFault) else ""
    log.error("%s%s", error, trace)
