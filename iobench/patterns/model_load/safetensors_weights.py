"""Generated weights that a real loader can open: safetensors files of flat tensors."""

import json
import struct
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from iobench.engine.io.payload import Blob, Payload, derive_seed
from iobench.patterns.imitation.tensors import Tensor
from iobench.patterns.model_load.library import in_files
from iobench.patterns.pattern import GeneratedData

FOLDER = "weights"
_ALIGNMENT = 8


def _header(tensors: Sequence[Tensor]) -> bytes:
    ends = accumulate(tensor.size for tensor in tensors)
    entries = {
        tensor.name: {"dtype": "U8", "shape": [tensor.size], "data_offsets": [end - tensor.size, end]}
        for tensor, end in zip(tensors, ends, strict=True)
    }
    text = json.dumps(entries, separators=(",", ":")).encode()
    text += b" " * (-len(text) % _ALIGNMENT)
    return struct.pack("<Q", len(text)) + text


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


class SafetensorsWeights(GeneratedData):
    def __init__(self, tensors: Sequence[Tensor], seed: int) -> None:
        files = list(in_files(tensors))
        self._headers, self._seed = list(map(_header, files)), seed
        self._sizes = [
            len(header) + sum(one.size for one in own) for header, own in zip(self._headers, files, strict=True)
        ]
        self.count, self.total_bytes = len(files), sum(self._sizes)

    @property
    def identity(self) -> dict[str, Any]:
        return {"name": "safetensors", "headers": f"{derive_seed(self._headers):x}", "seed": self._seed}

    def blob(self, index: int) -> Blob:
        content = _WithHeader(derive_seed("safetensors", self._seed, index), self._headers[index])
        return Blob(f"{FOLDER}/model-{index + 1:05d}-of-{self.count:05d}.safetensors", self._sizes[index], content)
