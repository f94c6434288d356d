"""The simulator's storage, against times that are worked out by hand."""

import pytest
from pytest import approx

from iobench.engine.io.payload import Blob
from iobench.engine.io.target_registry import make_target, target_at
from iobench.engine.runtime import Runtime
from iobench.engine.simulation.simulator import Simulator
from iobench.results.storage_model import StorageModel

LIKE = make_target(target_at("null://"), Runtime())


def ends(storage, sizes, requests=1):
    """Each GPU reads one size."""

    async def work(gpu):
        await gpu.storage_for().read([(Blob("x", sizes[gpu.rank]), 0, sizes[gpu.rank])] * requests)
        return gpu.run_time

    return Simulator(LIKE, storage, len(sizes)).run(work)


@pytest.mark.parametrize(
    ("storage", "seconds"),
    [
        # Both get 50 B/s until the first is done, and the second then has 200 B left.
        (StorageModel(bandwidth=100), [2, 4]),
        (StorageModel(bandwidth=100, in_turns=True), [1, 4]),
        (StorageModel(bandwidth=100, stream_rate=80), [2, 4.5]),
        (StorageModel(((0.5, 1.0),), stream_rate=100), [1.5, 3.5]),
        (StorageModel(((0.5, 1.0),), request_rate=0.25), [0.5, 4.5]),
    ],
)
def test_a_request_waits_for_its_turn_and_its_answer_and_then_shares_the_link(storage, seconds):
    assert ends(storage, [100, 300]) == approx(seconds)


def test_waits_come_as_often_as_their_shares_say():
    (seconds,) = ends(StorageModel(((0.0, 0.9), (1.0, 0.1))), [1], requests=4000)
    # The count of slow ones has a standard deviation of 19.
    assert seconds == approx(400, abs=57) and seconds == approx(round(seconds))


def test_a_look_for_bytes_ends_on_the_tick_after_they_have_come():
    arrived = []

    async def work(gpu):
        if gpu.rank:
            await gpu.poll(lambda: bool(arrived), every=0.3)
        else:
            await gpu.storage_for().read([(Blob("x", 100), 0, 100)])
            arrived.append(True)
        return gpu.run_time

    assert Simulator(LIKE, StorageModel(bandwidth=100), 2).run(work) == approx([1.0, 1.2])
