"""Whether a stepping thread's waits could be seen. Where they could not, all its time would pass for computing."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from iobench.base.units import MIB
from iobench.profiler.activity import Activity, Steps
from iobench.profiler.tracing.job_state import Sightings

# Less traffic than this cannot have held up many steps.
_NOTICEABLE = MIB


class Unseen(NamedTuple):
    """Why the waits for data, and for saves, were not seen. None where they were."""

    reading: str | None = None
    writing: str | None = None


def _unseen_reading(steps: Steps, received: int, seen: Sightings, activity: Activity) -> str | None:
    process, reads = seen.processes[steps.process], activity.by_process["read"].values()
    if steps.is_loader_timed:
        return None
    if received >= _NOTICEABLE:
        return "fetched data through a client whose requests are not known"
    if process.has_native_threads or process.has_library:
        return "took its data from a library's own threads, outside any DataLoader"
    if process.mapped_bytes > max(_NOTICEABLE, sum(one.tally.bytes for one in reads)):
        return "read most of its data through memory maps"
    return "may have read through io_uring or Linux AIO" if process.has_asynchronous_io else None


def unseen_waits(steps: Steps, moves: NDArray[Any], seen: Sightings, activity: Activity) -> Unseen:
    """`moves` is the traffic with the store that no known request accounts for."""
    own = moves[(moves["by"] == steps.process) & (moves["end"] > steps.first) & (moves["start"] < steps.last)]
    has_sent = own["write"].sum() >= _NOTICEABLE
    return Unseen(
        _unseen_reading(steps, int(own["read"].sum()), seen, activity),
        "wrote through a client whose requests are not known" if has_sent else None,
    )
