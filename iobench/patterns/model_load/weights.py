"""The files of a model's weights: generated ones for each kind of loader, and the user's own."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any

from iobench.analysis.models import headers
from iobench.analysis.models.headers import Header
from iobench.analysis.models.spec import ModelSpec
from iobench.analysis.models.tensor_groups import ModelTensor
from iobench.engine.io.payload import Blob, Payload, derive_seed
from iobench.patterns.imitation import tensors as imitated
from iobench.patterns.pattern import GeneratedData, ObjectSet
from iobench.patterns.weight_files import WeightsFile

FOLDER = "weights"
# Hugging Face's models come in files of up to this many bytes.
_LARGEST_FILE = 5_000_000_000


def flat(name: str, size: int) -> ModelTensor:
    return ModelTensor(name, (size,), "U8")


def tensors_of(model: ModelSpec | None, size: int) -> list[ModelTensor]:
    """So many bytes of them. Fewer than the model has are its last tensors, and not smaller ones."""
    if model is None:
        return [flat(tensor.name, tensor.size) for tensor in imitated.assumed(size)]
    kept: list[ModelTensor] = []
    for tensor in reversed(list(model.each_tensor())):
        if size:
            kept.append(tensor if tensor.size <= size else flat(tensor.name, size))
            size -= kept[-1].size
    return kept[::-1]


def in_files(tensors: Sequence[ModelTensor]) -> Iterator[list[ModelTensor]]:
    """Each holds its tensors in the order of their names."""
    own: list[ModelTensor] = []
    size = 0
    for tensor in tensors:
        if own and size + tensor.size > _LARGEST_FILE:
            yield sorted(own, key=attrgetter("name"))
            own, size = [], 0
        own.append(tensor)
        size += tensor.size
    yield sorted(own, key=attrgetter("name"))


class _WithHeader(Payload):
    __slots__ = ("_header",)

    def __init__(self, seed: int, header: bytes) -> None:
        super().__init__(seed)
        self._header = header

    def fill(self, offset: int, out: memoryview) -> None:
        super().fill(offset, out)
        part = self._header[offset : offset + len(out)]
        out[: len(part)] = part

    def spots(self, offset: int, length: int) -> tuple[int, ...] | None:
        return None if offset < len(self._header) else super().spots(offset, length)


class Files(ObjectSet):
    def __init__(self, files: Sequence[WeightsFile]) -> None:
        self.files = files
        self.count, self.total_bytes = len(files), sum(file.blob.size for file in files)

    def blob(self, index: int) -> Blob:
        return self.files[index].blob


class SafetensorsWeights(Files, GeneratedData):
    """A real loader can open them. Their tensors hold random bytes."""

    def __init__(self, tensors: Sequence[ModelTensor], seed: int) -> None:
        of_files, files = list(in_files(tensors)), []
        self._headers, self._seed = list(map(headers.written, of_files)), seed
        for index, (written, own) in enumerate(zip(self._headers, of_files, strict=True)):
            header = Header(len(written), own)
            key = f"{FOLDER}/model-{index + 1:05d}-of-{len(of_files):05d}.safetensors"
            content = _WithHeader(derive_seed("safetensors", seed, index), written)
            files.append(WeightsFile(Blob(key, header.edges[-1], content), header))
        super().__init__(files)

    @cached_property
    def identity(self) -> dict[str, Any]:
        return {"name": "safetensors", "headers": f"{derive_seed(self._headers):x}", "seed": self._seed}


class OwnFiles(Files, GeneratedData):
    """Each GPU of a replica has files of its own, with its part of every tensor."""

    def __init__(self, of_one_gpu: Sequence[Header], gpus: int, seed: int) -> None:
        self._sizes, self._gpus, self._seed = [header.edges[-1] for header in of_one_gpu], gpus, seed
        files = [
            WeightsFile(Blob(f"weights-{index:09d}", size, Payload(derive_seed("weights", seed, index, size))), header)
            for index, (header, size) in enumerate(gpus * list(zip(of_one_gpu, self._sizes, strict=True)))
        ]
        super().__init__(files)

    @property
    def identity(self) -> dict[str, Any]:
        return {"name": "weights", "sizes": self._sizes, "sets": self._gpus, "seed": self._seed}

    def of_gpu(self, rank: int) -> Sequence[WeightsFile]:
        return self.files[rank % self._gpus * len(self._sizes) :][: len(self._sizes)]


def for_node(blob: Blob, node: int) -> Blob:
    return Blob(f"node-{node}/{blob.key}", blob.size, blob.content) if node else blob


class CopyForEachNode(GeneratedData):
    """A host keeps a file in its page cache only once, so each node that it stands for reads a copy."""

    def __init__(self, weights: GeneratedData, nodes: int) -> None:
        self._weights, self._nodes = weights, nodes
        self.count, self.total_bytes = nodes * weights.count, nodes * weights.total_bytes

    @property
    def identity(self) -> dict[str, Any]:
        return self._weights.identity | ({"copies": self._nodes} if self._nodes > 1 else {})

    def blob(self, index: int) -> Blob:
        node, index = divmod(index, self._weights.count)
        return for_node(self._weights.blob(index), node)
