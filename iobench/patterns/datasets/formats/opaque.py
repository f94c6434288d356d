"""Containers that iobench cannot look into. It knows their names, so as not to take one for a sample."""

import re

from iobench.engine.io.payload import Blob
from iobench.patterns.datasets.formats import Format, Look, Shard, cannot_count


class Opaque(Format):
    name = "other"
    names = re.compile(
        r"(?i)\.(zip|avro|orc|rec|mdb|beton|lance|array_?record(-\d+-of-\d+)?|(tar|jsonl)\.(br|lzo|sz))$"
    )

    async def shards(self, look: Look, files: list[Blob]) -> list[Shard]:
        raise cannot_count(files[0], "iobench cannot look into this kind of shard")
