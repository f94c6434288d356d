"""A folder of nights, and their baseline. Only a night that is just as iobench wrote it is ever removed."""

import contextlib
import json
import re
import shutil
import time
from pathlib import Path
from typing import Any

from iobench.analysis.compare.nights import Night
from iobench.base.errors import InputError
from iobench.base.log import log
from iobench.commands.validate.contract_runs import summary_of_test
from iobench.reports.verdict import verdict_of
from iobench.results.files.result import Result, load_result
from iobench.results.files.writing import replacing
from iobench.results.summary import ContractSummary, RunSummary, medians_by_test
from iobench.runner.output.reopening import open_result

# A night's verdict, and a list of all that iobench wrote in its folder.
_RECORD = "night.json"
_NIGHT = re.compile(r"\d{8}-\d{6}")
# A stored baseline may hold its limits apart, in this subfolder. They count as one more of its tests.
_LATER_LIMITS = "later-limits"


def _contents(night: Path) -> dict[str, int | None]:
    """Each file's size, and None for each folder. A link is never one of iobench's, so it gets a size that none has."""
    found: dict[str, int | None] = {}
    for path in night.rglob("*"):
        if path.is_symlink():
            found[str(path.relative_to(night))] = -1
        elif path != night / _RECORD:
            found[str(path.relative_to(night))] = None if path.is_dir() else path.stat().st_size
    return found


def _record(night: Path) -> dict[str, Any]:
    """Empty unless it names this very folder, so a copy does not pass for the night."""
    with contextlib.suppress(OSError, ValueError):
        record = json.loads((night / _RECORD).read_bytes())
        if isinstance(record, dict) and record.get("folder") == night.name:
            return record
    return {}


def _copy_whole(source: Path, place: Path, old_goes_to: Path) -> None:
    """After a failure, `place` holds what it held before."""
    unfinished = place.with_name(f"{place.name}.unfinished-{time.time_ns()}")
    try:
        shutil.copytree(source, unfinished)
    except OSError:
        shutil.rmtree(unfinished, ignore_errors=True)
        raise
    if place.exists():
        place.rename(old_goes_to)
    unfinished.rename(place)


class History:
    def __init__(self, folder: Path) -> None:
        self.folder, self._baseline = folder, folder / "baseline"
        if folder.exists() and not folder.is_dir():
            raise InputError(f"--history {folder} is no folder. Give one, or a new name")

    def new_night(self) -> Path:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make {self.folder}: {error.strerror}. Give another --history") from error
        # One that was killed at once may have this very second's name.
        while (night := self.folder / time.strftime("%Y%m%d-%H%M%S")).exists():
            time.sleep(0.1)
        return night

    @property
    def has_baseline(self) -> bool:
        return self._baseline.exists()

    def baseline(self) -> Result:
        result = open_result(self._baseline)
        summary = result.record
        if isinstance(summary, ContractSummary) and (self._baseline / _LATER_LIMITS).exists():
            limits = load_result(self._baseline / _LATER_LIMITS).record
            assert isinstance(limits, RunSummary)
            summary.tests.append(summary_of_test(limits.name, {_LATER_LIMITS: limits}))
            summary.metrics = medians_by_test(summary.tests)
        return result

    def accept(self, night: Path) -> None:
        _copy_whole(night, self._baseline, self.folder / f"baseline-until-{night.name}")

    def close_night(self, night: Path, verdict: str) -> None:
        record = {"folder": night.name, "verdict": verdict, "contents": _contents(night)}
        with replacing(night / _RECORD) as file:
            file.write(json.dumps(record, indent=1).encode())

    def _night_folders(self) -> list[Path]:
        return sorted(path for path in self.folder.iterdir() if _NIGHT.fullmatch(path.name) and path.is_dir())

    def nights(self) -> list[Night]:
        """The earliest first."""
        found = []
        for path in self._night_folders() if self.folder.is_dir() else ():
            try:
                summary = load_result(path).record
            except InputError as error:
                log.warning("Leaving a night out of the trend: %s", error)
                continue
            if isinstance(summary, ContractSummary):
                found.append(Night(path.name, summary, str(_record(path).get("verdict") or verdict_of(summary).text)))
        return sorted(found, key=lambda night: night.summary.started or "")

    def prune(self, keep: int, tonight: Path) -> tuple[list[str], list[str]]:
        """Those before the latest so many that finished. Returns the removed ones, and those that were not its own."""
        removed, spared = [], []
        nights = self.nights()
        finished = [index for index, night in enumerate(nights) if night.summary.is_complete]
        older = nights[: finished[-keep]] if len(finished) >= keep else []
        for night in (self.folder / one.name for one in older if one.name != tonight.name):
            is_baseline = any(path.resolve() == night.resolve() for path in self.folder.glob("baseline*"))
            if night.is_symlink() or is_baseline or _record(night).get("contents") != _contents(night):
                spared.append(night.name)
            else:
                shutil.rmtree(night)
                removed.append(night.name)
        return removed, spared
