"""How much `check` may write."""

import pytest

from iobench.runner import capacity, flat_out, memory

GIB = 2**30


@pytest.mark.parametrize(
    ("cores", "free_memory", "free_space", "room"),
    [(2, 100, None, 2), (144, 900, 10_000, 9), (2, 5, 1000, 0.5), (2, 100, 10, 1)],
)
def test_the_room_grows_with_the_cores_up_to_a_tenth_of_what_is_free(monkeypatch, cores, free_memory, free_space, room):
    monkeypatch.setattr(capacity, "available_memory", lambda: free_memory * GIB + cores * memory.WORKER)
    assert capacity.room_for(cores, free_space and free_space * GIB) == room * GIB >= cores * flat_out.LEAST_ROOM
