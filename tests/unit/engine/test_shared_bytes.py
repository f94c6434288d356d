"""Bytes that the processes of a host share."""

import pickle

from iobench.engine.shared_bytes import SharedBytes


def test_a_task_gives_up_its_copy_for_the_hosts():
    first = SharedBytes.of(b"index")
    second = pickle.loads(pickle.dumps(first))
    second.give_way_to(first.handle._replace(path="/dev/null"))
    assert second.handle.name != first.handle.name
    second.give_way_to(first.handle)
    first.memory[:1] = b"I"
    assert second.memory[:] == b"Index"
