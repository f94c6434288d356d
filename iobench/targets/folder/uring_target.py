"""Folders with deep queues: one thread keeps all of a GPU's requests in flight, through io_uring."""

import mmap
from collections.abc import Sequence
from typing import Any

from iobench.engine.io.blocks import Queue
from iobench.targets.folder.native import FolderSpec, FolderTarget
from iobench.targets.folder.os_errors import explained
from iobench.targets.folder.ring import Ring


class UringSpec(FolderSpec):
    applies_to = "folders with `client: io_uring`"

    queue_buffered: bool = True

    @property
    def asks_for_queues(self) -> bool:
        return True


class UringTarget(FolderTarget):
    client = "io_uring"
    spec_class = UringSpec
    spec: UringSpec
    # Why there is no ring, once that is known.
    _refusal: str | None = None

    @property
    def _takes_turns(self) -> bool:
        return not self.spec.direct and not self.spec.queue_buffered

    async def open(self) -> None:
        await super().open()
        try:
            Ring([memoryview(mmap.mmap(-1, mmap.PAGESIZE))]).close()
        except OSError as error:
            self._refusal = error.strerror

    async def describe(self) -> dict[str, Any]:
        facts = await super().describe()
        if self._takes_turns:
            note = "Buffered requests went one at a time, through plain system calls, as libaio sends them."
        elif self._refusal:
            note = (
                f"The kernel or the container forbids io_uring ({self._refusal}), so threads sent the requests. "
                "They keep fewer small requests in flight."
            )
        else:
            return facts
        return facts | {"client": FolderTarget.client, "client_note": note}

    def queue_depth(self, wanted: int) -> int | None:
        if self._takes_turns:
            return 1
        return None if self._refusal else wanted

    def open_queue(self, buffers: Sequence[memoryview]) -> Queue | None:
        if self._takes_turns or self._refusal:
            return None
        with explained(f"io_uring on {self.spec.url}"):
            return Ring(buffers)
