"""The files that one reader of a folder keeps open."""

import os
from collections.abc import Callable

from iobench.engine.io.blocks import IoOptions, OnOpen
from iobench.engine.io.direct import DirectIo

_ADVICE = {"none": None, "sequential": os.POSIX_FADV_SEQUENTIAL, "random": os.POSIX_FADV_RANDOM}


class OpenFiles(dict[str, int]):
    """Descriptors, by key within `folder`. Looking one up opens it."""

    preadv = staticmethod(os.preadv)

    def __init__(
        self,
        open_file: Callable[[str, int], int],
        most: Callable[[], int],
        now: Callable[[], float],
        is_random: bool,
        direct: DirectIo | None,
    ) -> None:
        super().__init__()
        self.open_file, self.most, self.now = open_file, most, now
        self._flags = os.O_RDONLY
        self._advice = os.POSIX_FADV_RANDOM if is_random else None
        self.direct = direct
        self.folder = ""
        self.before_closing: Callable[[], object] = lambda: None
        self.on_open: OnOpen | None = None

    def open_for(self, io_options: IoOptions) -> None:
        self._advice = _ADVICE[io_options.advice]
        if most_open := io_options.most_open:
            allowed = self.most
            self.most = lambda: min(most_open, allowed())
        if io_options.writes:
            self._flags = os.O_RDWR | os.O_NOFOLLOW | (os.O_SYNC if io_options.sync_writes else 0)
            self._flags |= os.O_CREAT if io_options.creates else 0

    def __missing__(self, key: str) -> int:
        start = self.now()
        while len(self) >= self.most():
            self.before_closing()
            os.close(self.pop(next(iter(self))))
        self[key] = descriptor = self.open_file(self.folder + key, self._flags)
        if self._advice is not None:
            os.posix_fadvise(descriptor, 0, 0, self._advice)
        if self.on_open and self._flags == os.O_RDONLY:
            self.on_open(key, start, self.now())
        return descriptor

    def close(self) -> None:
        while self:
            os.close(self.popitem()[1])
