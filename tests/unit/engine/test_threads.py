"""The threads that make a worker's blocking calls."""

import asyncio
import gc
import threading

import pytest

from iobench.base.errors import StorageError
from iobench.engine.threads import Threads


def test_a_cancelled_call_is_waited_for_and_its_late_error_is_not_printed():
    was_cancelled, has_ended, printed = threading.Event(), threading.Event(), []

    def write():
        was_cancelled.wait()
        has_ended.set()
        raise StorageError("the storage is full")

    async def cancel_a_write():
        asyncio.get_running_loop().set_exception_handler(lambda loop, context: printed.append(context["message"]))
        threads = Threads()
        call = asyncio.create_task(threads.run(write))
        await asyncio.sleep(0)
        call.cancel()
        await asyncio.sleep(0)
        was_cancelled.set()
        with pytest.raises(asyncio.CancelledError):
            await call
        assert has_ended.is_set()
        threads.close()

    asyncio.run(cancel_a_write())
    # An error that no one retrieved is printed when its future is freed.
    gc.collect()
    assert printed == []
