"""The requests behind a file that s3fs has opened."""

from collections.abc import Iterable, Iterator

from iobench.base.units import MIB

S3FS_BLOCK = 50 * MIB
# An offset and a length.
Block = tuple[int, int]


class ReadAhead:
    """fsspec's default cache of an open file. It holds the last fetch, which runs a block past what was asked for."""

    def __init__(self, size: int, block_size: int) -> None:
        self._size, self._block_size = size, block_size
        self.held = range(0)

    def miss(self, start: int, stop: int) -> Block | None:
        """The request that a read causes, if any."""
        if start in self.held:
            if min(stop, self._size) <= self.held.stop:
                return None
            start = self.held.stop
        self.held = range(start, min(self._size, stop + self._block_size))
        return start, len(self.held)


def parts_of(write_ends: Iterable[int], size: int, block_size: int) -> Iterator[Block]:
    """s3fs sends all that it has buffered, as soon as a write makes that a block or more."""
    start = 0
    for end in write_ends:
        if end - start >= block_size:
            yield start, end - start
            start = end
    if start < size:
        yield start, size - start
