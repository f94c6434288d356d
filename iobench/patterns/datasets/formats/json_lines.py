"""JSON Lines, plain or compressed. A line is a sample."""

import json
import re
from collections.abc import Iterator
from typing import BinaryIO

from iobench.engine.io.payload import Blob
from iobench.patterns.datasets.scanning import COMPRESSED, NotThisFormat, Scanned


class JsonLines(Scanned):
    name = "jsonl"
    # Large corpora, such as C4, call their compressed shards .json.
    names = re.compile(rf"(?i)\.((jsonl|ndjson){COMPRESSED}|json\.(gz|zstd?))$")

    def scan(self, stream: BinaryIO, file: Blob) -> Iterator[int]:
        lines = (line for line in stream if not line.isspace())
        if (first := next(lines, None)) is None:
            return
        try:
            record = json.loads(first)
        except (ValueError, RecursionError):
            raise NotThisFormat("its first line is no whole JSON value") from None
        if isinstance(record, list) and ".json." in file.key.lower():
            raise NotThisFormat("it holds a JSON list, and not one sample a line")
        yield 1
        yield from (1 for _ in lines)
