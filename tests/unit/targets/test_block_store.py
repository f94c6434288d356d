"""The blocks of the node-local cache."""

import os
from concurrent.futures import ThreadPoolExecutor

from iobench.targets.cache.block_store import BlockStore, block_name


def test_the_least_recently_used_block_goes_first(tmp_path):
    store, into = BlockStore(str(tmp_path), 30), memoryview(bytearray(10))
    a, b, c, d = (block_name("key", index) for index in range(4))
    for name in (a, b, c):
        store.add(name, into)
    store.read(a, 0, into)
    store.add(d, into)
    assert [store.read(name, 0, into) for name in (a, b, c, d)] == [True, False, True, True]


def test_the_capacity_holds_while_many_write(tmp_path):
    stores = [BlockStore(str(tmp_path), 5000) for _ in range(4)]

    def fill(number):
        most = 0
        for index in range(100):
            stores[number].add(block_name(str(number), index), memoryview(bytes(1000)))
            with stores[number]._exclusive():
                most = max(most, len({name[:32] for name in os.listdir(tmp_path / "blocks")}))
        return most

    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(fill, range(4))) == 5
