"""Lets a reader use a response as it arrives, and hold back the rest."""

import asyncio
import math
from collections.abc import Callable


class StreamedBody:
    """A target calls `note` as bytes come. While none are `missing`, it stops receiving until `on_demand` is called."""

    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._wanted: float = 0
        self._arrived = 0
        self._enough = asyncio.Event()
        self.on_demand: Callable[[], None] | None = None
        # Seconds in which the reader stood waiting for bytes.
        self.waited = 0.0

    @property
    def missing(self) -> float:
        return max(0, self._wanted - self._arrived)

    def note(self, arrived: int) -> None:
        """The object is here up to this offset."""
        self._arrived = arrived
        if not self.missing:
            self._enough.set()

    async def take(self, offset: int) -> None:
        self._want(offset)
        if self.missing:
            start = self._now()
            self._enough.clear()
            await self._enough.wait()
            self.waited += self._now() - start

    async def demand(self) -> None:
        """For a target that pulls its bytes: wait until more are wanted."""
        if not self.missing:
            wanted = asyncio.Event()
            self.on_demand = wanted.set
            await wanted.wait()

    def open_fully(self) -> None:
        self._want(math.inf)

    def _want(self, offset: float) -> None:
        self._wanted = offset
        if self.missing and self.on_demand:
            self.on_demand()
