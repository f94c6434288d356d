"""The shards of MosaicML Streaming."""

import re
from collections.abc import Iterator
from typing import Any

from iobench.patterns.datasets.indexed import Entry, Indexed


class Mds(Indexed):
    name = "mds"
    names = re.compile(r"\.mds(\.(br|bz2|gz|snappy|zstd))?$")

    def entries(self, index: Any) -> Iterator[Entry]:
        for shard in index["shards"]:
            # Where a shard is stored both ways, the library fetches the compressed one.
            stored = shard["zip_data"] or shard["raw_data"]
            yield Entry(stored["basename"], int(shard["samples"]), stored["bytes"])
