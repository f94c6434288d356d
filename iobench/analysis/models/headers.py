"""The header of a safetensors file. None of its sizes is believed until it agrees with the file's own."""

import json
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Annotated, NamedTuple

from pydantic import Field, StrictInt, TypeAdapter, ValidationError

from iobench.analysis.models.tensor_groups import ModelTensor
from iobench.base.units import format_size

LENGTH = struct.Struct("<Q")
# safetensors itself opens no file with a longer one.
LONGEST_HEADER = 100_000_000
_ALIGNMENT = 8
_METADATA = "__metadata__"
_LFS_POINTER = b"version "
_CUT_SHORT = "it is cut short or damaged. Fetch it again"
_Extent = Annotated[StrictInt, Field(ge=0, lt=2**63)]


@dataclass
class _Entry:
    dtype: str
    shape: Annotated[tuple[_Extent, ...], Field(max_length=8)]
    data_offsets: tuple[_Extent, _Extent]


class Header(NamedTuple):
    # With the bytes that give its length. The tensors follow it, one after another.
    size: int
    tensors: Sequence[ModelTensor]

    @property
    def edges(self) -> list[int]:
        """Where each tensor begins, and then where the file ends."""
        return list(accumulate((tensor.size for tensor in self.tensors), initial=self.size))


def header_length(first_bytes: bytes, file_size: int) -> int:
    """Like `parsed`, it raises ValueError with the cause and the fix."""
    if first_bytes == _LFS_POINTER:
        raise ValueError("it is only a pointer of Git LFS. Fetch the weights with `git lfs pull`")
    if len(first_bytes) < LENGTH.size:
        raise ValueError(_CUT_SHORT)
    length: int = LENGTH.unpack(first_bytes)[0]
    if length > LONGEST_HEADER:
        limit = format_size(LONGEST_HEADER)
        raise ValueError(f"its header claims over {limit}, so it is damaged or no safetensors file. Check the path")
    if not 0 < length <= file_size - LENGTH.size:
        raise ValueError(_CUT_SHORT)
    return length


def parsed(text: bytes, file_size: int) -> Header:
    try:
        written = json.loads(text)
        written.pop(_METADATA, None)
        entries = TypeAdapter(dict[str, _Entry]).validate_python(written)
    except (ValidationError, ValueError, TypeError, AttributeError, RecursionError):
        raise ValueError("its header does not list tensors as safetensors does. Fetch it again") from None
    tensors, end = [], 0
    for name, entry in sorted(entries.items(), key=lambda named: named[1].data_offsets):
        tensors.append(tensor := ModelTensor(name, entry.shape, entry.dtype))
        if entry.data_offsets != (end, end + tensor.size):
            raise ValueError(f"the shape and the place of the tensor {name[:80]!r} disagree. Fetch it again")
        end += tensor.size
    if LENGTH.size + len(text) + end != file_size:
        raise ValueError(_CUT_SHORT)
    return Header(LENGTH.size + len(text), tensors)


def written(tensors: Sequence[ModelTensor]) -> bytes:
    """The header of a file with these, in this order."""
    ends = accumulate(tensor.size for tensor in tensors)
    entries = {
        tensor.name: {"dtype": tensor.dtype, "shape": tensor.shape, "data_offsets": [end - tensor.size, end]}
        for tensor, end in zip(tensors, ends, strict=True)
    }
    text = json.dumps(entries, separators=(",", ":")).encode()
    text += b" " * (-len(text) % _ALIGNMENT)
    return LENGTH.pack(len(text)) + text
