"""A result folder, opened."""

import json
import os
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from iobench.base.errors import InputError
from iobench.results.files.migration import is_from_first_release, migrate
from iobench.results.files.tables import load_table
from iobench.results.files.writing import replacing, to_json
from iobench.results.loaded import Columns
from iobench.results.summary import ALWAYS_PRESENT, FORMAT, AnySummary, Summary

SUMMARY_FILE = "summary.json"
# In a contract's result: every test, written out in place.
CONTRACT_FILE = "contract.yaml"
# In a sweep's: every point, likewise.
SWEEP_FILE = "sweep.yaml"


@cache
def _summaries() -> TypeAdapter[Summary]:
    return TypeAdapter(AnySummary)


@dataclass(frozen=True)
class Result:
    """A saved result."""

    folder: Path
    # What `summary.json` holds.
    summary: dict[str, Any]
    # The same, typed.
    record: Summary = field(repr=False, compare=False)

    @classmethod
    def of(cls, folder: Path, record: Summary) -> "Result":
        """As it will be once it is saved and opened, and so without secrets."""
        summary = json.loads(to_json(record.model_dump()))
        return cls(folder, summary, _summaries().validate_python(summary))

    @property
    def metrics(self) -> dict[str, float]:
        return self.record.metrics

    @property
    def is_running(self) -> bool:
        """Whether the command is still under way. Until it ends, its status says "failed"."""
        return self.record.is_running

    def table(self, name: str) -> Columns:
        """The columns of "timeline", "histograms" or "requests". They are empty where nothing was measured."""
        return load_table(self.folder, name)

    def save(self) -> None:
        with replacing(self.folder / SUMMARY_FILE) as file:
            file.write(to_json(self.summary).encode())


def describe_mismatch(error: ValidationError) -> str:
    first = error.errors(include_url=False)[0]
    return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"


def _typed(summary: dict[str, Any], file: Path) -> Summary:
    def not_as_written(problem: str) -> InputError:
        return InputError(f"{file} is not as iobench writes it ({problem}). Copy the result folder again")

    try:
        record = _summaries().validate_python(summary)
    except ValidationError as error:
        raise not_as_written(describe_mismatch(error)) from None
    if is_from_first_release(summary):
        try:
            migrate(record)
        except (KeyError, TypeError) as error:
            raise not_as_written(f"facts: {error}") from None
    return record


def load_result(folder: str | os.PathLike[str]) -> Result:
    path = Path(folder).expanduser()
    file = path if path.is_file() else path / SUMMARY_FILE
    try:
        summary = json.loads(file.read_bytes())
    except OSError as error:
        raise InputError(
            f"{path} is no result folder. Its {file.name} cannot be read ({error.strerror}). "
            "Give one that iobench wrote"
        ) from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON ({error}). Copy the result folder again") from error
    if not isinstance(summary, dict) or not isinstance(summary.get("format"), int):
        raise InputError(f"{file} is not an iobench summary. Give a folder that iobench wrote")
    if summary["format"] > FORMAT:
        raise InputError(f"{file} has format {summary['format']}, which is newer than this iobench. Upgrade iobench")
    for key in ALWAYS_PRESENT:
        if key not in summary:
            raise InputError(f"{file} lacks '{key}'. Copy the result folder again")
    return Result(file.parent, summary, _typed(summary, file))
