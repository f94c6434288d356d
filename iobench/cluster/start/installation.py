"""What a host has installed, and whether it can take part in a run."""

import functools
import hashlib
import socket
from collections import defaultdict
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import NamedTuple, Self

from iobench.base.liveness import boot_id
from iobench.base.units import some_of

INSTALL = 'Install it there as here, with pip install ".[mpich]"'
_PACKAGE = Path(__file__).parents[2]


def mpich_library() -> str | None:
    """That of the `mpich` wheel. Another MPI may speak to no launcher but its own."""
    try:
        metadata.version("mpi4py")
        files = metadata.files("mpich") or []
    except metadata.PackageNotFoundError:
        return None
    return next((str(file.locate()) for file in files if file.name.startswith("libmpi.so.")), None)


@functools.cache
def _version() -> str:
    """Commits between two releases share a number, so the source is part of it. Tasks send each other objects."""
    digest = hashlib.sha256()
    for file in sorted(_PACKAGE.rglob("*.py")):
        digest.update(file.read_bytes())
    return f"{metadata.version('iobench')}+{digest.hexdigest()[:8]}"


class Installation(NamedTuple):
    host: str
    boot: str
    version: str
    has_mpich: bool

    @classmethod
    def here(cls) -> Self:
        return cls(socket.gethostname(), boot_id(), _version(), mpich_library() is not None)


def problems_of(hosts: Mapping[str, Installation], reference: Installation) -> list[str]:
    """`hosts` has each under the name that the user knows."""
    problems = []
    if others := [f"{name} has {own.version}" for name, own in hosts.items() if own.version != reference.version]:
        problems.append(f"{reference.host} has iobench {reference.version}, but {some_of(others)}. {INSTALL}")
    if len(hosts) > 1 and (without := [name for name, own in hosts.items() if not own.has_mpich]):
        problems.append(f'mpi4py or mpich is missing on {some_of(without)}. Run pip install ".[mpich]" there')
    # A run tells hosts apart by their names, and would share out one host's cores and disks among these.
    machines: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for name, own in hosts.items():
        machines[own.host][own.boot] = name
    problems += [
        f"{some_of(list(names.values()))} are different machines that all call themselves {host}. "
        "Give each a host name of its own"
        for host, names in machines.items()
        if len(names) > 1
    ]
    return problems
