"""A first look over all events: which files were read, and which folders hold data."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobench.profiler.tracing import events
from iobench.profiler.tracing.events import Spool

Hashes = NDArray[np.int64]


def _distinct(pieces: Iterable[Hashes]) -> Hashes:
    found: Hashes = np.empty(0, np.int64)
    waiting: list[Hashes] = []
    for piece in pieces:
        waiting.append(np.unique(piece))
        if sum(map(len, waiting)) > len(found):
            found, waiting = _merged([found, *waiting]), []
    return _merged([found, *waiting])


def _merged(pieces: list[Hashes]) -> Hashes:
    # np.unique would build a hash table several times the size of its input.
    values = np.concatenate(pieces)
    values.sort()
    distinct: Hashes = values[np.append(True, values[1:] != values[:-1])] if len(values) else values
    return distinct


def _among(values: Hashes, known: Hashes) -> NDArray[np.bool_]:
    if not len(known):
        return np.zeros(len(values), bool)
    found: NDArray[np.bool_] = known[np.searchsorted(known, values) % len(known)] == values
    return found


def is_of(chunk: NDArray[Any], files: Hashes) -> NDArray[np.bool_]:
    """Which events concern these files."""
    found: NDArray[np.bool_] = _among(chunk["file"], files) & (chunk["kind"] <= events.RENAME)
    return found


class FileSurvey:
    def __init__(self, spool: Spool, keep_every_look_up: bool, set_apart: Hashes) -> None:
        """`set_apart` holds the files that are no data after all, in order."""
        self._spool, self._keep_every_look_up, self._set_apart = spool, keep_every_look_up, set_apart
        self.files = self._column("file", events.READ)
        self._folders = self._column("folder", events.READ, events.WRITE)
        # By file: the furthest byte that was read, and how many bytes were.
        self.sizes = np.zeros(len(self.files), np.int64)
        self.bytes_read = np.zeros(len(self.files), np.int64)
        for chunk in self._data():
            reads = chunk[chunk["kind"] == events.READ]
            np.maximum.at(self.sizes, self.numbers(reads), reads["offset"] + reads["length"])
            np.add.at(self.bytes_read, self.numbers(reads), reads["length"])
        self.is_input = ~_among(self.files, self._column("file", events.WRITE))

    def _data(self) -> Iterator[NDArray[Any]]:
        return (chunk[~is_of(chunk, self._set_apart)] for chunk in self._spool.chunks())

    def _column(self, name: str, *kinds: int) -> Hashes:
        return _distinct(chunk[name][np.isin(chunk["kind"], kinds)] for chunk in self._data())

    def numbers(self, chunk: NDArray[Any]) -> NDArray[np.int64]:
        """Each event's file, counted among those that were read. Any other file gets a neighbour's number."""
        return np.searchsorted(self.files, chunk["file"]) % max(1, len(self.files))

    def chunks(self) -> Iterator[tuple[NDArray[Any], NDArray[np.bool_]]]:
        """All events, and which of them are look-ups far from any data, as of a search for a module."""
        for chunk in self._spool.chunks():
            stray = (chunk["kind"] >= events.OPEN) & (chunk["kind"] <= events.COMMIT) & (chunk["flags"] < events.ON_S3)
            stray &= ~(_among(chunk["folder"], self._folders) | _among(chunk["file"], self._folders))
            yield chunk, stray & (not self._keep_every_look_up)
