"""A result's Parquet tables: the timeline, the histograms and the kept requests."""

from pathlib import Path
from typing import Any

import numpy as np

from iobench.base.errors import InputError
from iobench.base.redact import redact_all
from iobench.results.files.writing import replacing
from iobench.results.loaded import Columns
from iobench.results.measured.histogram import value_of
from iobench.results.measured.measurement import Measurement, Request
from iobench.results.summary import FORMAT

COLUMNS = {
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
        "first_read": "bool",
        "connect_time": "float64",
    },
}
# Earlier writers of this format left these out.
_OPTIONAL_COLUMNS = {"requests": {"first_read": None, "connect_time": 0.0}}
TABLE_FILES = tuple(f"{name}.parquet" for name in COLUMNS)


def load_table(folder: Path, name: str) -> Columns:
    import pyarrow.parquet

    if name not in COLUMNS:
        raise InputError(f"there is no table '{name}'. Choose from {', '.join(COLUMNS)}")
    path = folder / f"{name}.parquet"
    if not path.exists():
        return {column: np.array([]) for column in COLUMNS[name]}
    try:
        with path.open("rb") as file:
            # One of Arrow's threads that still holds the file when a script ends would abort the process.
            table = pyarrow.parquet.ParquetFile(file, pre_buffer=False).read(list(COLUMNS[name]), use_threads=False)
        absent = {column: np.full(len(table), value) for column, value in _OPTIONAL_COLUMNS.get(name, {}).items()}
        found = absent | {column: table[column].to_numpy() for column in table.column_names}
        return {column: found[column] for column in COLUMNS[name]}
    except (OSError, KeyError, pyarrow.ArrowException) as error:
        raise InputError(f"{path} is damaged ({error}). Copy the result folder again") from error


def save_tables(folder: Path, found: Measurement) -> None:
    import pyarrow
    import pyarrow.parquet

    for name, columns in (
        ("timeline", _timeline(found)),
        ("histograms", _histograms(found)),
        ("requests", _requests(found)),
    ):
        schema = pyarrow.schema(COLUMNS[name].items(), metadata={"iobench.format": str(FORMAT)})
        table = pyarrow.table(columns or [[]] * len(schema), schema=schema)
        with replacing(folder / f"{name}.parquet") as file:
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
        (*flow, gpu, measure, value_of(bin_), count)
        for flow, traffic in found.traffic.items()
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
