"""Small reads that follow each other on one connection, and uploads whose bytes are made as they are sent."""

import math
import time

import pytest

from iobench.base.errors import CorruptionError
from iobench.engine.io.payload import Blob, Payload
from iobench.engine.io.target_registry import target_at
from tests.support.proxy import Fault, Proxy
from tests.support.target_contract import MIB, expected, on

BLOBS = [Blob(f"object-{number}", 400_000, Payload(number)) for number in range(2)]
# Some outgrow the buffer of the one before, and one is no small read.
LENGTHS = [1000, 3000, 500, 1000, 70_000, 2000, 300_000, 800, 800, 800]
RANGES = [(BLOBS[number % 2], 1000 * number, length) for number, length in enumerate(LENGTHS)]


@pytest.fixture
def behind_a_proxy(moto):
    bucket = moto.new_bucket()
    with Proxy(moto.url) as proxy:
        yield target_at(**bucket.target(proxy.url)), proxy, bucket


async def read_all(storage, proxy, fault, at):
    """Gives each booked read's key, offset, length, start, first byte and end."""
    for blob in BLOBS:
        await storage.write(blob)
    faults, storage.verify = [fault], "sampled"
    is_chosen = lambda request: request.headers.get("range", "").startswith(f"bytes={1000 * at}-")  # noqa: E731
    proxy.rule = lambda request: faults.pop() if faults and is_chosen(request) else None
    await storage.read(RANGES)
    return [(row[6].rpartition("/")[2], row[7], row[5], *row[2:5]) for row in storage._reads]


@pytest.mark.parametrize("fault", [None, Fault(status=503), Fault(reset=True), Fault(truncate=0.5)])
def test_each_read_of_a_chain_is_booked_once_with_its_own_times(behind_a_proxy, fault):
    spec, proxy, _ = behind_a_proxy

    async def check(storage, connection, folder):
        booked = await read_all(storage, proxy, fault, at=2)
        assert [read[:3] for read in booked] == [(blob.key, offset, length) for blob, offset, length in RANGES]
        moments = [moment for read in booked for moment in read[3:]]
        assert moments == sorted(moments) and not any(map(math.isnan, moments))
        assert storage._recorder.measurement.retries.total() == bool(fault)

    on(spec, check)


def test_a_read_has_finished_by_the_time_that_the_next_range_is_asked_for(behind_a_proxy):
    """Load tests time their requests so."""

    async def check(storage, connection, folder):
        latencies = []

        def timed():
            for request in RANGES:
                began = time.monotonic()
                yield request
                latencies.append(storage.finished - began)

        for blob in BLOBS:
            await storage.write(blob)
        storage.verify = "sampled"
        await storage.read(timed())
        assert len(latencies) == len(RANGES) and min(latencies) > 0

    on(behind_a_proxy[0], check)


def test_wrong_bytes_in_the_middle_of_a_chain_are_found(behind_a_proxy):
    spec, proxy, _ = behind_a_proxy
    wrong = Fault(status=206, headers={"content-range": "bytes 1000-3999/400000"}, body=bytes(3000))

    async def check(storage, connection, folder):
        with pytest.raises(CorruptionError, match="object-1, at offset 1,000"):
            await read_all(storage, proxy, wrong, at=1)

    on(spec, check)


def test_an_upload_that_backs_up_and_is_sent_again_has_the_right_bytes(behind_a_proxy):
    spec, proxy, bucket = behind_a_proxy
    blob, faults = Blob("large", 27 * MIB + 123, Payload(7)), [Fault(status=500)]

    async def check(storage, connection, folder):
        proxy.up.rate = 200e6
        proxy.rule = lambda request: faults.pop() if faults and "partNumber" in request.path else None
        await storage.write(blob, writers=2)
        assert not faults and bucket.get(f"trial/{folder}large") == expected(blob)

    on(spec, check)
