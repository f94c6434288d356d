"""`null://`: no I/O at all, which shows the ceiling of iobench itself."""

import asyncio
from collections.abc import Sequence
from typing import Any

from iobench.engine.io.payload import Blob
from iobench.engine.io.target import Listing, Read, Target, Upload
from iobench.engine.io.target_spec import TargetSpec
from iobench.results.parts import NO_IO_KIND

_REQUESTS_PER_TURN = 16


class NullTarget(Target):
    spec_class = TargetSpec
    stores_bytes = False
    parts = "parallel"
    writes_in_place = True
    _requests = 0

    async def _answer(self) -> None:
        # Without a pause, one reader would keep the loop from every other.
        self._requests += 1
        if self._requests % _REQUESTS_PER_TURN == 0:
            await asyncio.sleep(0)

    async def read(self, read: Read) -> None:
        read.received += read.length
        await self._answer()

    async def put(self, key: str, data: memoryview) -> None:
        await self._answer()

    async def size(self, key: str) -> int | None:
        await self._answer()
        return None

    async def list(self, folder: str, starting_with: str = "", more: Any = None) -> Listing:
        return Listing()

    async def delete(self, keys: Sequence[str]) -> None:
        await self._answer()

    async def begin_upload(self, key: str, size: int) -> str:
        return ""

    async def put_part(self, upload: Upload, index: int, data: memoryview) -> str:
        await self._answer()
        return ""

    async def finish_upload(self, upload: Upload, receipts: Sequence[str]) -> None:
        pass

    async def make_file(self, key: str, reserved: int) -> None:
        pass

    async def write_at(self, key: str, offset: int, data: memoryview) -> None:
        await self._answer()

    async def flush_file(self, session: Any, key: str, blob: Blob) -> None:
        pass

    async def describe(self) -> dict[str, Any]:
        return {"kind": NO_IO_KIND}
