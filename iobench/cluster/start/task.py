"""What a task does for the agent that started it."""

import contextlib
import os
import socket
from collections.abc import Iterator
from typing import NoReturn

import psutil

from iobench.base.users_code import TASK_ADDRESS
from iobench.cluster.start.installation import mpich_library
from iobench.cluster.start.pmi import STARTED


def has_agent() -> bool:
    return {TASK_ADDRESS, "PMI_FD"} <= os.environ.keys()


def _tell_agent(command: str) -> None:
    # It may have gone already.
    with contextlib.suppress(OSError):
        os.write(int(os.environ["PMI_FD"]), f"cmd={command}\n".encode())


def abort(exit_code: int) -> NoReturn:
    """Ends all tasks. MPICH's own call would print a complaint, and return if nobody killed the task."""
    _tell_agent("abort")
    os._exit(exit_code)


def _interface() -> dict[str, str]:
    """By itself, libfabric may choose one that leads nowhere, such as Docker's bridge."""
    own = os.environ[TASK_ADDRESS]
    for name, addresses in psutil.net_if_addrs().items():
        if any(one.family != socket.AF_PACKET and one.address == own for one in addresses):
            return {"FI_TCP_IFACE": os.environ.get("FI_TCP_IFACE", name)}
    return {}


@contextlib.contextmanager
def connecting() -> Iterator[None]:
    """Around the start of MPI. The variables last no longer, since a storage client may use libfabric too."""
    if not has_agent():
        yield
        return
    # Only control messages cross MPI. Plain TCP carries them on any host, and leaves nothing in /dev/shm.
    settings = _interface() | {
        "MPI4PY_LIBMPI": mpich_library() or "",
        "MPIR_CVAR_CH4_NETMOD": "ofi",
        "MPIR_CVAR_NOLOCAL": "1",
        "FI_PROVIDER": "tcp",
    }
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings:
            del os.environ[name]
        os.environ.update(before)
    _tell_agent(STARTED)
