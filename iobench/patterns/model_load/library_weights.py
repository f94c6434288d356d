"""The files that a library loads a model from, and one GPU's schedule of reads."""

from collections.abc import Sequence
from typing import Any

from iobench.engine.io.payload import Blob, Payload, derive_seed
from iobench.patterns.imitation.reads import Round
from iobench.patterns.imitation.tensors import Tensor
from iobench.patterns.model_load.library import LoadContext, WeightsLibrary
from iobench.patterns.pattern import GeneratedData


class LibraryWeights(GeneratedData):
    """Each GPU of a replica has files of its own, with its part of every tensor."""

    def __init__(self, library: WeightsLibrary, tensors: Sequence[Tensor], gpus_per_replica: int, seed: int) -> None:
        self._library, self._files = library, library.files(tensors)
        self._gpus, self._seed = gpus_per_replica, seed
        self.count = gpus_per_replica * len(self._files)
        self.total_bytes = gpus_per_replica * sum(file.size for file in self._files)

    @property
    def identity(self) -> dict[str, Any]:
        return {"name": "weights", "sizes": [file.size for file in self._files], "sets": self._gpus, "seed": self._seed}

    def blob(self, index: int) -> Blob:
        size = self._files[index % len(self._files)].size
        return Blob(f"weights-{index:09d}", size, Payload(derive_seed("weights", self._seed, index, size)))

    def rounds(self, rank: int, place: LoadContext) -> list[Round]:
        first = rank % self._gpus * len(self._files)
        return self._library.rounds([(file, self.blob(first + at)) for at, file in enumerate(self._files)], place)
