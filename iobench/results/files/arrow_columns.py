"""Columns to Arrow and back, through their buffers.

Arrow's own conversions import pandas wherever it is installed, which takes a tenth of a short run's time.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow
from numpy.typing import NDArray

# Offsets have 32 bits, so a chunk's text must stay under 2 GiB.
_ROWS_A_CHUNK = 2**16
_NUMBERS = {pyarrow.type_for_alias(name): name for name in ("int32", "int64", "float64")}


def _bits(flags: Sequence[bool]) -> NDArray[np.uint8]:
    return np.packbits(np.array(flags, bool), bitorder="little")


def _buffers(values: Any, type_: str) -> list[Any]:
    """The first says which values are not null."""
    if type_ == "string":
        sizes = {text: len(text.encode()) for text in set(values)}
        return [None, np.cumsum([0, *map(sizes.__getitem__, values)], dtype=np.int32), "".join(values).encode()]
    if type_ == "bool":
        return [_bits([value is not None for value in values]), _bits(list(map(bool, values)))]
    return [None, np.ascontiguousarray(values, type_)]


def to_arrow(values: Any, type_: str) -> pyarrow.ChunkedArray:
    """`type_` is "string", "bool" or a kind of number. Only a "bool" may be None."""
    arrow_type, chunks = pyarrow.type_for_alias(type_), []
    for start in range(0, len(values), _ROWS_A_CHUNK):
        own = values[start : start + _ROWS_A_CHUNK]
        buffers = [None if buffer is None else pyarrow.py_buffer(buffer) for buffer in _buffers(own, type_)]
        chunks.append(pyarrow.Array.from_buffers(arrow_type, len(own), buffers))
    return pyarrow.chunked_array(chunks, arrow_type)


def _of_chunk(chunk: pyarrow.Array) -> NDArray[Any]:
    if pyarrow.types.is_dictionary(chunk.type) and not chunk.null_count:
        texts: NDArray[Any] = np.array(chunk.dictionary.to_pylist(), object)[_of_chunk(chunk.indices)]
        return texts
    if (number := _NUMBERS.get(chunk.type)) and not chunk.null_count:
        return np.frombuffer(chunk.buffers()[1], number, chunk.offset + len(chunk))[chunk.offset :]
    return np.array(chunk.to_pylist(), number)


def to_numpy(column: pyarrow.ChunkedArray) -> NDArray[Any]:
    """Text must have been read as a dictionary."""
    if not len(column):
        return np.array([], bool if pyarrow.types.is_boolean(column.type) else _NUMBERS.get(column.type, object))
    return np.concatenate([_of_chunk(chunk) for chunk in column.chunks if len(chunk)])
