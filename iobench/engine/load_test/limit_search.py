"""Which loads to put on the storage, one after another, to find its limits: in full, or just around a run's own."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from iobench.base.units import KIB, MIB
from iobench.engine.gpu import Gpu
from iobench.engine.io.payload import Blob
from iobench.engine.load_test.fixed_load import FEWEST_WAVES, FixedLoad, LoadTest
from iobench.results.limits import Level, LevelKind

_SMALL = 4 * KIB
# In seconds. Requests that are this far apart meet no cap of 10 a second or more.
_APART = 0.1
# In seconds. Up to this, a wait may be mostly the waking of an idle core, so it is measured again without pauses.
_WAKING_UP, _REQUESTS_IN_A_ROW = 0.004, 200
# A level lasts for this many of its slowest possible requests, so that whole ones fill its window.
_WAVES = 4
# Requests queue once they take this many times as long as with fewer in flight.
QUEUEING = 1.3
# With at least twice as many in flight, a rate has levelled off if it rose less than this, and is far from that if
# it kept this share of its rate for each stream.
_LEVEL, _SCALES_WELL = 1.15, 0.85
# A level that reached this share of another's limit may have been held back by that one.
NEAR_LIMIT = 0.7
# A level gets this many times the requests that it is expected to make.
_SPARE = 1.5
_MOST_STREAMS_A_LANE = 512

# The full form. One stream is timed on requests whose bytes take at least this many seconds, and twice their wait.
_LONG_TRANSFER = 0.5
_FIRST_STREAMED, _LARGEST_STREAMED, _LARGEST_IN_PARALLEL = 256 * KIB, 64 * MIB, 16 * MIB
_MOST_GROWTH = 8
# For bandwidth, a request's bytes take one stream about this many seconds.
_SHORT_TRANSFER = 0.1
_REQUESTS_ALONE, _STREAMED_REQUESTS = 41, 5

# The short form asks for this many times what the run needs. A limit beyond that does not matter to it.
_ENOUGH = 1.3
_FEW_REQUESTS = 5
# Where the median request takes less than this share of the mean, a few slow ones set the rate, and not a limit.
_OF_THE_MEAN = 0.5
# In a queue all wait alike, so that the quicker ones take at least this share of the median.
_OF_THE_MEDIAN = 0.75
# Where only some are held up, as by a quota in portions, a limit shows in that so many times as many in flight gain
# less than this, over so many seconds.
_MORE_IN_FLIGHT, _LITTLE_GAIN, _SEVERAL_PORTIONS = 4, 1.5, 4.0
_SHORTEST_LEVEL, _LONGEST_LEVEL = 1.5, 5.0
# Requests of another size differ by this factor, which tells a limit on bytes from one on requests.
_OTHER_SIZE = 4


class Demand(NamedTuple):
    """What a run asked of one place, over all its GPUs."""

    place: str
    operation: str
    size: int
    in_flight: int
    # In bytes a second.
    got: float
    needed: float
    # Where the storage's total is looked for: the most that the whole job would have in flight.
    in_flight_in_job: int = 0
    # The bytes and the requests a second of the jobs that ran beside it, on the same storage.
    beside: float = 0.0
    requests_beside: float = 0.0

    @property
    def enough(self) -> float:
        return _ENOUGH * (self.needed + max(self.beside, self.requests_beside * self.size))

    @property
    def least_room(self) -> int:
        """The bytes that a load test must be able to store, to repeat this load."""
        return FEWEST_WAVES * _OTHER_SIZE * self.size * self.in_flight


async def _alone(load_test: LoadTest, kind: LevelKind, size: int, requests: int, seconds: float, pause: float) -> Level:
    return load_test.keep(await load_test.measure(kind, FixedLoad(size, 1, seconds, requests, pause=pause)))


async def _wait(load_test: LoadTest, size: int, requests: int, seconds: float) -> float:
    """The time of a small request that is alone."""
    apart = (await _alone(load_test, "latency", size, requests, seconds, _APART)).latency
    if apart > _WAKING_UP:
        return apart
    return min(apart, (await _alone(load_test, "latency", size, _REQUESTS_IN_A_ROW, seconds, pause=0.0)).latency)


async def _one_stream(load_test: LoadTest, wait: float, seconds: float) -> Level:
    largest = min(_LARGEST_STREAMED, load_test.room // FEWEST_WAVES)
    size, long_enough = min(_FIRST_STREAMED, largest), max(_LONG_TRANSFER, 2 * wait)
    while True:
        level = await _alone(load_test, "stream", size, _STREAMED_REQUESTS, seconds, pause=0.0)
        transfer = max(level.latency - wait, long_enough / _MOST_GROWTH)
        if transfer >= long_enough or size == largest:
            return level
        size = min(largest, math.ceil(_LEVEL * size * long_enough / transfer))


async def _ramp(
    load_test: LoadTest,
    kind: LevelKind,
    size: int,
    latency: float,
    seconds: float,
    start: Level | None = None,
    enough: float = math.inf,
) -> Level:
    """More and more in flight, until the rate levels off, or `enough` meet no queue. `latency` is that of one alone."""
    most = load_test.lanes * max(2, min(_MOST_STREAMS_A_LANE, load_test.room // (_WAVES * size)))
    last = start or Level(kind, size, 1, 1 / latency, latency, latency)
    in_flight = min(most, max(2 * last.in_flight, load_test.lanes))
    while True:
        growth = in_flight / last.in_flight
        length = max(seconds, min(_WAVES * last.latency * growth, _WAVES * seconds))
        requests = _SPARE * last.requests_per_second * growth * length
        level = await load_test.measure(kind, FixedLoad(size, in_flight, length, requests, stagger=latency))
        gain = level.requests_per_second / last.requests_per_second
        # The first level is compared with an estimate, so only queueing can end the ramp there.
        is_full = gain < _LEVEL and level.quick_latency >= QUEUEING * last.quick_latency
        # Two threads that wake each other slow so quick a request as a queue would, so a later level must show it.
        is_full &= last.in_flight > 1 or latency > _WAKING_UP
        level = load_test.keep(replace(level, is_full=is_full))
        scales_well = gain >= _SCALES_WELL * growth
        if (
            is_full
            or in_flight >= (min(most, enough) if scales_well else most)
            or (gain < _LEVEL and last.in_flight > 1)
        ):
            return level
        last, in_flight = level, min(most, in_flight * (4 if scales_well else 2))


async def find_limits(load_test: LoadTest, seconds: float) -> None:
    """The full form. A level lasts for about `seconds`."""
    wait = await _wait(load_test, _SMALL, _REQUESTS_ALONE, 2 * seconds)
    stream = await _one_stream(load_test, wait, seconds)
    by_count = await _ramp(load_test, "request-rate", _SMALL, wait, seconds)
    stream_rate = stream.size / max(stream.latency - wait, stream.latency / 2)
    largest = min(_LARGEST_IN_PARALLEL, stream.size)
    size = min(largest, max(_SMALL, round(stream_rate * max(_SHORT_TRANSFER, wait))))
    while True:
        level = await _ramp(load_test, "bandwidth", size, wait + size / stream_rate, seconds)
        if size == largest or level.requests_per_second < NEAR_LIMIT * by_count.requests_per_second:
            return
        size = min(largest, _OTHER_SIZE * size)


def _length(slowest_request: float) -> float:
    return min(_LONGEST_LEVEL, max(_SHORTEST_LEVEL, _WAVES * slowest_request))


async def _press(load_test: LoadTest, demand: Demand, kind: LevelKind, size: int, latency: float) -> Level:
    """With enough in flight to get more than the run needs if nothing is full."""
    # Small requests stand for as many of the run's, and others for as many bytes.
    worth = max(size, demand.size)
    wanted = demand.enough / worth
    most = load_test.lanes * max(2, min(_MOST_STREAMS_A_LANE, load_test.room // (FEWEST_WAVES * size)))

    async def measure(in_flight: int, shortest: float) -> Level:
        seconds = max(shortest, _length(in_flight * worth / (demand.got + demand.beside)))
        return await load_test.measure(kind, FixedLoad(size, in_flight, seconds, 2 * wanted * seconds, stagger=latency))

    def falls_short(level: Level) -> bool:
        # An existing object may have been smaller than a request.
        return bool(level.requests_per_second * max(level.size, demand.size) < demand.enough)

    level = await measure(min(most, max(2, demand.in_flight, math.ceil(_SPARE * wanted * latency))), _SHORTEST_LEVEL)
    is_typical = level.latency >= _OF_THE_MEAN * level.in_flight / level.requests_per_second
    is_full = falls_short(level) and is_typical and level.quick_latency >= QUEUEING * latency
    is_beyond_doubt = is_full and level.quick_latency >= _OF_THE_MEDIAN * level.latency
    harder = _MORE_IN_FLIGHT * level.in_flight
    # A queue that outlasts the level would flatter its rate.
    can_press_harder = harder <= min(most, _SEVERAL_PORTIONS * level.requests_per_second)
    if is_beyond_doubt or not (falls_short(level) and can_press_harder):
        return load_test.keep(replace(level, is_full=is_full))
    first = load_test.keep(level)
    level = await measure(harder, _SEVERAL_PORTIONS)
    is_full = falls_short(level) and level.requests_per_second < _LITTLE_GAIN * first.requests_per_second
    return load_test.keep(replace(level, is_full=is_full))


async def _control(load_test: LoadTest, demand: Demand, alone: float) -> Level:
    seconds = _length(demand.in_flight * demand.size / demand.got)
    requests = 2 * _SPARE * seconds * demand.got / demand.size
    load = FixedLoad(demand.size, demand.in_flight, seconds, requests, stagger=alone)
    return load_test.keep(await load_test.measure("control", load))


async def check_limits(demand: Demand, room_per_gpu: int, existing: Sequence[Blob], gpu: Gpu) -> None:
    """The short form: the limits below the run's need, or the total for a job. The run's own load is the control."""
    load_test = await LoadTest.open(gpu, demand.place, demand.operation, room_per_gpu)
    load_test.existing = existing
    if existing:
        demand = demand._replace(size=round(fmean(min(blob.size, demand.size) for blob in existing)))
    small = max(1, min(_SMALL, demand.size // _OTHER_SIZE))
    wait = await _wait(load_test, small, _FEW_REQUESTS, _SHORTEST_LEVEL)
    alone = (await _alone(load_test, "stream", demand.size, _FEW_REQUESTS, _SHORTEST_LEVEL, _APART)).latency
    if demand.in_flight_in_job:
        control = await _control(load_test, demand, alone)
        await _ramp(load_test, "bandwidth", demand.size, alone, _SHORTEST_LEVEL, control, demand.in_flight_in_job)
        return
    by_bytes = await _press(load_test, demand, "bandwidth", demand.size, alone)
    if by_bytes.is_full:
        by_count = await _press(load_test, demand, "request-rate", small, wait)
        if by_bytes.requests_per_second >= NEAR_LIMIT * by_count.requests_per_second:
            larger_alone = wait + _OTHER_SIZE * max(0.0, alone - wait)
            await _press(load_test, demand, "bandwidth", _OTHER_SIZE * demand.size, larger_alone)
    await _control(load_test, demand, alone)
