"""Keeps the latest check of each target for `iobench plan`, in the user's folder for programs' state."""

import contextlib
import hashlib
from pathlib import Path

from platformdirs import user_state_path

from iobench.results.files.writing import replacing, to_json
from iobench.results.host_capacity import HostCapacity


def _folder() -> Path:
    return user_state_path("iobench") / "checks"


def save(capacity: HostCapacity) -> None:
    """Raises OSError."""
    name = hashlib.sha256(f"{capacity.url} {capacity.client}".encode(errors="replace")).hexdigest()[:16]
    _folder().mkdir(parents=True, exist_ok=True)
    with replacing(_folder() / f"{name}.json") as file:
        file.write(to_json(capacity.model_dump()).encode())


def saved() -> list[HostCapacity]:
    """The latest comes first. One that cannot be read is left out, since another check makes it anew."""
    found = []
    with contextlib.suppress(OSError):
        for path in _folder().glob("*.json"):
            with contextlib.suppress(OSError, ValueError):
                found.append(HostCapacity.model_validate_json(path.read_bytes()))
    return sorted(found, key=lambda capacity: capacity.date, reverse=True)
