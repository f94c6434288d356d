"""Requests from a trace in Mooncake's format: a JSON object on each line. It is read as a stream."""

from collections.abc import Hashable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from iobench.base.errors import InputError
from iobench.base.units import ceil_div
from iobench.patterns.kv_cache.requests import InferenceRequest

# A prompt of ten million tokens has ids of about a tenth of this many characters.
_LONGEST_LINE = 2**22
_MOST_TOKENS = 10**8
_FORM = 'Write a line as {"timestamp": 0, "input_length": 600, "hash_ids": [0, 1]}, in a plain UTF-8 file'


class _Line(BaseModel):
    # In milliseconds.
    timestamp: Annotated[float, Field(ge=0, allow_inf_nan=False)]
    input_length: Annotated[int, Field(gt=0, le=_MOST_TOKENS)]
    hash_ids: list[int | str]


def _parsed(text: str, previous: _Line | None, block_tokens: int) -> _Line:
    """Raises ValueError with what is wrong."""
    if len(text) >= _LONGEST_LINE:
        raise ValueError(f"it is longer than {_LONGEST_LINE:,} characters. {_FORM}")
    try:
        line = _Line.model_validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
        what = f"{problem['loc'][0]}: {problem['msg'].lower()}" if problem["loc"] else "it is not a JSON object"
        raise ValueError(f"{what}. {_FORM}") from None
    if previous and line.timestamp < previous.timestamp:
        raise ValueError("its timestamp is before that of the line above. Sort the trace by time")
    if len(line.hash_ids) != (blocks := ceil_div(line.input_length, block_tokens)):
        raise ValueError(
            f"{line.input_length:,} tokens make {blocks:,} blocks of {block_tokens:,}, but it has "
            f"{len(line.hash_ids):,} hash_ids. Mend the line, or set block_tokens to the trace's"
        )
    return line


def _chunks(line: _Line, block_tokens: int, chunk_tokens: int) -> list[Hashable]:
    """A block's id stands for the whole prefix, so a chunk is known by the block that it ends in, and its place."""
    ends = (min(start + chunk_tokens, line.input_length) for start in range(0, line.input_length, chunk_tokens))
    return [(line.hash_ids[(end - 1) // block_tokens], place) for place, end in enumerate(ends)]


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            yield from enumerate(iter(partial(file.readline, _LONGEST_LINE), ""), 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. Every host needs the trace at this path") from error


def read_trace(path: Path, block_tokens: int, chunk_tokens: int) -> Iterator[InferenceRequest]:
    """Raises InputError at the first bad line."""
    first = line = None
    for number, text in _lines(path):
        if text.isspace():
            continue
        try:
            line = _parsed(text, line, block_tokens)
        except ValueError as error:
            raise InputError(f"{path}:{number}: line {number} is no request: {error}") from None
        first = first or line
        arrival = (line.timestamp - first.timestamp) / 1000
        yield InferenceRequest(arrival, line.input_length, _chunks(line, block_tokens, chunk_tokens))
