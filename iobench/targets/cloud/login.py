"""A token that is renewed in the background, so that no timed request waits for it."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from iobench.base.errors import StorageError

T = TypeVar("T")
# In seconds. An issuer that fails, or hands out the same token again, is not asked more often.
_SHORTEST_PAUSE = 1.0


class Login(Generic[T]):
    token: T

    def __init__(self, fetch: Callable[[], Awaitable[tuple[T, float | None]]]) -> None:
        """`fetch` gives a token, and the time of day at which it expires, if that is known."""
        self._fetch = fetch
        self._expires: float | None = None
        self._was_refused = asyncio.Event()
        # Why the last renewal failed.
        self.failure: StorageError | None = None

    async def __aenter__(self) -> "Login[T]":
        self.token, self._expires = await self._fetch()
        self._renewing = asyncio.create_task(self._renew())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._renewing.cancel()
        await asyncio.wait([self._renewing])

    def renew_now(self) -> None:
        self._was_refused.set()

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(_SHORTEST_PAUSE)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._until_half_is_left()):
                    await self._was_refused.wait()
            try:
                self.token, self._expires = await self._fetch()
                self.failure = None
            except StorageError as error:
                self.failure = error
            self._was_refused.clear()

    def _until_half_is_left(self) -> float | None:
        """From now, which is one pause after the last attempt."""
        return None if self._expires is None else (self._expires - time.time() - _SHORTEST_PAUSE) / 2
