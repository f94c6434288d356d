"""Formats whose shards are listed in an `index.json`, in their own folder or in one above it."""

import json
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

from iobench.engine.io.payload import Blob
from iobench.patterns.datasets.formats import Format, Look, Shard, cannot_count, cut_short

_INDEX = "index.json"


class Entry(NamedTuple):
    # Relative to the index.
    path: str
    # None where the index cannot tell.
    samples: int | None
    size: int | None


def _folders_above(key: str) -> Iterator[str]:
    parts = key.split("/")
    for depth in reversed(range(len(parts))):
        yield "".join(f"{part}/" for part in parts[:depth])


class Indexed(Format):
    @abstractmethod
    def entries(self, index: Any) -> Iterator[Entry]: ...

    async def shards(self, look: Look, files: list[Blob]) -> list[Shard]:
        indexes: dict[str, dict[str, Entry] | None] = {}
        shards = []
        for file in files:
            for folder in _folders_above(file.key):
                if folder not in indexes:
                    indexes[folder] = await self._read(look, folder, file)
                if (listed := indexes[folder]) is not None:
                    break
            else:
                raise cannot_count(file, f"there is no {_INDEX} beside it")
            if (entry := listed.pop(file.key, None)) is None:
                look.left_out.add(f"not in {_INDEX}", file.key)
            elif entry.size not in (None, file.size):
                raise cut_short(file)
            elif entry.samples is None:
                raise cannot_count(file, "it holds tokens, which the loader cuts into samples")
            else:
                shards.append(Shard(file, entry.samples))
        for key in [key for listed in indexes.values() for key in listed or ()]:
            look.left_out.add(f"in {_INDEX}, but missing or not matched", key)
        return shards

    async def _read(self, look: Look, folder: str, file: Blob) -> dict[str, Entry] | None:
        if (index := await look.find(folder + _INDEX)) is None:
            return None
        text = await look.read(index, 0, index.size)
        try:
            return {folder + entry.path: entry for entry in self.entries(json.loads(text))}
        except (ValueError, LookupError, TypeError, RecursionError):
            raise cannot_count(file, f"{index.key} is no index of {self.name} shards") from None
