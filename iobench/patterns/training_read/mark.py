"""A number that only rises, and that tasks can wait for."""

import asyncio
from collections import defaultdict


class Mark:
    def __init__(self, value: float) -> None:
        self.value = value
        self._waiting: defaultdict[int, asyncio.Event] = defaultdict(asyncio.Event)

    async def reach(self, wanted: int) -> None:
        if wanted > self.value:
            await self._waiting[wanted].wait()

    def rise_to(self, value: float) -> None:
        if value > self.value:
            self.value = value
        if not self._waiting:
            return
        for wanted in [wanted for wanted in self._waiting if wanted <= value]:
            self._waiting.pop(wanted).set()
