"""Megatron's token files: a `.bin`, and an `.idx` that says how many sequences it holds."""

import struct

from iobench.base.units import ceil_div
from iobench.engine.io.payload import Blob
from iobench.engine.runtime import for_each
from iobench.patterns.datasets.formats import Format, Look, Shard, cannot_count
from iobench.patterns.datasets.listing import AT_ONCE, folder_and_name

# The magic, the version, the tokens' type and the number of sequences.
_HEADER = struct.Struct("<9sQBQ")
_MAGIC = b"MMIDIDX\0\0"
# How Megatron's own preprocessing ends the names.
_OWN_NAMES = ("_document.bin", "_sentence.bin")


async def _counts(look: Look, files: list[Blob]) -> dict[str, int]:
    """The sequences of those that have an index."""
    counts = {}

    async def count(file: Blob) -> None:
        index = await look.find(f"{file.key.removesuffix('.bin')}.idx")
        header = await look.read(index, 0, _HEADER.size) if index else b""
        if len(header) == _HEADER.size and header.startswith(_MAGIC):
            counts[file.key] = _HEADER.unpack(header)[-1]

    await for_each(files, count, AT_ONCE)
    return counts


class Megatron(Format):
    name = "megatron"

    async def claims(self, look: Look, files: list[Blob]) -> list[Blob]:
        tokens = [file for file in files if file.key.endswith(".bin")]
        if not tokens or any(file.key.endswith(_OWN_NAMES) for file in tokens):
            return tokens
        # Files of one sample have no index. So even a foreign one shows that these are shards.
        folder, stem = folder_and_name(tokens[0].key.removesuffix("bin"))
        listing = await look.connection.call(lambda: look.connection.target.list(folder, stem))
        return tokens if any(name.endswith(".idx") for name in listing.objects) else []

    async def check(self, look: Look, files: list[Blob]) -> None:
        """Where the user gives the samples' size, the indexes still give that of the documents."""
        some = files[:: ceil_div(len(files), AT_ONCE)]
        counts = await _counts(look, some)
        if sequences := sum(counts.values()):
            look.document_size = max(1, round(sum(file.size for file in some if file.key in counts) / sequences))

    async def shards(self, look: Look, files: list[Blob]) -> list[Shard]:
        counts = await _counts(look, files)
        for file in files:
            if file.key not in counts:
                raise cannot_count(file, "it has no .idx in Megatron's format")
        look.assumptions.append(
            "A sample is a sequence in Megatron's index. For samples of a fixed number of tokens, give their bytes "
            "as dataset.sample_size."
        )
        return [Shard(file, counts[file.key]) for file in files]
