"""Object contents as a function of seed and offset, so that any rank can check any range.

Every 4 KiB block is a row of one random pool, XORed with a 64-bit key of its own. No two blocks are
alike and none compresses, so storage that deduplicates or compresses gains nothing.
"""

import hashlib
import struct
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from iobench.base.units import MIB

BLOCK = 4096
# Where it can be done, so many bytes are made and sent at a time. They stay in the processor's cache, and fewer
# would cost more in system calls.
PIECE = 2 * MIB
_WORDS = BLOCK // 8
_ROWS = 64
_ODD = 0x9E3779B97F4A7C15
_MASK = 2**64 - 1
# These move the middle spot about from read to read, with numbers small enough for quick arithmetic.
_SEED_BITS, _SCATTER = 0xFFFFFF, 40503
_CHECK_CHUNK = _ROWS * BLOCK
# SHAKE, unlike NumPy's generators, gives the same bytes in every version: kept datasets depend on that.
_POOL_BYTES = hashlib.shake_128(b"iobench payload 1").digest(_ROWS * BLOCK)
_POOL = np.frombuffer(_POOL_BYTES * 2, dtype="<u8").reshape(2 * _ROWS, _WORDS)
_POOL_WORDS = memoryview(_POOL_BYTES).cast("Q")
# No three words are expected to have this XOR. Where they do by chance, one read goes unchecked.
UNCHECKABLE = _ODD
_word_at = struct.Struct("<Q").unpack_from


def derive_seed(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest(), "little")


def spot_checks(
    seeds: NDArray[np.uint64], offsets: NDArray[np.int64], lengths: NDArray[np.int64]
) -> tuple[NDArray[np.integer], ...]:
    """`Payload.looks_right` for many reads at once: each one's middle and last word, and their XOR with its first."""
    firsts, words = (offsets // 8).astype(np.uint64), np.maximum(1, lengths // 8).astype(np.uint64)
    middles = ((seeds & _SEED_BITS) + firsts * _SCATTER) % words
    expected = np.zeros_like(words)
    lasts = words - 1
    for word in (firsts, firsts + middles, firsts + lasts):
        # The pool's size is a power of two, and a mask is several times as quick as a remainder.
        in_pool = (word & (_ROWS * _WORDS - 1)).view(np.int64)
        expected ^= _POOL.reshape(-1).take(in_pool) ^ ((seeds + word // _WORDS) * np.uint64(_ODD))
    expected[(offsets % 8 != 0) | (lengths < 8)] = UNCHECKABLE
    return middles, lasts, expected


class Payload:
    """The bytes of one object."""

    __slots__ = ("seed",)

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def fill(self, offset: int, out: memoryview) -> None:
        if len(out) == BLOCK and offset % BLOCK == 0:
            out[:] = self._block(offset // BLOCK)
            return
        head = min(-offset % BLOCK, len(out))
        tail = (len(out) - head) % BLOCK
        if head:
            out[:head] = self._block(offset // BLOCK)[offset % BLOCK :][:head]
        self._fill_blocks((offset + head) // BLOCK, out[head : len(out) - tail])
        if tail:
            out[-tail:] = self._block((offset + len(out)) // BLOCK)[:tail]

    def first_difference(self, offset: int, data: memoryview) -> int | None:
        """The offset of the first wrong byte, after looking at all of them."""
        start = 0
        expected = bytearray()
        while start < len(data):
            length = min(len(data) - start, _CHECK_CHUNK - (offset + start) % BLOCK)
            expected = expected if len(expected) == length else bytearray(length)
            self.fill(offset + start, memoryview(expected))
            if expected != (found := data[start : start + length]):
                return offset + start + int((np.asarray(expected) != np.asarray(found)).argmax())
            start += length
        return None

    def spots(self, offset: int, length: int) -> tuple[int, ...] | None:
        """Where the 8-byte words are that `looks_right` reads: the first, the last and one between.

        None if it may need any of the range.
        """
        first = (offset + 7) // 8
        words = (offset + length) // 8 - first
        if words < 1:
            return None
        between = first + ((self.seed & _SEED_BITS) + first * _SCATTER) % words
        last = first + words - 1
        return 8 * first, 8 * between, 8 * last

    def looks_right(self, offset: int, data: memoryview, spots: tuple[int, ...] | None = None) -> bool:
        """A quick check of a few bytes, whose `spots` may be known already. False calls for a full one."""
        spots = spots or self.spots(offset, len(data))
        for spot in spots or ():
            key = ((self.seed + spot // BLOCK) * _ODD) & _MASK
            if _word_at(data, spot - offset)[0] ^ key != _POOL_WORDS[spot % _CHECK_CHUNK // 8]:
                return False
        return spots is not None

    def _block(self, block: int) -> bytes:
        key = np.uint64(((self.seed + block) * _ODD) & _MASK)
        return bytes((_POOL[block % _ROWS] ^ key).tobytes())

    def _fill_blocks(self, first: int, out: memoryview) -> None:
        count = len(out) // BLOCK
        if not count:
            return
        keys = (np.arange(count, dtype=np.uint64) + np.uint64((self.seed + first) & _MASK)) * np.uint64(_ODD)
        blocks = np.frombuffer(out, dtype="<u8").reshape(count, _WORDS)
        pool = _POOL[first % _ROWS :][:_ROWS]
        whole = count - count % _ROWS
        with np.errstate():
            # NumPy would otherwise copy the keys into buffers, to lengthen its inner loop, at half the speed.
            np.setbufsize(_WORDS // 2)
            if whole:
                out_rows = blocks[:whole].reshape(-1, _ROWS, _WORDS)
                np.bitwise_xor(pool, keys[:whole].reshape(-1, _ROWS, 1), out=out_rows)
            if whole < count:
                np.bitwise_xor(pool[: count - whole], keys[whole:, None], out=blocks[whole:])


class Blob:
    """An object: its name, its size and, unless it is someone else's data, its bytes."""

    __slots__ = ("content", "key", "size")

    def __init__(self, key: str, size: int, content: Payload | None = None) -> None:
        self.key = key
        self.size = size
        self.content = content


class Unmade:
    """A stretch of an object's bytes that are made only as they are sent, and so never leave the processor's cache."""

    __slots__ = ("_content", "_length", "_offset")

    def __init__(self, content: Payload, offset: int, length: int) -> None:
        self._content, self._offset, self._length = content, offset, length

    def __len__(self) -> int:
        return self._length

    def pieces(self, buffer: memoryview) -> Iterator[memoryview]:
        """Each takes the place of the one before it in the buffer."""
        for done in range(0, self._length, len(buffer)):
            piece = buffer[: self._length - done]
            self._content.fill(self._offset + done, piece)
            yield piece
