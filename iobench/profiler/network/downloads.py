"""Finds the files that the job filled from the network. They are a copy of its data, and no checkpoint.

A process receives in spells. The files that it writes during one are downloads if their sizes add up to what came.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iobench.base.units import KIB
from iobench.profiler.tracing import events
from iobench.profiler.tracing.events import Spool

# Seconds without a byte that end a spell. A client may write what it holds in memory for as long afterwards.
_QUIET = 1.0
# What came may exceed the files by this share, and by an answer's headers and a line of a listing for each.
_FRAMING_SHARE, _FRAMING_BYTES = 0.03, KIB
# Files that are used afterwards need only this share of what came, since a job may end with downloads under way.
_SHARE_IN_A_CACHE = 0.5
# Reading a smaller file does not make its folder a cache, since that may be a lock or a log.
_SMALLEST_SHARD = 64 * KIB


class _Written(NamedTuple):
    # Its name, and those that it was given later.
    names: tuple[int, ...]
    folder: int
    size: int
    # True if the thread that takes the steps wrote it between two of them.
    is_in_training: bool


@dataclass
class _Spell:
    start: float
    end: float
    received: int
    files: list[_Written] = field(default_factory=list)


class Downloads(NamedTuple):
    names: NDArray[np.int64]
    sizes: list[int]


def _spells(spool: Spool, outside: NDArray[Any]) -> dict[int, list[_Spell]]:
    arrivals = [outside[outside["read"] > 0][["by", "start", "end", "read"]].tolist()]
    for chunk in spool.chunks():
        reads = chunk[(chunk["kind"] == events.READ) & (chunk["flags"] & events.ON_S3 > 0)]
        columns = (reads["process"], reads["start"], reads["start"] + reads["seconds"], reads["length"])
        arrivals.append(list(zip(*(column.tolist() for column in columns), strict=True)))
    spells: defaultdict[int, list[_Spell]] = defaultdict(list)
    for process, start, end, size in sorted(arrival for some in arrivals for arrival in some):
        own = spells[process]
        if own and start <= own[-1].end + _QUIET:
            own[-1].end = max(own[-1].end, end)
            own[-1].received += size
        else:
            own.append(_Spell(start, end, size))
    return spells


def _rows(spool: Spool, kind: int, *columns: str) -> Iterator[tuple[Any, ...]]:
    for chunk in spool.chunks():
        yield from chunk[chunk["kind"] == kind][list(columns)].tolist()


def _names(name: int, since: float, renames: Mapping[int, list[tuple[float, int]]]) -> Iterator[int]:
    """A client may use one temporary name for every download, so only the next rename belongs to this file."""
    while True:
        yield name
        own = renames.get(name, [])
        next_one = bisect_right(own, since, key=lambda rename: rename[0])
        if next_one == len(own):
            return
        since, name = own[next_one]


def _written(spool: Spool, spells: dict[int, list[_Spell]]) -> list[_Written]:
    """The files of the processes that received anything. Each is also added to the spell in which it was begun."""
    renames: defaultdict[int, list[tuple[float, int]]] = defaultdict(list)
    for moment, old, new in sorted(_rows(spool, events.RENAME, "start", "file", "offset")):
        renames[old].append((moment, new))
    first_steps: dict[int, float] = {}
    for kind in (events.STEP, events.OPTIMIZER_STEP):
        for thread, moment in _rows(spool, kind, "thread", "start"):
            first_steps.setdefault(thread, moment)
    found, columns = [], ("process", "thread", "start", "offset", "file", "folder", "length")
    for process, thread, end, microseconds_open, name, folder, size in _rows(spool, events.STORED, *columns):
        if not (own := spells.get(process)):
            continue
        begun = end - microseconds_open / 1e6
        file = _Written(tuple(_names(name, begun, renames)), folder, size, first_steps.get(thread, end) < end)
        found.append(file)
        spell = own[max(0, bisect_right(own, end, key=lambda spell: spell.start) - 1)]
        if spell.start <= end and begun <= spell.end + _QUIET:
            spell.files.append(file)
    return found


def _filled(spell: _Spell, caches: Container[int]) -> list[_Written]:
    files = [file for file in spell.files if not file.is_in_training]
    total = sum(file.size for file in files)
    if abs(spell.received - total) <= _FRAMING_SHARE * total + _FRAMING_BYTES * len(files):
        return files
    kept, left = [], spell.received
    for file in spell.files:
        if file.folder in caches and file.size <= left:
            kept.append(file)
            left -= file.size
    return kept if spell.received - left >= _SHARE_IN_A_CACHE * spell.received else []


def downloads(spool: Spool, outside: NDArray[Any], mapped: Container[int]) -> Downloads:
    """`outside` is what processes received beyond the known requests, and `mapped` holds the files that were mapped."""
    has_written = any((chunk["kind"] == events.STORED).any() for chunk in spool.chunks())
    spells = _spells(spool, outside) if has_written else {}
    written = _written(spool, spells) if spells else []
    names = np.array([name for file in written for name in file.names], np.int64)
    read: set[int] = set()
    for chunk in spool.chunks() if written else ():
        files = chunk["file"][chunk["kind"] == events.READ]
        read.update(files[np.isin(files, names)].tolist())
    used = [file for file in written if any(name in read or name in mapped for name in file.names)]
    caches = {file.folder for file in used if file.size >= _SMALLEST_SHARD}
    filled = [file for own in spells.values() for spell in own for file in _filled(spell, caches)]
    # A cache also holds what was unpacked from its downloads.
    folders = {file.folder for file in filled}
    every = filled + [file for file in used if file.folder in folders]
    their_names = np.array([name for file in every for name in file.names], np.int64)
    return Downloads(np.unique(their_names), [file.size for file in filled])
