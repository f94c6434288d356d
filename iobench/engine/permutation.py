"""Seeded shuffles and draws that need next to no memory, however many items there are."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from iobench.engine.io.blocks import Ints
from iobench.engine.io.payload import derive_seed

_MASK = 2**64 - 1
# Up to this size a whole shuffle is worked out at once. It takes 128 KiB.
_TABLE_LIMIT = 16384
# A round is four times as quick from a table. With this many bits, the four tables take 256 KiB.
_MOST_BITS_LOOKED_UP = 13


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
        self._rounds = [self._round(derive_seed(seed, number)) for number in range(4)]
        self._table = self._walk(np.arange(size)) if size <= _TABLE_LIMIT else None

    def _round(self, key: int) -> Callable[[Ints], Ints]:
        scramble = partial(_scrambled, np.uint64(key), self._half_bits)
        if self._half_bits > _MOST_BITS_LOOKED_UP:
            return scramble
        return scramble(np.arange(2**self._half_bits)).take

    def between(self, start: int, stop: int) -> Ints:
        """The items at positions start to stop."""
        if self._table is not None:
            return self._table[start:stop]
        return self._walk(np.arange(start, stop))

    def at(self, positions: Ints) -> Ints:
        return self._walk(positions) if self._table is None else self._table[positions]

    def _walk(self, positions: Ints) -> Ints:
        values = self._encrypt(positions)
        outside = (values >= self.size).nonzero()[0]
        while len(outside):
            values[outside] = again = self._encrypt(values[outside])
            outside = outside[again >= self.size]
        return values

    def _encrypt(self, values: Ints) -> Ints:
        left, right = values >> self._half_bits, values & (2**self._half_bits - 1)
        for scramble in self._rounds:
            left, right = right, left ^ scramble(right)
        joined: Ints = (left << self._half_bits) | right
        return joined


def _scrambled(key: np.uint64, bits: int, halves: Ints) -> Ints:
    mixed = (halves.astype(np.uint64) + key) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(mixed >> np.uint64(64 - bits), np.int64)
