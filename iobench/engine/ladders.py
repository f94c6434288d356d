"""Which loads to put on the storage, one after another, to find its limits: in full, or just around a run's own."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from iobench.base.units import KIB, MIB
from iobench.engine.gauge import FEWEST_WAVES, Gauge, Load
from iobench.engine.gpu import Gpu
from iobench.engine.payload import Blob
from iobench.results.limits import Rung, RungKind

_SMALL = 4 * KIB
# In seconds. Requests that are this far apart meet no cap of 10 a second or more.
_APART = 0.1
# In seconds. Up to this, a wait may be mostly the waking of an idle core, so it is measured again without pauses.
_WAKING_UP, _REQUESTS_IN_A_ROW = 0.004, 200
# A rung lasts for this many of its slowest possible requests, so that whole ones fill its window.
_WAVES = 4
# Requests queue once they take this many times as long as with fewer in flight.
_QUEUEING = 1.3
# With at least twice as many in flight, a rate has levelled off if it rose less than this, and is far from that if
# it kept this share of its rate for each stream.
_LEVEL, _SCALES_WELL = 1.15, 0.85
# A rung that reached this share of another's limit may have been held back by that one.
NEAR_LIMIT = 0.7
# A rung gets this many times the requests that it is expected to make.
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
_SHORTEST_RUNG, _LONGEST_RUNG = 1.5, 5.0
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

    @property
    def enough(self) -> float:
        return _ENOUGH * self.needed

    @property
    def least_room(self) -> int:
        """The bytes that a gauge must be able to store, to repeat this load."""
        return FEWEST_WAVES * _OTHER_SIZE * self.size * self.in_flight


async def _alone(gauge: Gauge, kind: RungKind, size: int, requests: int, seconds: float, pause: float) -> Rung:
    return gauge.keep(await gauge.measure(kind, Load(size, 1, seconds, requests, pause=pause)))


async def _wait(gauge: Gauge, size: int, requests: int, seconds: float) -> float:
    """The time of a small request that is alone."""
    apart = (await _alone(gauge, "latency", size, requests, seconds, _APART)).latency
    if apart > _WAKING_UP:
        return apart
    return min(apart, (await _alone(gauge, "latency", size, _REQUESTS_IN_A_ROW, seconds, pause=0.0)).latency)


async def _one_stream(gauge: Gauge, wait: float, seconds: float) -> Rung:
    largest = min(_LARGEST_STREAMED, gauge.room // FEWEST_WAVES)
    size, long_enough = min(_FIRST_STREAMED, largest), max(_LONG_TRANSFER, 2 * wait)
    while True:
        rung = await _alone(gauge, "stream", size, _STREAMED_REQUESTS, seconds, pause=0.0)
        transfer = max(rung.latency - wait, long_enough / _MOST_GROWTH)
        if transfer >= long_enough or size == largest:
            return rung
        size = min(largest, math.ceil(_LEVEL * size * long_enough / transfer))


async def _ramp(gauge: Gauge, kind: RungKind, size: int, latency: float, seconds: float) -> Rung:
    """More and more in flight, until the rate levels off. `latency` is that of one request alone."""
    most = gauge.lanes * max(2, min(_MOST_STREAMS_A_LANE, gauge.room // (_WAVES * size)))
    last, in_flight = Rung(kind, size, 1, 1 / latency, latency, latency), max(2, gauge.lanes)
    while True:
        growth = in_flight / last.in_flight
        length = max(seconds, min(_WAVES * last.latency * growth, _WAVES * seconds))
        requests = _SPARE * last.requests_per_second * growth * length
        rung = await gauge.measure(kind, Load(size, in_flight, length, requests, stagger=latency))
        gain = rung.requests_per_second / last.requests_per_second
        # The first rung is compared with an estimate, so only queueing can end the ramp there.
        is_full = gain < _LEVEL and rung.quick_latency >= _QUEUEING * last.quick_latency
        rung = gauge.keep(replace(rung, is_full=is_full))
        if is_full or in_flight >= most or (gain < _LEVEL and last.in_flight > 1):
            return rung
        last, in_flight = rung, min(most, in_flight * (4 if gain >= _SCALES_WELL * growth else 2))


async def find_limits(gauge: Gauge, seconds: float) -> None:
    """The full form. A rung lasts for about `seconds`."""
    wait = await _wait(gauge, _SMALL, _REQUESTS_ALONE, 2 * seconds)
    stream = await _one_stream(gauge, wait, seconds)
    by_count = await _ramp(gauge, "request-rate", _SMALL, wait, seconds)
    stream_rate = stream.size / max(stream.latency - wait, stream.latency / 2)
    largest = min(_LARGEST_IN_PARALLEL, stream.size)
    size = min(largest, max(_SMALL, round(stream_rate * max(_SHORT_TRANSFER, wait))))
    while True:
        rung = await _ramp(gauge, "bandwidth", size, wait + size / stream_rate, seconds)
        if size == largest or rung.requests_per_second < NEAR_LIMIT * by_count.requests_per_second:
            return
        size = min(largest, _OTHER_SIZE * size)


def _length(slowest_request: float) -> float:
    return min(_LONGEST_RUNG, max(_SHORTEST_RUNG, _WAVES * slowest_request))


async def _press(gauge: Gauge, demand: Demand, kind: RungKind, size: int, latency: float) -> Rung:
    """One rung, with enough in flight to get more than the run needs if nothing is full."""
    # Small requests stand for as many of the run's, and others for as many bytes.
    worth = max(size, demand.size)
    wanted = demand.enough / worth
    in_flight = max(2, demand.in_flight, math.ceil(_SPARE * wanted * latency))
    in_flight = min(in_flight, gauge.lanes * max(2, min(_MOST_STREAMS_A_LANE, gauge.room // (FEWEST_WAVES * size))))
    seconds = _length(in_flight * worth / demand.got)
    rung = await gauge.measure(kind, Load(size, in_flight, seconds, 2 * wanted * seconds, stagger=latency))
    is_full = rung.requests_per_second < wanted and rung.quick_latency >= _QUEUEING * latency
    return gauge.keep(replace(rung, is_full=is_full))


async def check_limits(demand: Demand, room_per_gpu: int, existing: Sequence[Blob], gpu: Gpu) -> None:
    """The short form: only the limits that lie below what the run needs, and then its own load as a control."""
    gauge = await Gauge.open(gpu, demand.place, demand.operation, room_per_gpu)
    gauge.existing = existing
    small = max(1, min(_SMALL, demand.size // _OTHER_SIZE))
    wait = await _wait(gauge, small, _FEW_REQUESTS, _SHORTEST_RUNG)
    alone = (await _alone(gauge, "stream", demand.size, _FEW_REQUESTS, _SHORTEST_RUNG, _APART)).latency
    by_bytes = await _press(gauge, demand, "bandwidth", demand.size, alone)
    if by_bytes.is_full:
        by_count = await _press(gauge, demand, "request-rate", small, wait)
        if by_bytes.requests_per_second >= NEAR_LIMIT * by_count.requests_per_second:
            larger_alone = wait + _OTHER_SIZE * max(0.0, alone - wait)
            await _press(gauge, demand, "bandwidth", _OTHER_SIZE * demand.size, larger_alone)
    seconds = _length(demand.in_flight * demand.size / demand.got)
    requests = 2 * _SPARE * seconds * demand.got / demand.size
    gauge.keep(await gauge.measure("control", Load(demand.size, demand.in_flight, seconds, requests, stagger=alone)))
