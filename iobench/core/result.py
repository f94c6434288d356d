"""A result folder: `summary.json`, and Parquet tables of the timeline, histograms and kept requests."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobench.core.errors import InputError
from iobench.core.histogram import value_of
from iobench.core.measurement import Measurement, Request
from iobench.core.redact import redact_all

FORMAT = 1
Summary = dict[str, Any]
_COLUMNS = {
    "timeline": {"series": "string", "gpu": "int32", "start": "float64", "seconds": "float64", "value": "float64"},
    "histograms": {
        "operation": "string",
        "activity": "string",
        "place": "string",
        "gpu": "int32",
        "measure": "string",
        "seconds": "float64",
        "count": "int64",
    },
    "requests": {
        "kept_as": "string",
        "operation": "string",
        "activity": "string",
        "place": "string",
        "gpu": "int32",
        "key": "string",
        "offset": "int64",
        "bytes": "int64",
        "start": "float64",
        "latency": "float64",
        "error": "string",
    },
}


@dataclass(frozen=True)
class Result:
    """A saved result."""

    folder: Path
    summary: Summary

    @property
    def metrics(self) -> dict[str, float]:
        metrics: dict[str, float] = self.summary["metrics"]
        return metrics

    def table(self, name: str) -> dict[str, NDArray[Any]]:
        """The columns of "timeline", "histograms" or "requests". They are empty where nothing was measured."""
        import pyarrow.parquet

        path = self.folder / f"{name}.parquet"
        if not path.exists():
            return {column: np.array([]) for column in _COLUMNS[name]}
        try:
            with path.open("rb") as file:
                table = pyarrow.parquet.read_table(file, columns=list(_COLUMNS[name]))
        except (OSError, pyarrow.ArrowException) as error:
            raise InputError(f"{path} is damaged ({error}); copy the result folder again") from error
        return {column: table[column].to_numpy() for column in _COLUMNS[name]}


def load_result(folder: str | os.PathLike[str]) -> Result:
    path = Path(folder).expanduser()
    file = path if path.is_file() else path / "summary.json"
    try:
        summary = json.loads(file.read_bytes())
    except OSError as error:
        raise InputError(
            f"{path} is no result folder: {file.name}: {error.strerror}; give one that iobench wrote"
        ) from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON ({error}); copy the result folder again") from error
    if not isinstance(summary, dict) or not isinstance(summary.get("format"), int):
        raise InputError(f"{file} is not an iobench summary; give a folder that iobench wrote")
    if summary["format"] > FORMAT:
        raise InputError(f"{file} has format {summary['format']}, which is newer than this iobench; upgrade iobench")
    expected = {"status": str, "metrics": dict, "per_gpu": list, "findings": list, "checks": list}
    for key, kind in expected.items():
        if not isinstance(summary.get(key), kind):
            raise InputError(f"{file} lacks '{key}'; copy the result folder again")
    return Result(file.parent, summary)


def to_json(value: Any) -> str:
    return json.dumps(redact_all(value), indent=1, allow_nan=False, default=lambda number: number.item()) + "\n"


def save_summary(folder: Path, summary: Summary) -> Result:
    text = to_json(summary)
    unfinished = folder / "summary.json.unfinished"
    unfinished.write_text(text)
    unfinished.replace(folder / "summary.json")
    return Result(folder, json.loads(text))


def save_tables(folder: Path, found: Measurement) -> None:
    import pyarrow
    import pyarrow.parquet

    for name, columns in (
        ("timeline", _timeline(found)),
        ("histograms", _histograms(found)),
        ("requests", _requests(found)),
    ):
        schema = pyarrow.schema(_COLUMNS[name].items(), metadata={"iobench.format": str(FORMAT)})
        table = pyarrow.table(columns or [[]] * len(schema), schema=schema)
        with (folder / f"{name}.parquet").open("wb") as file:
            pyarrow.parquet.write_table(table, file, compression="zstd")


def _timeline(found: Measurement) -> list[Any]:
    width, pieces = found.timeline.width, []
    for name, values in found.timeline.series.items():
        gpus, bins = np.nonzero(values)
        pieces.append(
            (np.full(len(gpus), name, object), gpus, bins * width, np.full(len(gpus), width), values[gpus, bins])
        )
    return [np.concatenate(column) for column in zip(*pieces, strict=True)]


def _histograms(found: Measurement) -> list[Any]:
    rows = [
        (*channel, gpu, measure, value_of(bin_), count)
        for channel, traffic in found.traffic.items()
        for gpu, tally in traffic.by_gpu.items()
        for measure, histogram in (("latency", tally.latency), ("first_byte", tally.first_byte))
        for bin_, count in sorted(histogram.counts.items())
    ]
    return list(zip(*rows, strict=True))


def _requests(found: Measurement) -> list[Any]:
    def printable(request: Request) -> Request:
        return request._replace(key=request.key.encode(errors="replace").decode())

    kept = {"sample": found.sampled, "slowest": found.slowest, "error": found.failed}
    rows = [redact_all((why, *printable(request)[1:])) for why, requests in kept.items() for request in requests]
    return list(zip(*rows, strict=True))
