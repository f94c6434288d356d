"""An open target, with the one retry loop that every request goes through."""

import random
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, TypeVar

from iobench.base.errors import NotFoundError, StorageError, TransientError
from iobench.base.units import counted, format_time
from iobench.engine.io.payload import Blob
from iobench.engine.io.target import Listing, Read, Target
from iobench.engine.threads import current, finish, show_progress

T = TypeVar("T")
Attempt = Callable[[], Coroutine[Any, Any, T]]
OnRetry = Callable[[str, float], None]
_FIRST_BACKOFF = 0.1
# Where time and not a count ends the retries, short pauses keep the end of an outage from being overslept.
_LONGEST_BACKOFF, _LONGEST_BACKOFF_BY_TIME = 10.0, 1.0
_HURRIED_RETRIES = 5


class Connection:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.spec = target.spec
        self.runtime = target.runtime
        # True while no outage is worth riding out: before the first answer, and after a run has been stopped.
        self.is_hurried = False

    def run(self, work: Coroutine[Any, Any, T]) -> Coroutine[Any, Any, T]:
        """Run `work` where the target's methods may be called: on the loop, or in a thread."""
        if not self.target.blocking or current.thread_task:
            return work
        return self.runtime.threads.run(lambda: finish(work), self.spec.longest_silence, self.spec.label)

    async def persist(self, attempt: Attempt[T], on_retry: OnRetry | None = None, began: float | None = None) -> T:
        """Try until it works or `retries` or `retry_time` is used up. Call it inside `run`.

        `began` is when the first attempt began, if that was before now.
        """
        failures, first_failure = 0, 0.0
        while True:
            if thread_task := current.thread_task:
                thread_task.beat()
            began = self.runtime.now() if failures or began is None else began
            self.runtime.requests += 1
            try:
                return await attempt()
            except TransientError as error:
                first_failure = first_failure if failures else self.runtime.now()
                backoff = self._backoff(error, failures, self.runtime.now() - first_failure)
                failures += 1
                if thread_task:
                    thread_task.grace = backoff
                await self.runtime.sleep_until(self.runtime.now() + backoff)
                if on_retry:
                    on_retry(error.reason, self.runtime.now() - began)
            finally:
                self.runtime.requests -= 1

    def _backoff(self, error: TransientError, retried: int, seconds: float) -> float:
        """The pause before the next attempt. Raises if there is to be none."""
        retries, retry_time = self.spec.retries, self.spec.lasting_retry_time
        if retries is None and self.is_hurried:
            retries = _HURRIED_RETRIES
        attempts = counted(retried + 1, "attempt")
        if retries is not None and retried >= retries:
            raise StorageError(f"{error}. iobench gave up after {attempts}") from None
        if retry_time is not None and seconds >= retry_time:
            limit = f"target.retry_time is {format_time(retry_time)}"
            raise StorageError(f"{error}. iobench gave up after {attempts}, since {limit}") from None
        longest = _LONGEST_BACKOFF_BY_TIME if retries is None else _LONGEST_BACKOFF
        return min(longest, _FIRST_BACKOFF * 2.0 ** min(retried, 10)) * random.uniform(0.5, 1)

    async def call(self, attempt: Attempt[T]) -> T:
        """One request outside the measurement."""
        return await self.run(self.persist(attempt))

    async def fetch(self, read: Read, on_retry: OnRetry | None = None) -> memoryview:
        """Read a whole range. Nearly every read works at once, so the first attempt is made outside the retry loop."""
        runtime = self.runtime
        if self.target.blocking:
            show_progress()
        if read.received:
            return await self._fetch_rest(read, None, on_retry)
        runtime.requests += 1
        try:
            await self.target.read(read)
        except TransientError as error:
            return await self._fetch_rest(read, error, on_retry)
        finally:
            runtime.requests -= 1
        read.expect_whole(self.spec.label)
        return read.into

    async def _fetch_rest(self, read: Read, failure: TransientError | None, on_retry: OnRetry | None) -> memoryview:
        """A retry asks only for what is missing, so no byte arrives twice."""
        length, arrived = read.length, 0
        # The retry loop is for this one read, so no chain may go on inside it.
        read.then = None

        def attempt() -> Coroutine[Any, Any, None]:
            nonlocal arrived, failure
            if error := failure:
                failure = None
                raise error
            if read.received == read.length:
                # The attempt failed after its last byte, so it cannot be trusted.
                read.received = 0
            elif read.received:
                arrived += read.received
                read.offset += read.received
                read.start += read.received
                read.length -= read.received
                read.received = 0
            return self.target.read(read)

        await self.persist(attempt, on_retry, read.began)
        read.expect_whole(self.spec.label)
        return read.buffer[read.start - arrived :][:length]

    async def get_range(self, key: str, size: int, offset: int, length: int) -> bytes:
        """Bytes of an object, outside the measurement."""
        buffer = self.runtime.buffers.take(length)
        data = bytes(await self.run(self.fetch(Read(key, Blob(key, size), offset, length, buffer))))
        self.runtime.buffers.give(buffer)
        return data

    async def get(self, key: str, largest: int) -> bytes | None:
        """A small object, or None if it is missing, empty or larger than `largest`."""
        size = await self.call(lambda: self.target.size(key))
        try:
            return await self.get_range(key, size, 0, size) if size and size <= largest else None
        except NotFoundError:
            return None

    async def pages(self, folder: str, starting_with: str = "") -> AsyncIterator[Listing]:
        more = None
        while True:
            page = await self.call(lambda more=more: self.target.list(folder, starting_with, more))  # type: ignore[misc]
            yield page
            if (more := page.more) is None:
                return
