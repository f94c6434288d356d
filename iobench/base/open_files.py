"""The limit on open files."""

import contextlib
import errno
import resource

OUT_OF_FILES = (errno.EMFILE, errno.ENFILE)


def raise_soft_limit() -> None:
    """The usual 1,024 is there for programs that use `select`."""
    with contextlib.suppress(ValueError, OSError):
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def file_limit() -> int:
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def too_many() -> str:
    limit = file_limit()
    return f"too many open files (the limit is {limit:,}). Raise `ulimit -Hn`, or lower gpus, readers or concurrency"
