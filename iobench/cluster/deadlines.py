"""How long hosts wait for each other."""

import contextlib
import os

from iobench.base.units import DAY, parse_time

# In seconds. A heartbeat comes each second, so less would lose sound hosts.
_SHORTEST, _SILENCE = 2.0, 30.0
# The kernel takes a connection's deadline in milliseconds, and in 31 bits.
_LONGEST = DAY
# A scheduler may have to find a node and pull an image first.
_SILENCES_FOR_A_START = 10


def _of_variable(name: str, default: float) -> float:
    with contextlib.suppress(ValueError):
        return min(_LONGEST, max(_SHORTEST, parse_time(os.environ.get(name, ""))))
    return default


def patience() -> float:
    """How long a host or a worker may be silent before it counts as lost."""
    return _of_variable("IOBENCH_HOST_TIMEOUT", _SILENCE)


def start_patience() -> float:
    """How long a host may take to come to the start."""
    return _of_variable("IOBENCH_START_TIMEOUT", _SILENCES_FOR_A_START * patience())
