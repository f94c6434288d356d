"""What a result records about the command that made it."""

import contextlib
import platform
import shlex
import time
from collections.abc import Sequence
from importlib import metadata
from typing import TypedDict

from iobench.base.job_command import shown_command
from iobench.base.redact import redact_command

_PACKAGES = (
    *("iobench", "numpy", "fsspec", "s3fs", "aiobotocore", "botocore", "aiofiles", "uvloop", "mpi4py"),
    *("gcsfs", "adlfs", "azure-storage-blob"),
)


def _without_out(words: list[str]) -> list[str]:
    """That folder is taken now, so the command would not run again with it."""
    own = words.index("--") if "--" in words else len(words)
    pairs = zip(["", *words], words[:own], strict=False)
    return [word for before, word in pairs if "--out" not in (before, word.partition("=")[0])] + words[own:]


class Provenance(TypedDict):
    started: str
    command: str | None
    versions: dict[str, str]


def _command(arguments: list[str], job: Sequence[str]) -> str:
    own = _without_out(arguments[: len(arguments) - len(job)])
    return shlex.join(["iobench", *redact_command(own), *(shown_command(list(job)) if job else ())])


def provenance(arguments: list[str] | None, job: Sequence[str] = ()) -> Provenance:
    """`arguments` are those of the command line, which a profiled `job` ends. A script has none."""
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return Provenance(
        started=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        command=None if arguments is None else _command(arguments, job),
        versions=versions,
    )
