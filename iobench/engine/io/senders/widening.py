"""A queue for a file system that refuses some O_DIRECT reads as they are. It keeps as many in flight as any other."""

from collections.abc import Iterable, Sequence

from iobench.engine.io.blocks import Queue
from iobench.engine.io.direct import DirectIo, Widened


class WideningQueue:
    def __init__(self, queue: Queue, buffers: Sequence[memoryview], direct: DirectIo) -> None:
        """`buffers` are those of the queue's slots. The first half are the caller's, and the second are wider."""
        self._queue, self._buffers, self._direct = queue, buffers, direct
        self._slots = len(buffers) // 2
        # By slot: a read as it was sent, the length that was asked for, and the size of a block.
        self._widened: dict[int, tuple[Widened, int, int]] = {}

    def add(self, slot: int, is_write: bool, descriptor: int, offset: int, length: int) -> None:
        block, wide_slot = self._direct.block, self._slots + slot
        if is_write or not (offset | length) % block:
            self._queue.add(slot, is_write, descriptor, offset, length)
            return
        wide = Widened.around(offset, length, block)
        self._widened[wide_slot] = (wide, length, block)
        self._queue.add(wide_slot, False, descriptor, wide.offset, wide.length)

    def submit(self) -> None:
        self._queue.submit()

    def reap(self, seconds: float | None = None) -> Iterable[tuple[int, int]]:
        return [self._narrowed(*ended) if ended[0] >= self._slots else ended for ended in self._queue.reap(seconds)]

    def _narrowed(self, wide_slot: int, moved: int) -> tuple[int, int]:
        slot, (wide, length, block) = wide_slot - self._slots, self._widened.pop(wide_slot)
        if moved < 0:
            return slot, moved
        received = wide.useful(moved, length)
        self._buffers[slot][:received] = self._buffers[wide_slot][wide.lead : wide.lead + received]
        self._direct.count_read(block, moved, received)
        return slot, received

    def close(self) -> None:
        self._queue.close()
