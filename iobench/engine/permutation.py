"""Seeded shuffles and draws that need no memory, however many items there are."""

import math

import numpy as np
from numpy.typing import NDArray

from iobench.engine.payload import derive_seed

_MASK = 2**64 - 1
_TABLE_LIMIT = 4096


def mix(value: int) -> int:
    """SplitMix64's finalizer."""
    value = ((value ^ (value >> 30)) * 0xBF58476D1CE4E5B9) & _MASK
    value = ((value ^ (value >> 27)) * 0x94D049BB133111EB) & _MASK
    return value ^ (value >> 31)


def normal(seed: int, index: int) -> float:
    """The `index`th standard normal draw of a seed."""
    bits = mix((seed + index * 0x9E3779B97F4A7C15) & _MASK)
    radius = math.sqrt(-2 * math.log(((bits >> 32) + 1) / 2**32))
    return radius * math.cos(2 * math.pi * (bits & 0xFFFFFFFF) / 2**32)


class Permutation:
    """A shuffle of range(size): a Feistel network, walked until it lands inside the range."""

    def __init__(self, size: int, seed: int) -> None:
        self.size = size
        self._half_bits = max(1, ((size - 1).bit_length() + 1) // 2)
        self._keys = [np.uint64(derive_seed(seed, round_)) for round_ in range(4)]
        self._table = self._walk(np.arange(size, dtype=np.uint64)) if size <= _TABLE_LIMIT else None

    def between(self, start: int, stop: int) -> NDArray[np.int64]:
        """The items at positions start to stop."""
        if self._table is not None:
            return self._table[start:stop]
        return self._walk(np.arange(start, stop, dtype=np.uint64))

    def at(self, positions: NDArray[np.int64]) -> NDArray[np.int64]:
        return self._walk(positions.astype(np.uint64)) if self._table is None else self._table[positions]

    def _walk(self, positions: NDArray[np.uint64]) -> NDArray[np.int64]:
        values = self._encrypt(positions)
        outside = np.flatnonzero(values >= self.size)
        while len(outside):
            values[outside] = self._encrypt(values[outside])
            outside = outside[values[outside] >= self.size]
        return values.astype(np.int64)

    def _encrypt(self, values: NDArray[np.uint64]) -> NDArray[np.uint64]:
        half = np.uint64(self._half_bits)
        left, right = values >> half, values & np.uint64(2**self._half_bits - 1)
        for key in self._keys:
            scrambled = (right + key) * np.uint64(0xBF58476D1CE4E5B9)
            scrambled = (scrambled ^ (scrambled >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)
            left, right = right, left ^ (scrambled >> np.uint64(64 - self._half_bits))
        return np.asarray((left << half) | right)
