"""Senders of one stream's blocks. Those on open files time and check the requests themselves, at the least cost.

They hand anything unusual to `Storage`, whose ordinary path retries or explains it.
"""

import contextlib
from collections.abc import AsyncIterator

from iobench.engine.io.blocks import IoOptions
from iobench.engine.io.senders.files import FileSender
from iobench.engine.io.senders.ordinary import Sender
from iobench.engine.io.senders.queued import QueueSender
from iobench.engine.io.storage import Storage


@contextlib.asynccontextmanager
async def open_sender(storage: Storage, io_options: IoOptions) -> AsyncIterator[Sender]:
    async with storage.reading(random_access=io_options.advice == "random"):
        if io_options.writes:
            storage.check_is_writable()
        if io_options.advice == "random":
            storage.note_random_order()
        files = storage.files
        if files is None or (io_options.writes and storage.target.maps_files):
            yield Sender(storage, io_options)
            return
        files.open_for(io_options)
        kind = QueueSender if storage.target.spec.asks_for_queues else FileSender
        sender = kind(storage, io_options, files)
        yield sender
        # After a failure the buffers are dropped instead: a stuck thread may still use them.
        sender.release()
