"""Writes a result's files so that each is whole or absent, and holds no secret."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from iobench.base.redact import redact_all


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """After a failure, such as a full disk, the path holds what it held before."""
    unfinished = path.with_name(f"{path.name}.unfinished")
    try:
        with unfinished.open("wb") as file:
            yield file
        unfinished.replace(path)
    finally:
        with contextlib.suppress(OSError):
            unfinished.unlink()


def to_json(value: Any) -> str:
    return json.dumps(redact_all(value), indent=1, allow_nan=False, default=lambda number: number.item()) + "\n"
