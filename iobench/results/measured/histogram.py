"""A mergeable latency histogram.

Bin i holds (LOWEST·GROWTH^(i-1), LOWEST·GROWTH^i] and answers with the value whose relative distance to
both edges is the same, (GROWTH-1)/(GROWTH+1) = 0.99%. There is no highest bin.
"""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

LOWEST = 1e-7
GROWTH = 1.02


def bins_of(seconds: NDArray[np.float64]) -> NDArray[np.int64]:
    bins: NDArray[np.int64] = np.ceil(np.log(np.maximum(seconds, LOWEST) / LOWEST) / math.log(GROWTH)).astype(np.int64)
    return bins


def value_of(bin_: int) -> float:
    return 2 * LOWEST * GROWTH**bin_ / (GROWTH + 1)


@dataclass(slots=True)
class Histogram:
    counts: dict[int, int] = field(default_factory=dict)
    maximum: float = 0.0

    @property
    def count(self) -> int:
        return sum(self.counts.values())

    def add(self, seconds: NDArray[np.float64]) -> None:
        if len(seconds):
            counts = np.bincount(bins_of(seconds))
            used = np.flatnonzero(counts)
            self.merge(Histogram(dict(zip(used.tolist(), counts[used].tolist(), strict=True)), seconds.max()))

    def merge(self, other: "Histogram") -> None:
        for bin_, count in other.counts.items():
            self.counts[bin_] = self.counts.get(bin_, 0) + count
        self.maximum = max(self.maximum, float(other.maximum))

    def quantile(self, share: float) -> float:
        """The smallest value that at least `share` of all values do not exceed."""
        left = max(1, math.ceil(share * self.count - 1e-9))
        for bin_ in sorted(self.counts):
            left -= self.counts[bin_]
            if left <= 0:
                return min(value_of(bin_), self.maximum)
        return self.maximum

    def above(self, seconds: float) -> tuple[int, float]:
        """How many values exceed `seconds`, and their sum."""
        slow = [(count, value_of(bin_)) for bin_, count in self.counts.items() if value_of(bin_) > seconds]
        return sum(count for count, _ in slow), sum(count * value for count, value in slow)
