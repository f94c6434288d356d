"""The chunks of litdata."""

import re
from collections.abc import Iterator
from typing import Any

from iobench.patterns.datasets.indexed import Entry, Indexed


class Litdata(Indexed):
    name = "litdata"
    names = re.compile(r"(^|/)chunk-\d+-\d+(\.[\w:]+)?\.bin$")

    def entries(self, index: Any) -> Iterator[Entry]:
        # The index has a chunk's size before compression, and a `dim` where the chunk holds tokens.
        is_compressed = bool(index["config"]["compression"])
        for chunk in index["chunks"]:
            samples = None if chunk["dim"] else int(chunk["chunk_size"])
            yield Entry(chunk["filename"], samples, None if is_compressed else chunk["chunk_bytes"])
