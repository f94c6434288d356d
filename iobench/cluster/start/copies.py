"""Which copy of a command this process is, by the variables that `torchrun` sets."""

import hmac
import json
import os
from typing import NamedTuple, Self

from iobench.base.errors import InputError
from iobench.cluster.launchers import has_mpi_launcher

_VARIABLES = ("WORLD_SIZE", "RANK", "MASTER_ADDR", "MASTER_PORT")
_ALONE = "or give --alone to run by itself"
_HIGHEST_PORT = 65535
# Far above any cluster. It keeps a mistyped size from filling the memory.
_MOST_COPIES = 100_000
# torchrun's own store listens on MASTER_PORT. The next ports are often those of other jobs.
_BESIDE_TORCHRUN = 1000


def _number(name: str, allowed: range) -> int:
    text = os.environ[name].strip()
    if not (text.isdecimal() and len(text) <= len(str(allowed.stop)) and int(text) in allowed):
        raise InputError(f"{name} is '{text[:40]}'. Set it to a number from {allowed[0]} to {allowed[-1]}, {_ALONE}")
    return int(text)


def _address() -> str:
    address = os.environ["MASTER_ADDR"].strip().strip("[]")
    try:
        address.encode("idna")
    except UnicodeError:
        raise InputError(f"MASTER_ADDR is '{address[:80]}'. Set it to the name of rank 0's host, {_ALONE}") from None
    return address


class Copy(NamedTuple):
    rank: int
    size: int
    address: str
    port: int
    # Equal in the copies of one job, and never sent.
    key: bytes

    @classmethod
    def of_environment(cls, command: object) -> Self | None:
        """None if there is nobody to join. `command` is all that must be equal in the copies."""
        under_torchrun = "TORCHELASTIC_RUN_ID" in os.environ
        if os.environ.get("WORLD_SIZE", "").strip() in ("", "0", "1") or (has_mpi_launcher() and not under_torchrun):
            return None
        size = _number("WORLD_SIZE", range(1, _MOST_COPIES + 1))
        if missing := [name for name in _VARIABLES if not os.environ.get(name, "").strip()]:
            raise InputError(
                f"WORLD_SIZE is {size}, so this copy would join others, but it lacks {' and '.join(missing)}. "
                f"Set {'that' if len(missing) == 1 else 'those'}, {_ALONE}"
            )
        port = _number("MASTER_PORT", range(1, _HIGHEST_PORT + 1))
        if os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True":
            port += _BESIDE_TORCHRUN if port + _BESIDE_TORCHRUN <= _HIGHEST_PORT else -_BESIDE_TORCHRUN
        job = [size, command, os.environ.get("IOBENCH_JOB_ID"), os.environ.get("TORCHELASTIC_RUN_ID")]
        return cls(_number("RANK", range(size)), size, _address(), port, json.dumps(job, sort_keys=True).encode())

    @property
    def door(self) -> str:
        return f"{self.address}:{self.port}"

    def proof(self, rank: int) -> bytes:
        return hmac.digest(self.key, str(rank).encode(), "sha256")
