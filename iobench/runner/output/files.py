"""Where a result and its report go."""

import contextlib
import re
import time
from itertools import count
from pathlib import Path

from iobench.base.errors import InputError
from iobench.results.files.result import SUMMARY_FILE, Result
from iobench.results.files.writing import replacing

RESULTS_FOLDER, REPORT_FILE = "iobench-results", "report.html"
_LONGEST_SLUG = 60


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
                    raise InputError("./iobench-results is not a folder. Move it, or give --out")
        folder = Path(str(out)).expanduser()
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(
                f"--out {out} exists and is not an empty folder. Give a new one, so that nothing is overwritten"
            )
        folder.mkdir(parents=True, exist_ok=True)
        # Claimed at once, in case two runs were given the same folder.
        (folder / SUMMARY_FILE).touch(exist_ok=False)
    except OSError as error:
        raise InputError(
            f"cannot write results to {error.filename}: {error.strerror}. Give another folder with --out"
        ) from error
    return folder


def slug(name: str) -> str:
    return re.sub(r"[^\w.=-]+", "-", name).strip("-.")[:_LONGEST_SLUG] or "run"


def save_report(result: Result) -> None:
    from iobench.reports import render

    text = render(result, "html")
    with replacing(result.folder / REPORT_FILE) as file:
        file.write(text.encode())
