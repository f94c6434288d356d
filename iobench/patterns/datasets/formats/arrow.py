"""Arrow's IPC streams, as Hugging Face saves them, and its IPC files. A row is a sample."""

import re
from collections.abc import Iterator
from typing import BinaryIO

from iobench.engine.io.payload import Blob
from iobench.patterns.datasets.scanning import NotThisFormat, Scanned

# A file is a stream with this before it, and a footer after it.
_FILE_MAGIC = b"ARROW1\0\0"


class Arrow(Scanned):
    name = "arrow"
    names = re.compile(r"(?i)\.(arrows?|feather|ipc)$")

    def begins(self, head: bytes) -> bool:
        return head.startswith(_FILE_MAGIC)

    def scan(self, stream: BinaryIO, file: Blob) -> Iterator[int]:
        import pyarrow

        if not self.begins(stream.read(len(_FILE_MAGIC))):
            stream.seek(0)
        try:
            batches = pyarrow.ipc.open_stream(stream)
        except (pyarrow.ArrowException, OSError):
            raise NotThisFormat("it is not in Arrow's IPC format") from None
        try:
            yield from (batch.num_rows for batch in batches)
        except pyarrow.ArrowException as error:
            raise EOFError from error
