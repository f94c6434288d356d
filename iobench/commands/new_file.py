"""Writes what a command made to the file that `--out` names."""

import os
from collections.abc import Sequence
from pathlib import Path

from iobench.base.errors import InputError
from iobench.base.log import LOG_FILE
from iobench.results.files.measurement_file import MEASUREMENT_FILE
from iobench.results.files.result import CONTRACT_FILE, SUMMARY_FILE, SWEEP_FILE
from iobench.results.files.tables import TABLE_FILES

_MEASUREMENTS = (SUMMARY_FILE, MEASUREMENT_FILE, LOG_FILE, *TABLE_FILES)


def _is_a_results_own(path: Path, sources: Sequence[Path]) -> bool:
    real = Path(os.path.realpath(path))
    if real.name in _MEASUREMENTS:
        return True
    if (real.suffix == ".parquet" or real.name in (CONTRACT_FILE, SWEEP_FILE)) and (
        real.parent / SUMMARY_FILE
    ).exists():
        return True
    own = (source / name for source in sources for name in _MEASUREMENTS)
    return real.exists() and any(file.exists() and real.samefile(file) for file in own)


def write_file(out: str, text: str, force: bool | None = None, sources: Sequence[Path] = ()) -> None:
    """`force` is None for a command that has no such flag. `sources` are the result folders that it has read."""
    path = Path(os.path.expanduser(out))
    try:
        if _is_a_results_own(path, sources):
            raise InputError(f"--out {out} names a result's own data, which is never overwritten. Give another file")
        if path.is_dir():
            raise InputError(f"--out {out} exists, and is a folder. Give a file's name")
        # A pipe or a terminal, such as /dev/stdout, holds nothing to lose.
        mode = "w" if force or path.is_fifo() or path.is_char_device() else "x"
        with path.open(mode, encoding="utf-8", errors="replace") as file:
            file.write(text)
    except FileExistsError:
        fix = "so that nothing is overwritten" if force is None else "or add --force to replace it"
        raise InputError(f"--out {out} exists. Give a new file, {fix}") from None
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}. Give another file with --out") from error
