"""Files that are samples. Those that share a stem, such as an image and its caption, are one."""

import re
from collections import defaultdict

from iobench.engine.io.payload import Blob
from iobench.patterns.datasets.formats import Format, Look, Shard

# A suffix such as `.001` or `.c000` numbers a file, and does not name its kind.
EXTENSION = re.compile(r"(?<=[^/])\.(?![A-Za-z]?\d{3})[A-Za-z0-9_]*[A-Za-z][A-Za-z0-9_]*$")
# Names that say nothing about how many samples a file holds.
_MAY_BE_SHARDS = re.compile(r"(?i)\.(bin|dat|h5|hdf5|np[yz]|pt|pkl|safetensors|csv|tsv|txt|gz|zst)$")


def _stem(key: str, stems: set[str]) -> str:
    """`a.meta.json` goes with `a.jpg`, if there is one."""
    stem = EXTENSION.sub("", key)
    shorter = EXTENSION.sub("", stem)
    return shorter if shorter in stems else stem


class Loose(Format):
    name = "raw"

    async def shards(self, look: Look, files: list[Blob]) -> list[Shard]:
        stems = {EXTENSION.sub("", file.key) for file in files}
        by_stem = defaultdict(list)
        for file in files:
            by_stem[_stem(file.key, stems)].append(file)
        samples = [sorted(together, key=lambda file: -file.size) for together in by_stem.values()]
        if len(samples) < len(files):
            look.assumptions.append(f"Files that share a stem are one sample: {len(files):,} make {len(samples):,}.")
        largest = max(files, key=lambda file: file.size).key
        if _MAY_BE_SHARDS.search(largest) or not EXTENSION.search(largest):
            look.assumptions.append("Each file is taken to be one sample. If they are shards, give samples_per_shard.")
        return [Shard(first, 1, others or ()) for first, *others in samples]
