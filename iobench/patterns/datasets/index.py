"""What a loader must know of an existing dataset. It lies in arrays that each host holds once."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobench.base.units import ceil_div
from iobench.engine.io.blocks import Blocks
from iobench.engine.io.payload import Blob
from iobench.engine.io.reader import Range
from iobench.engine.permutation import Permutation
from iobench.engine.shared_bytes import SharedBytes
from iobench.patterns.datasets.formats import Footer, Shard
from iobench.patterns.datasets.shards import Piece, Shards, split

Integers = NDArray[np.int64]


def _running_total(values: Sequence[int] | Integers) -> Integers:
    """Entry n is the sum of the first n values."""
    return np.concatenate([[0], np.cumsum(values)]).astype(np.int64)


class _Columns:
    """Named arrays of integers, and one of bytes after them, in shared memory."""

    def __init__(self, columns: Mapping[str, Any], text: bytes) -> None:
        arrays = [np.asarray(column, dtype=np.int64).ravel() for column in columns.values()]
        starts = _running_total([array.nbytes for array in arrays]).tolist()
        self._places = {name: (len(array), at) for name, array, at in zip(columns, arrays, starts, strict=False)}
        self._text_start: int = starts[-1]
        self.shared = SharedBytes.of(b"".join([*(array.tobytes() for array in arrays), text]))

    def __getitem__(self, name: str) -> Integers:
        return np.frombuffer(self.shared.memory, np.int64, *self._places[name])

    def text(self, start: int, stop: int) -> bytes:
        return self.shared.memory[self._text_start + start : self._text_start + stop]


@lru_cache(maxsize=4)
def _samples_before(data: "ExistingShards", order: Permutation) -> Integers:
    return _running_total(data.counts[order.between(0, data.shards)])


class ExistingShards(Shards):
    """Its objects are the shards, and then the files that go with them."""

    def __init__(self, format_: str, shards: Sequence[Shard], **more_columns: Any) -> None:
        files = [*(shard.file for shard in shards), *chain.from_iterable(shard.companions for shard in shards)]
        keys = [file.key.encode(errors="surrogateescape") for file in files]
        counts = [shard.samples for shard in shards]
        columns = {
            "key_starts": _running_total([len(key) for key in keys]),
            "sizes": [file.size for file in files],
            "samples_before": _running_total(counts),
        }
        self.format, self.count, self.shards, self.samples = format_, len(files), len(shards), sum(counts)
        if self.count > self.shards:
            columns["companions_before"] = _running_total([len(shard.companions) for shard in shards])
        self._columns = _Columns(columns | more_columns, b"".join(keys))
        self.total_bytes = sum(file.size for file in files)
        self.sample_bytes = self.total_bytes / max(1, self.samples)
        largest = max((shard.file.size // shard.samples for shard in shards), default=0)
        self.largest_sample = largest + 1
        self.largest_shard = max((shard.file.size for shard in shards), default=0)
        self._each = counts[0] if len(set(counts)) == 1 else None
        self.has_even_shards = self._each is not None

    def __getstate__(self) -> dict[str, Any]:
        """A pickle would copy the views."""
        return {name: value for name, value in vars(self).items() if not isinstance(value, np.ndarray)}

    @property
    def shared(self) -> SharedBytes:
        return self._columns.shared

    @cached_property
    def _key_starts(self) -> Integers:
        return self._columns["key_starts"]

    @cached_property
    def _sizes(self) -> Integers:
        return self._columns["sizes"]

    @cached_property
    def _before(self) -> Integers:
        return self._columns["samples_before"]

    @property
    def counts(self) -> Integers:
        return np.diff(self._before)

    def blob(self, index: int) -> Blob:
        key = self._columns.text(*self._key_starts[index : index + 2].tolist())
        return Blob(key.decode(errors="surrogateescape"), int(self._sizes[index]))

    def companions(self, shard: int) -> list[Range]:
        if self.count == self.shards:
            return []
        first, stop = self._columns["companions_before"][shard : shard + 2].tolist()
        return [(blob, 0, blob.size) for blob in map(self.blob, range(self.shards + first, self.shards + stop))]

    def samples_in(self, shard: int) -> int:
        return self._each or int(self._before[shard + 1] - self._before[shard])

    def samples_of(self, shards: range) -> int:
        if self._each:
            return self._each * len(shards)
        chosen = np.arange(shards.start, shards.stop, shards.step)
        return int((self._before[chosen + 1] - self._before[chosen]).sum())

    def locate(self, order: Permutation | None, position: int) -> tuple[int, int]:
        if self._each:
            return divmod(position, self._each)
        before = self._before if order is None else _samples_before(self, order)
        slot = int(np.searchsorted(before, position, side="right")) - 1
        return slot, position - int(before[slot])

    def start(self, shard: int, sample: int) -> int:
        return ceil_div(sample * int(self._sizes[shard]), self.samples_in(shard))

    def place_of(self, index: int) -> tuple[int, int, int]:
        shard, sample = self.locate(None, index)
        start = self.start(shard, sample)
        return shard, start, self.start(shard, sample + 1) - start

    def samples_at(self, indexes: Integers) -> Blocks:
        shards = np.searchsorted(self._before, indexes, side="right") - 1
        samples, counts = indexes - self._before[shards], self._before[shards + 1] - self._before[shards]
        # As in `start`, in two terms so that no product passes 64 bits.
        each, rest = np.divmod(self._sizes[shards], counts)
        starts, stops = (at * each + (at * rest + counts - 1) // counts for at in (samples, samples + 1))
        return self._blocks(shards, starts, stops - starts)

    def pieces(self, shard: int, samples: range, request_size: int) -> Iterator[Piece]:
        for offset, length in split(self.start(shard, samples.start), self.start(shard, samples.stop), request_size):
            yield offset, length, offset * self.samples_in(shard) // int(self._sizes[shard])


class ExistingParquet(ExistingShards):
    def __init__(self, format_: str, shards: Sequence[Shard], footers: Sequence[Footer]) -> None:
        chunks = [chunk for footer in footers for chunk in footer.chunks]
        super().__init__(
            format_,
            shards,
            footer_starts=[footer.start for footer in footers],
            chunks_before=_running_total([len(footer.chunks) for footer in footers]),
            chunks=chunks,
        )
        self.sample_bytes = sum(chunk.stop - chunk.start for chunk in chunks) / max(1, self.samples)
        sizes = [size for footer in footers for size in footer.group_sizes()]
        self.groups, self.largest_group = len(sizes), max(sizes, default=0)

    def pieces(self, shard: int, samples: range, request_size: int) -> Iterator[Piece]:
        footer_start = int(self._columns["footer_starts"][shard])
        yield footer_start, int(self._sizes[shard]) - footer_start, samples.start
        first, last = self._columns["chunks_before"][shard : shard + 2].tolist()
        # A row group belongs to the reader that has its first row, so none is fetched twice.
        for first_row, start, stop in self._columns["chunks"].reshape(-1, 3)[first:last].tolist():
            if first_row in samples:
                for offset, length in split(start, stop, request_size):
                    yield offset, length, first_row
