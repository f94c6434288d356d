"""Senders of one stream's blocks. Those on open files time and check the requests themselves, at the least cost.

They hand anything unusual to `Storage`, whose ordinary path retries or explains it.
"""

import contextlib
from collections.abc import AsyncIterator

from iobench.engine.blocks import Manner
from iobench.engine.senders.files import FileSender
from iobench.engine.senders.ordinary import Sender
from iobench.engine.senders.queued import QueueSender
from iobench.engine.storage import Storage


@contextlib.asynccontextmanager
async def open_sender(storage: Storage, manner: Manner) -> AsyncIterator[Sender]:
    async with storage.reading(random_access=manner.advice == "random"):
        if manner.writes:
            storage.check_is_writable()
        files = storage.files
        if files is None:
            yield Sender(storage, manner)
            return
        files.open_for(manner)
        kind = QueueSender if storage.target.spec.asks_for_queues else FileSender
        sender = kind(storage, manner, files)
        yield sender
        # After a failure the buffers are dropped instead: a stuck thread may still use them.
        sender.release()
