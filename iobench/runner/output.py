"""Where a result goes, and what it records about the command that made it."""

import contextlib
import platform
import re
import shlex
import sys
import time
from importlib import metadata
from itertools import count
from pathlib import Path
from typing import Any

from iobench.core.errors import InputError, RunError
from iobench.core.measurement import Measurement
from iobench.core.redact import redact_command
from iobench.core.result import Result, Summary, save_summary, save_tables

_PACKAGES = ("iobench", "numpy", "fsspec", "s3fs", "aiobotocore", "botocore", "aiofiles", "uvloop", "mpi4py")


def make_folder(out: str | None, name: str) -> Path:
    """A folder that holds nothing yet, so that no result is ever overwritten."""
    try:
        if out is None:
            stem = f"iobench-results/{time.strftime('%Y%m%d-%H%M%S')}-{slug(name)}"
            for attempt in count(1):
                with contextlib.suppress(FileExistsError):
                    (folder := Path(stem if attempt == 1 else f"{stem}-{attempt}")).mkdir(parents=True)
                    return folder
                if not Path("iobench-results").is_dir():
                    raise InputError("./iobench-results is not a folder; move it, or give --out")
        folder = Path(str(out)).expanduser()
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(
                f"--out {out} exists and is not an empty folder; give a new one, so that nothing is overwritten"
            )
        folder.mkdir(parents=True, exist_ok=True)
        # Claimed at once, in case two runs were given the same folder.
        (folder / "summary.json").touch(exist_ok=False)
    except OSError as error:
        raise InputError(
            f"cannot write results to {error.filename}: {error.strerror}; give another folder with --out"
        ) from error
    return folder


def discard(folder: Path, was_there: bool) -> None:
    """Take back the provisional summary, and its folder unless that was the user's."""
    with contextlib.suppress(OSError):
        (folder / "summary.json").unlink(missing_ok=True)
        if was_there:
            return
        folder.rmdir()
        if folder.parent.name == "iobench-results":
            folder.parent.rmdir()


def slug(name: str) -> str:
    return re.sub(r"[^\w.=-]+", "-", name).strip("-.")[:60] or "run"


def _without_out(words: list[str]) -> list[str]:
    """That folder is taken now, so the command would not run again with it."""
    own = words.index("--") if "--" in words else len(words)
    pairs = zip(["", *words], words[:own], strict=False)
    return [word for before, word in pairs if "--out" not in (before, word.partition("=")[0])] + words[own:]


def provenance() -> dict[str, Any]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return {
        "started": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "command": shlex.join(["iobench", *redact_command(_without_out(sys.argv[1:]))]),
        "versions": versions,
    }


def save(folder: Path, summary: Summary, measurement: Measurement | None = None) -> Result:
    try:
        if measurement:
            save_tables(folder, measurement)
        return save_summary(folder, summary)
    except OSError as error:
        raise RunError(
            f"cannot save the result in {folder}: {error.strerror}; free some space, or use --out"
        ) from error


def save_report(result: Result) -> None:
    from iobench.reports import render

    try:
        (result.folder / "report.html").write_text(render(result, "html"), encoding="utf-8")
    except OSError as error:
        raise RunError(f"cannot save the report in {result.folder}: {error.strerror}; free some space") from error


def common_set_up(results: list[Result]) -> dict[str, Any]:
    """The targets and hosts of several runs, each once. A host is shown as in the run where it had most GPUs."""
    targets = {(t["url"], t["client"], t.get("direct")): t for result in results for t in result.summary["targets"]}
    hosts = sorted((host for result in results for host in result.summary["hosts"]), key=lambda host: host["gpus"])
    return {"targets": list(targets.values()), "hosts": list({host["name"]: host for host in hosts}.values())}
