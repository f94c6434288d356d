"""Puts in a series' folder all that it takes to resume it."""

import shutil
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import BinaryIO

from iobench.config.writing import Keys, name_secrets, to_yaml
from iobench.patterns.abilities import input_files_of
from iobench.patterns.pattern import BasePattern
from iobench.runner.output.files import slug
from iobench.runner.output.result_folder import ResultFolder
from iobench.runner.progress import Progress


def _copy(source: Path, copy: BinaryIO) -> None:
    with source.open("rb") as file:
        shutil.copyfileobj(file, copy)


def copy_input_files(folder: ResultFolder, patterns: Iterable[BasePattern]) -> dict[Path, str]:
    """Returns the copies' names."""
    paths = dict.fromkeys(path for pattern in patterns for path in input_files_of(pattern).values())
    files = {path: f"input-{number}-{slug(path.name)}" for number, path in enumerate(paths, 1)}
    for path, name in files.items():
        folder.add_file(name, partial(_copy, path))
    return files


def save_keys(folder: ResultFolder, name: str, keys: Keys, comment: str, progress: Progress) -> None:
    text = to_yaml(keys, comment)
    folder.add_file(name, lambda file: file.write(text.encode(errors="replace")))
    if variables := ", ".join(name_secrets(keys)):
        progress.note(f"{name} holds no secrets. To resume or repeat this, export {variables}.")
