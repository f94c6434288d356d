"""Sharing calls among threads only where they wait."""

import asyncio

import pytest

from iobench.engine.runtime import Runtime


@pytest.mark.parametrize(("seconds", "shares"), [(5e-6, [1000]), (0.012, [2, 250, 250, 249, 249])])
def test_only_slow_calls_are_spread_and_each_is_made_once(seconds, shares):
    made, sizes = [], []

    async def work(items):
        before = len(made)
        for item in items:
            made.append(item)
        sizes.append(len(made) - before)

    asyncio.run(Runtime(now=lambda: len(made) * seconds).spread_if_slow(range(1000), work, 4))
    assert sorted(made) == list(range(1000)) and sizes == shares
