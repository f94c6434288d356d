"""Whether this host has the space, the memory and the open files that a run needs."""

from collections import Counter
from collections.abc import Sequence

from iobench.base.errors import RunError
from iobench.base.open_files import file_limit, too_many
from iobench.base.units import format_size
from iobench.host.resources import available_memory
from iobench.patterns.plan import Plan
from iobench.results.parts import TargetFacts


def check_room(needs: Sequence[tuple[TargetFacts, int]], peak: int) -> None:
    """`needs` pairs a target's facts with the bytes to be written there. Folders on one device add up."""
    by_device: Counter[object] = Counter()
    for facts, size in needs:
        if facts.free_bytes is None:
            continue
        device = id(facts) if facts.device is None else facts.device
        by_device[device] += size
        if by_device[device] > facts.free_bytes:
            raise RunError(
                f"the run needs {format_size(by_device[device])} of space on {facts.url}, which has "
                f"{format_size(facts.free_bytes)} free. Make the pattern smaller, or choose another target"
            )
    in_ram = sum(size for facts, size in needs if facts.in_ram)
    if peak + in_ram > (available := available_memory()):
        raise RunError(
            f"the run needs {format_size(peak + in_ram)} of memory on this host, which has {format_size(available)}. "
            "Lower gpus, readers or request_size, or use more hosts"
        )


def check_open_files(plan: Plan, gpus_of_worker: int) -> None:
    """The plain loader's readers all start at once, each with a file or a connection."""
    loader, limit = plan.workload.loader, file_limit()
    if loader and not loader.library and (readers := gpus_of_worker * loader.readers) > limit:
        raise RunError(f"one worker would have {readers:,} readers, and so {too_many()}. More hosts also help")
