"""Megatron's token files: a `.bin`, and an `.idx` that says how many sequences it holds."""

import struct

from iobench.engine.io.payload import Blob
from iobench.engine.runtime import for_each
from iobench.patterns.datasets.formats import Format, Look, Shard, cannot_count
from iobench.patterns.datasets.listing import AT_ONCE, folder_and_name

# The magic, the version, the tokens' type and the number of sequences.
_HEADER = struct.Struct("<9sQBQ")
_MAGIC = b"MMIDIDX\0\0"
# How Megatron's own preprocessing ends the names.
_OWN_NAMES = ("_document.bin", "_sentence.bin")


async def _index_of(look: Look, file: Blob) -> Blob | None:
    return await look.find(f"{file.key.removesuffix('.bin')}.idx")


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

    async def shards(self, look: Look, files: list[Blob]) -> list[Shard]:
        counts = {}

        async def count(file: Blob) -> None:
            index = await _index_of(look, file)
            header = await look.read(index, 0, _HEADER.size) if index else b""
            if len(header) < _HEADER.size or not header.startswith(_MAGIC):
                raise cannot_count(file, "it has no .idx in Megatron's format")
            counts[file.key] = _HEADER.unpack(header)[-1]

        await for_each(files, count, AT_ONCE)
        look.assumptions.append(
            "A sample is a sequence in Megatron's index. For samples of a fixed number of tokens, give their bytes "
            "as dataset.sample_size."
        )
        return [Shard(file, counts[file.key]) for file in files]
