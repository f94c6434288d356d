"""The bytes that iobench writes, and their checks."""

import hashlib

import numpy as np
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from iobench.engine.io.payload import Payload, derive_seed, spot_checks


def content(seed, offset, length):
    data = bytearray(length)
    Payload(seed).fill(offset, memoryview(data))
    return data


WHOLE = content(7, 0, 700_000)


def test_payload_neither_compresses_nor_repeats():
    data = b"".join(content(derive_seed(name), 0, 2**23) for name in "ab")
    parameters = zstandard.ZstdCompressionParameters.from_level(9, window_log=25, enable_ldm=True)
    assert len(zstandard.ZstdCompressor(compression_params=parameters).compress(data)) >= len(data)
    assert len({hashlib.md5(data[at : at + 512]).digest() for at in range(0, len(data), 512)}) == len(data) // 512


@given(offset=st.integers(0, 300_000), length=st.integers(1, 400_000), flip=st.integers(0, 10**9))
def test_any_range_can_be_made_and_checked_alone(offset, length, flip):
    data, payload = content(7, offset, length), Payload(7)
    assert data == WHOLE[offset : offset + length]
    assert payload.first_difference(offset, memoryview(data)) is None
    if length >= 16:
        assert payload.looks_right(offset, memoryview(data))
        assert not payload.looks_right(offset + 4096, memoryview(data))
        assert not Payload(8).looks_right(offset, memoryview(data))
    data[flip % length] ^= 1
    assert payload.first_difference(offset, memoryview(data)) == offset + flip % length


def test_checks_in_bulk_expect_the_words_that_are_stored():
    draw = np.random.default_rng(16)
    seeds, offsets = draw.integers(2**64, size=200, dtype=np.uint64), 8 * draw.integers(2**40, size=200)
    lengths = draw.integers(8, 20_000, size=200)
    for seed, offset, length, *places, expected in zip(
        *(column.tolist() for column in (seeds, offsets, lengths, *spot_checks(seeds, offsets, lengths))), strict=True
    ):
        data, places = memoryview(bytearray(length)), [0, *places]
        Payload(seed).fill(offset, data)
        first, middle, last = (data[: length // 8 * 8].cast("Q")[place] for place in places)
        assert first ^ middle ^ last == expected
        assert Payload(seed).spots(offset, length) == tuple(offset + 8 * place for place in places)
