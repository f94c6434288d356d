"""The handle that `Gpu.storage` gives: each request counts in the phase that made it, and holds up the next step."""

from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from iobench.engine.io.payload import Blob
from iobench.engine.io.reader import Range
from iobench.engine.io.storage import Storage
from iobench.engine.phases import OpenPhases
from iobench.engine.readiness import Readiness
from iobench.engine.recorder import Recorder
from iobench.results.measured.measurement import Visit

T = TypeVar("T")


class PhasedStorage:
    def __init__(
        self, storage_for: Callable[[str], Storage], phases: OpenPhases, readiness: Readiness, recorder: Recorder
    ) -> None:
        self._storage_for = storage_for
        self._phases, self._readiness, self._recorder = phases, readiness, recorder

    async def read(self, ranges: Iterable[Range]) -> None:
        """Read each (blob, offset, length) in turn, and check its bytes."""
        await self._in_phase("read", lambda storage: storage.read(ranges))

    async def write(self, blob: Blob) -> None:
        """Store an object durably."""
        await self._in_phase("write", lambda storage: storage.write(blob))

    async def size(self, key: str) -> int | None:
        """The object's size, or None if there is none."""
        return await self._in_phase("stat", lambda storage: storage.size(key))

    async def delete(self, key: str) -> None:
        await self._in_phase("delete", lambda storage: storage.delete(key))

    async def _in_phase(self, operation: str, request: Callable[[Storage], Awaitable[T]]) -> T:
        visit = Visit(operation, self._phases.current, self._phases.edges)
        storage = self._storage_for(visit.activity)
        began = self._readiness.request_began()
        try:
            return await request(storage)
        finally:
            ended = max(began, storage.finished)
            self._readiness.request_ended(ended)
            if storage.finished >= began:
                self._recorder.visit(visit, began, ended)
