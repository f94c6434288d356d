"""Several endpoints of one store. They take the attempts in turn, and each one's are timed apart."""

import random
from collections.abc import Awaitable, Callable, Mapping, Sequence
from itertools import cycle
from typing import Any, TypeVar

from iobench.base.errors import TransientError
from iobench.engine.io.payload import Blob, Unmade
from iobench.engine.io.target import Listing, Read, Target, Upload
from iobench.engine.io.target_spec import TargetSpec
from iobench.engine.runtime import EndpointAttempt

T = TypeVar("T")
_ALIKE = ("is_object_store", "parts", "hides_uploads", "streams", "drops_unchecked_bytes", "makes_bytes")


class SpreadTarget(Target):
    def __init__(self, spec: TargetSpec, by_endpoint: Mapping[str, Target]) -> None:
        self._first = next(iter(by_endpoint.values()))
        super().__init__(spec, self._first.runtime)
        for trait in _ALIKE:
            setattr(self, trait, getattr(self._first, trait))
        self._targets = by_endpoint
        # Otherwise every worker's first request would go to the same one.
        self._turns = cycle(random.sample(list(by_endpoint), len(by_endpoint)))
        self._finishers: dict[str, Target] = {}

    async def _in_turn(self, operation: str, size: int, attempt: Callable[[Target], Awaitable[T]]) -> T:
        endpoint, start = next(self._turns), self.runtime.now()
        try:
            answer = await attempt(self._targets[endpoint])
        except TransientError:
            self.runtime.endpoint_attempts.append(
                EndpointAttempt(endpoint, operation, self.runtime.now() - start, None)
            )
            raise
        self.runtime.endpoint_attempts.append(EndpointAttempt(endpoint, operation, self.runtime.now() - start, size))
        return answer

    async def open(self) -> None:
        for target in self._targets.values():
            await target.open()

    async def warm_up(self) -> None:
        for target in self._targets.values():
            await target.warm_up()

    async def close(self) -> None:
        for target in self._targets.values():
            await target.close()

    async def read(self, read: Read) -> None:
        await self._in_turn("read", read.length, lambda target: target.read(read))

    async def put(self, key: str, data: memoryview) -> None:
        await self._in_turn("write" if data else "other", len(data), lambda target: target.put(key, data))

    async def put_part(self, upload: Upload, index: int, data: memoryview) -> str:
        return await self._in_turn("write", len(data), lambda target: target.put_part(upload, index, data))

    async def put_unmade(self, key: str, body: Unmade, part: tuple[Upload, int] | None = None) -> str:
        return await self._in_turn("write", len(body), lambda target: target.put_unmade(key, body, part))

    async def size(self, key: str) -> int | None:
        return await self._in_turn("other", 0, lambda target: target.size(key))

    async def list(self, folder: str, starting_with: str = "", more: Any = None) -> Listing:
        return await self._in_turn("other", 0, lambda target: target.list(folder, starting_with, more))

    async def delete(self, keys: Sequence[str]) -> None:
        await self._in_turn("other", 0, lambda target: target.delete(keys))

    async def begin_upload(self, key: str, size: int) -> str:
        return await self._in_turn("other", 0, lambda target: target.begin_upload(key, size))

    async def finish_upload(self, upload: Upload, receipts: Sequence[str]) -> None:
        # Only the client that sent the first attempt knows that a second one may find the upload gone.
        target = self._finishers.setdefault(upload.token, self._targets[next(self._turns)])
        await target.finish_upload(upload, receipts)
        del self._finishers[upload.token]

    async def prestage(self, key: str, blob: Blob) -> None:
        await self._in_turn("other", 0, lambda target: target.prestage(key, blob))

    def variables(self, rank: int) -> dict[str, str]:
        """Another client takes one endpoint, so the GPUs take them in turn."""
        return list(self._targets.values())[rank % len(self._targets)].variables(rank)

    def ports(self) -> set[int]:
        return {port for target in self._targets.values() for port in target.ports()}

    def part_size(self, object_size: int, wanted: int | None = None) -> int:
        return self._first.part_size(object_size, wanted)
