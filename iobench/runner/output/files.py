"""Where a result goes, and what it records about the command that made it."""

import contextlib
import platform
import re
import shlex
import sys
import time
from collections.abc import Sequence
from importlib import metadata
from itertools import count
from pathlib import Path
from typing import TypedDict

from iobench.base.errors import InputError
from iobench.base.redact import redact_command
from iobench.results.files.result import SUMMARY_FILE, Result
from iobench.results.files.writing import replacing
from iobench.results.summary import Summary

RESULTS_FOLDER, REPORT_FILE = "iobench-results", "report.html"
_LONGEST_SLUG = 60
_PACKAGES = ("iobench", "numpy", "fsspec", "s3fs", "aiobotocore", "botocore", "aiofiles", "uvloop", "mpi4py")


def make_folder(out: str | None, name: str) -> Path:
    """A folder that holds nothing yet, so that no result is ever overwritten."""
    try:
        if out is None:
            stem = f"{RESULTS_FOLDER}/{time.strftime('%Y%m%d-%H%M%S')}-{slug(name)}"
            for attempt in count(1):
                folder = Path(stem if attempt == 1 else f"{stem}-{attempt}")
                with contextlib.suppress(FileExistsError):
                    folder.mkdir(parents=True)
                    return folder
                if not Path(RESULTS_FOLDER).is_dir():
                    raise InputError("./iobench-results is not a folder; move it, or give --out")
        folder = Path(str(out)).expanduser()
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(
                f"--out {out} exists and is not an empty folder; give a new one, so that nothing is overwritten"
            )
        folder.mkdir(parents=True, exist_ok=True)
        # Claimed at once, in case two runs were given the same folder.
        (folder / SUMMARY_FILE).touch(exist_ok=False)
    except OSError as error:
        raise InputError(
            f"cannot write results to {error.filename}: {error.strerror}; give another folder with --out"
        ) from error
    return folder


def slug(name: str) -> str:
    return re.sub(r"[^\w.=-]+", "-", name).strip("-.")[:_LONGEST_SLUG] or "run"


def _without_out(words: list[str]) -> list[str]:
    """That folder is taken now, so the command would not run again with it."""
    own = words.index("--") if "--" in words else len(words)
    pairs = zip(["", *words], words[:own], strict=False)
    return [word for before, word in pairs if "--out" not in (before, word.partition("=")[0])] + words[own:]


class Provenance(TypedDict):
    started: str
    command: str
    versions: dict[str, str]


def provenance() -> Provenance:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return Provenance(
        started=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        command=shlex.join(["iobench", *redact_command(_without_out(sys.argv[1:]))]),
        versions=versions,
    )


def save_report(result: Result) -> None:
    from iobench.reports import render

    text = render(result, "html")
    with replacing(result.folder / REPORT_FILE) as file:
        file.write(text.encode())


def gather_from(runs: Sequence[Summary], summary: Summary) -> None:
    """Give a contract's or a sweep's summary what its runs share. A host is shown as where it had most GPUs."""
    targets = {(target.url, target.client, target.direct): target for run in runs for target in run.targets}
    hosts = sorted((host for run in runs for host in run.hosts), key=lambda host: host.gpus)
    summary.targets = list(targets.values())
    summary.hosts = list({host.name: host for host in hosts}.values())
    summary.problems = list(dict.fromkeys(problem for run in runs for problem in run.problems))
