"""What the loads will need and send, and what a result should say of them."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from iobench.base.errors import InputError
from iobench.base.units import GIB, ceil_div, format_size, format_time
from iobench.engine.io.target import Target
from iobench.patterns.plan import Plan
from iobench.patterns.throughput.load import MOST_GROWTH, Load
from iobench.patterns.throughput.sizes import SizeRange, largest
from iobench.results.workload import Workload

# The kernel moves under 2 GiB in one request.
_LONGEST_QUEUED = GIB


def _check(load: Load, target: Target) -> None:
    if load.keys.operation == "create" and (not target.writes_in_place or target.spec.cache):
        raise InputError(f"{target.spec.label} cannot create open files. That needs a folder, with the native client")
    if load.moves != "blocks":
        return
    if load.writes and (not target.writes_in_place or target.spec.cache):
        raise InputError(
            f"{target.spec.label} cannot be written in place, as blocks are. That needs a folder, with the native or "
            "the io_uring client and no cache"
        )
    if target.spec.asks_for_queues and load.longest > _LONGEST_QUEUED:
        raise InputError(f"request_size: io_uring takes at most {format_size(_LONGEST_QUEUED)}. Lower it")


def _part_size(load: Load, target: Target) -> int:
    wanted = largest(load.keys.request_size) if load.keys.request_size and load.only_writes else None
    return min(load.object_size, target.part_size(load.object_size, wanted))


def _bytes_of(load: Load) -> int:
    return 0 if load.keys.operation == "create" else load.data.total_bytes


def _stored(load: Load, is_rewritten: bool) -> int:
    total = _bytes_of(load)
    if load.moves == "blocks" or not load.writes:
        return total
    # An object is rewritten beside its old self.
    beside = min(total, len(load.gpus) * load.keys.concurrency * load.object_size)
    if load.only_writes:
        return total + beside if is_rewritten else total
    return MOST_GROWTH * total + beside


def _buffers(load: Load, target: Target, verify: str) -> int:
    if load.moves == "blocks":
        return load.keys.concurrency * target.memory_of_read(load.longest, verify)
    reading = target.memory_of_read(load.longest, verify)
    writing = target.memory_of_write(_part_size(load, target))
    return load.keys.concurrency * max(reading if load.reads else 0, writing if load.writes else 0)


def _traffic(load: Load, target: Target) -> dict[str, float]:
    """Of one lap. Where sizes are drawn at random, there is no count of the requests."""
    keys, found = load.keys, {}
    times = len(load.gpus) if keys.sharing == "same" else 1
    is_drawn = isinstance(keys.object_size, SizeRange) or isinstance(load.request_size, SizeRange)
    for operation in load.shares.keys() & {"read", "write"}:
        piece = _part_size(load, target) if operation == "write" and load.moves == "objects" else load.longest
        size = load.objects * load.object_size if load.moves == "blocks" else load.data.total_bytes
        requests = load.objects * ceil_div(load.object_size, piece)
        if operation == "read" and load.moves == "objects" and keys.operation == "mixed":
            size, requests = min(size, load.objects * piece), load.objects
        found[f"{operation}.bytes"] = times * load.shares[operation] * size
        if not is_drawn:
            found[f"{operation}.requests"] = times * load.shares[operation] * requests
    return found


def _with_read_back(load: Load, traffic: dict[str, float]) -> Counter[str]:
    found = Counter(traffic)
    if load.keys.read_back:
        found.update({name.replace("write", "read"): size for name, size in traffic.items() if "write" in name})
    return found


def _assumptions(load: Load, target: Target) -> Iterator[str]:
    keys = load.keys
    if load.moves == "objects" and load.only_writes and keys.request_size and _part_size(load, target) != load.longest:
        yield f"The storage does not take that request_size; parts are {format_size(_part_size(load, target))}."
    if load.writes and not keys.durable:
        if target.needs_flushing:
            yield "The writes are not durable: nothing waits for fsync, so a cache may still hold them at the end."
        elif target.stores_bytes:
            yield "`durable: false` changes nothing here, since this storage answers a write only once it has it."
    if load.moves == "blocks" and load.writes and load.is_prepared and keys.fresh_bytes:
        yield "A block is overwritten with the bytes that it had, so that reads can be checked at any moment."
    if keys.read_back:
        yield "The laps that were finished are then read back and checked, in a phase of their own."
    if keys.rate or keys.requests_per_second:
        yield "The requests are held to a pace, so the rates do not show what the storage could give."


def _paced_seconds(load: Load, traffic: dict[str, float]) -> float:
    """Of one lap, at the least."""
    size, requests = (
        sum(amount for name, amount in traffic.items() if name.endswith(unit)) for unit in ("bytes", "requests")
    )
    keys = load.keys
    return max(size / (keys.rate or math.inf), requests / (keys.requests_per_second or math.inf)) / len(load.gpus)


def _note_requests(found: Plan, load: Load, of_a_lap: dict[str, float]) -> None:
    """Of several teams, the smallest requests count."""
    seconds = _paced_seconds(load, of_a_lap)
    for operation in load.shares.keys() & {"read", "write"}:
        size, requests = of_a_lap[f"{operation}.bytes"], of_a_lap.get(f"{operation}.requests")
        mean = size / requests if requests else load.bytes_a_turn
        found.request_bytes[operation] = min(mean, found.request_bytes.get(operation, mean))
        if seconds:
            found.paces[operation] = found.paces.get(operation, 0.0) + size / seconds


def plan(loads: Sequence[Load], target: Target, duration: float | None, warmup: float, verify: str) -> Plan:
    found, traffic = Plan(stored={"target": 0}), Counter[str]()
    seconds = 0.0
    for load in loads:
        _check(load, target)
        laps = load.laps(duration)
        found.stored["target"] += _stored(load, is_rewritten=laps > 1 or warmup > 0)
        found.buffer_bytes_per_gpu = max(found.buffer_bytes_per_gpu, _buffers(load, target, verify))
        found.assumptions += [note for note in _assumptions(load, target) if note not in found.assumptions]
        of_a_lap = _traffic(load, target)
        _note_requests(found, load, of_a_lap)
        seconds = max(seconds, math.inf if laps == math.inf else laps * _paced_seconds(load, of_a_lap))
        if not duration:
            traffic.update({name: round(laps * amount) for name, amount in _with_read_back(load, of_a_lap).items()})
    found.metrics = {"dataset.bytes": sum(map(_bytes_of, loads)), **traffic}
    found.seconds = warmup + min(seconds, duration or math.inf)
    if warmup and any(load.writes for load in loads):
        found.written["target"] = math.inf
    if warmup:
        found.assumptions.append(f"A warm-up of {format_time(warmup)} comes first, and counts in no rate or time.")
    in_flight = max(load.keys.concurrency for load in loads)
    is_queued = target.spec.asks_for_queues and not target.spec.cache and all(load.moves == "blocks" for load in loads)
    found.workload = Workload(
        in_flight=in_flight,
        is_queued=is_queued,
        has_unlike_gpus=len(loads) > 1,
        has_uneven_depth=is_queued and any(load.streams_without_a_queue < load.keys.concurrency for load in loads),
    )
    found.facts = {"concurrency": in_flight}
    if any(load.writes for load in loads):
        found.facts["durable"] = not target.needs_flushing or all(load.keys.durable for load in loads if load.writes)
    return found
