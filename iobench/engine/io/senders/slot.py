"""A sender's buffer."""

import numpy as np

from iobench.engine.io.payload import BLOCK

WORD = 8


class Slot(dict[int, list[memoryview]]):
    """By length, it gives the buffer's beginning as a system call takes it."""

    # With sizes that vary, there would be one for each.
    _MOST_LENGTHS = 1024

    def __init__(self, buffer: memoryview, longest: int) -> None:
        super().__init__()
        self.buffer = buffer
        self.words = buffer.cast("Q")
        self.stamps = np.frombuffer(buffer, np.uint64)[: longest // WORD + 1 : BLOCK // WORD]

    def __missing__(self, length: int) -> list[memoryview]:
        pieces = [self.buffer[:length]]
        if len(self) < self._MOST_LENGTHS:
            self[length] = pieces
        return pieces
