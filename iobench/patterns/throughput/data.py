"""The objects of a load: of sizes from a range, or those of several teams together."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from iobench.engine.io.payload import Blob, Payload, derive_seed
from iobench.patterns.pattern import GeneratedData
from iobench.patterns.throughput.sizes import SizeRange, evenly

# The sizes come round again after this many objects, so that their total needs no look at each.
_DISTINCT_SIZES = 997


class RangedObjects(GeneratedData):
    def __init__(self, stem: str, count: int, sizes: SizeRange, seed: int) -> None:
        self.count, self._stem = count, stem
        self._identity = {"name": stem, "objects": count, "sizes": sizes.model_dump(), "seed": seed}
        self._seed = derive_seed(stem, count, sizes.min, sizes.max, sizes.spread, seed)
        self._sizes: list[int] = sizes.at(evenly(np.arange(_DISTINCT_SIZES))).tolist()
        rounds, rest = divmod(count, _DISTINCT_SIZES)
        self.total_bytes = rounds * sum(self._sizes) + sum(self._sizes[:rest])

    @property
    def identity(self) -> dict[str, Any]:
        return self._identity

    def blob(self, index: int) -> Blob:
        content = Payload(derive_seed(self._seed, index))
        return Blob(f"{self._stem}-{index:09d}", self._sizes[index % _DISTINCT_SIZES], content)


class JoinedObjects(GeneratedData):
    def __init__(self, sets: Sequence[GeneratedData]) -> None:
        self._sets = sets
        *self._firsts, self.count = accumulate((one.count for one in sets), initial=0)
        self.total_bytes = sum(one.total_bytes for one in sets)

    @property
    def identity(self) -> dict[str, Any]:
        return {"sets": [one.identity for one in self._sets]}

    def blob(self, index: int) -> Blob:
        number = bisect_right(self._firsts, index) - 1
        return self._sets[number].blob(index - self._firsts[number])
