"""Saves and loads one host's part of a profile, in a folder of its own under `hosts`."""

import json
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from iobench.base.errors import InputError
from iobench.results.files.measurement_file import load_raw, save_raw
from iobench.results.files.result import describe_mismatch
from iobench.results.files.trace import TRACE_FILE
from iobench.results.files.writing import replacing, to_json
from iobench.results.host_profile import HOST_FORMAT, STEP_ROW, HostProfile, Part, StepTable
from iobench.results.measured.raw import RawRun
from iobench.results.summary import RunSummary

HOSTS_FOLDER, HOST_FILE, _STEPS_FILE = "hosts", "host.json", "steps.parquet"
_COLUMNS = STEP_ROW.names or ()


def save_part(folder: Path, part: Part) -> None:
    """host.json goes last, so that a folder with it is whole."""
    import pyarrow
    import pyarrow.parquet

    facts = part.facts
    outline = RunSummary(name=facts.name, status="complete")
    save_raw(folder, RawRun(outline, {}, [facts.host] * max(1, len(facts.ranks)), part.measurement, {}))
    rows = np.concatenate([np.zeros(0, STEP_ROW), *part.steps.values()])
    gpus = np.repeat(np.array(list(part.steps), np.int32), [len(table) for table in part.steps.values()])
    with replacing(folder / _STEPS_FILE) as file:
        table = pyarrow.table({"gpu": gpus} | {name: rows[name] for name in _COLUMNS})
        pyarrow.parquet.write_table(table, file, compression="zstd")
    with replacing(folder / HOST_FILE) as file:
        file.write(to_json(facts.model_dump()).encode())


def _damaged(file: Path, problem: object) -> InputError:
    return InputError(f"{file} is damaged ({problem}). Copy the profile's folder again")


def _facts(file: Path) -> HostProfile:
    try:
        content = json.loads(file.read_bytes())
        if content["format"] > HOST_FORMAT:
            raise InputError(
                f"{file} has format {content['format']}, which is newer than this iobench. Upgrade iobench"
            )
        return HostProfile.model_validate(content)
    except ValidationError as error:
        raise _damaged(file, describe_mismatch(error)) from None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise _damaged(file, error) from None


def _steps(file: Path) -> dict[int, StepTable]:
    import pyarrow.parquet

    try:
        with file.open("rb") as opened:
            table = pyarrow.parquet.ParquetFile(opened, pre_buffer=False).read(use_threads=False)
        rows = np.zeros(len(table), STEP_ROW)
        for name in _COLUMNS:
            rows[name] = table[name].to_numpy()
        gpus = table["gpu"].to_numpy()
    except (OSError, KeyError, pyarrow.ArrowException) as error:
        raise _damaged(file, error) from None
    return {gpu: rows[gpus == gpu] for gpu in np.unique(gpus).tolist()}


def load_part(folder: Path) -> Part:
    facts, trace = _facts(folder / HOST_FILE), folder / TRACE_FILE
    return Part(facts, load_raw(folder).measurement, _steps(folder / _STEPS_FILE), trace if trace.exists() else None)


def finished_parts(result_folder: Path) -> list[Path]:
    return sorted(file.parent for file in (result_folder / HOSTS_FOLDER).glob(f"*/{HOST_FILE}"))
