"""The quickest way to read from open files: one thread, one system call after another, with all else done in bulk."""

from collections.abc import Iterable
from itertools import islice, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobench.base.errors import CorruptionError, StorageError
from iobench.engine.io.blocks import Blocks, Descriptors
from iobench.engine.io.payload import UNCHECKABLE, spot_checks
from iobench.engine.io.reader import Reader, Setback
from iobench.engine.io.senders.ordinary import CHECK_IN, each
from iobench.engine.io.senders.slot import Slot
from iobench.engine.recorder import RequestBatch
from iobench.engine.threads import finish, show_progress


def checks_of(blocks: Blocks, verify: str) -> Iterable[Iterable[int]]:
    """The three columns of `spot_checks`."""
    seeds = [blob.content.seed for blob in blocks.blobs if blob.content]
    if verify != "sampled" or not seeds:
        return repeat(0), repeat(0), repeat(UNCHECKABLE)
    middles, lasts, expected = spot_checks(np.array(seeds, np.uint64)[blocks.which], blocks.offsets, blocks.lengths)
    return each(middles), repeat(int(lasts[0])) if _is_constant(lasts) else each(lasts), each(expected)


def _is_constant(column: NDArray[Any]) -> bool:
    return len(column) > 0 and bool((column == column[0]).all())


class InARow:
    """Reads blocks in their order, some at a time. Call it only in a thread of the target's."""

    def __init__(self, storage: Reader, files: Descriptors, slot: Slot) -> None:
        self._storage, self._files, self._slot = storage, files, slot
        self._now = storage.target.runtime.now
        # No read begins after this. Another thread may bring it forward.
        self.deadline = float("inf")
        # When the latest read ended.
        self.finished = 0.0
        self._check_in = 0.0
        self._ends: list[float] = []
        # A read begins as the one before it ends, but for these: their places in `_ends`, and when they began.
        self._breaks: dict[int, float] = {}
        # The place in `_blocks` of the first read that is not yet booked.
        self._first = 0
        self._blocks: Blocks | None = None
        # How many of them are still to be read.
        self.left = 0

    def load(self, blocks: Blocks) -> None:
        self.hand_in()
        self._blocks, self._first, self.left = blocks, 0, len(blocks.offsets)
        keys = [blob.key for blob in blocks.blobs]
        descriptors: Iterable[int] = map(self._files.__getitem__, map(keys.__getitem__, each(blocks.which)))
        # Where all are open already, none is closed to make room for another.
        if all(key in self._files for key in keys):
            descriptors = each(np.array([self._files[key] for key in keys])[blocks.which])
        lengths: Iterable[int] = each(blocks.lengths)
        buffers: Iterable[list[memoryview]] = map(self._slot.__getitem__, each(blocks.lengths))
        if _is_constant(blocks.lengths):
            length = int(blocks.lengths[0])
            lengths, buffers = repeat(length), repeat(self._slot[length])
        reads = map((self._storage.widening or self._files).preadv, descriptors, buffers, each(blocks.offsets))
        self._rows = zip(reads, lengths, *checks_of(blocks, self._storage.verify), strict=False)
        self._checks = self._storage.verify != "none" and blocks.blobs[0].content is not None

    def read(self, count: int) -> bool:
        """Whether all of the next `count` were read before the deadline."""
        while count:
            began = self._now()
            if began >= self._check_in:
                if began >= self.deadline:
                    return False
                self.hand_in()
                show_progress()
                began = self._now()
                self._check_in = min(self.deadline, began + CHECK_IN)
            count -= self._read_until_check_in(count, began)
        return True

    def _read_until_check_in(self, count: int, began: float) -> int:
        """Returns how many it has dealt with. A read empties the CPU's caches, so the loop touches little else."""
        now, checks, words, check_in, ends = self._now, self._checks, self._slot.words, self._check_in, self._ends
        before = len(ends)
        self._breaks[before] = began
        setback: Setback | None = None
        try:
            for moved, length, middle, last, expected in islice(self._rows, count):
                end = now()
                if moved != length:
                    setback = moved
                    break
                if checks and words[0] ^ words[middle] ^ words[last] != expected:
                    self._look_closer()
                ends.append(end)
                if end >= check_in:
                    break
        except CorruptionError:
            raise
        except (OSError, StorageError) as error:
            setback = error
        done = len(ends) - before
        if setback is None:
            self.finished = end
            self.left -= done
            return done
        self._go_on_with(setback)
        return done + 1

    def hand_in(self) -> None:
        """Book the reads so far."""
        count, first, blocks = len(self._ends), self._first, self._blocks
        if count and blocks:
            ends = np.fromiter(self._ends, float, count)
            starts = np.empty(count + 1)
            starts[1:] = ends
            starts[list(self._breaks)] = list(self._breaks.values())

            def name(row: int) -> tuple[str, int]:
                blob, offset, _ = blocks.request(first + row)
                return blob.key, offset

            self._storage.book("read", RequestBatch(name, blocks.lengths[first : first + count], starts[:count], ends))
        self._first += count
        self._ends, self._breaks = [], {}

    def _current(self) -> tuple[int, float]:
        """The place in `_blocks` of the read that is under way, and when it began."""
        done = len(self._ends)
        return self._first + done, self._breaks[done] if done in self._breaks else self._ends[-1]

    def _look_closer(self) -> None:
        assert self._blocks
        row, start = self._current()
        blob, offset, length = self._blocks.request(row)
        self._storage.check(blob, offset, self._slot[length][0], start)

    def _go_on_with(self, setback: Setback) -> None:
        assert self._blocks
        blocks, (row, start) = self._blocks, self._current()
        self.hand_in()
        finish(self._storage.go_on_with(blocks.request(row), self._slot.buffer, start, setback))
        # An error leaves the columns at different rows, and may have closed the files.
        self.load(blocks.after(row + 1))
        self.finished = self._storage.finished
