"""Generated objects that hold no samples: equal in size, but for a shorter last one."""

from typing import Any

from iobench.base.units import ceil_div
from iobench.engine.io.payload import Blob, Payload, derive_seed
from iobench.engine.permutation import mix
from iobench.patterns.pattern import GeneratedData


class PlainObjects(GeneratedData):
    def __init__(self, stem: str, total_bytes: int, object_size: int, seed: int) -> None:
        self.total_bytes, self.object_size = total_bytes, object_size
        self.count = ceil_div(total_bytes, object_size)
        self._stem, self._user_seed = stem, seed
        self._seed = derive_seed(*self.identity.values())

    @property
    def identity(self) -> dict[str, Any]:
        return {"name": self._stem, "bytes": self.total_bytes, "object_size": self.object_size, "seed": self._user_seed}

    def blob(self, index: int) -> Blob:
        size = min(self.object_size, self.total_bytes - index * self.object_size)
        return Blob(f"{self._stem}-{index:09d}", size, Payload(mix((self._seed + index) % 2**64)))
