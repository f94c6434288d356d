"""Shuffles that are never held in memory."""

import math

import numpy as np
import pytest

from iobench.engine.permutation import Permutation


@pytest.mark.parametrize("size", [1, 2, 3, 100, 4096, 4097, 70_001])
def test_a_permutation_has_every_item_once(size):
    items = Permutation(size, 1).between(0, size)
    assert sorted(items.tolist()) == list(range(size))
    assert size < 100 or abs(np.corrcoef(items, np.arange(size))[0, 1]) < 4 / math.sqrt(size)


def test_a_shuffle_is_the_same_with_its_rounds_looked_up(monkeypatch):
    looked_up = Permutation(70_001, 7).between(0, 70_001)
    monkeypatch.setattr("iobench.engine.permutation._MOST_BITS_LOOKED_UP", 0)
    assert (Permutation(70_001, 7).between(0, 70_001) == looked_up).all()
    assert sorted(looked_up) == list(range(70_001))
