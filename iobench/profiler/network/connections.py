"""Finds the job's own connections among the host's sockets, and what each moved besides headers."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iobench.profiler.tracing.events import Spool
from iobench.profiler.tracing.job_state import Dial, Sightings

# What a connection, or in the end a process, moved in a short time. Times count from the job's start.
MOVE = np.dtype([("by", "<i4"), ("start", "<f8"), ("end", "<f8"), ("read", "<i8"), ("write", "<i8")])
# A body fills its packets, at about 1,450 bytes on Ethernet. Packets that average less than the first size are taken
# for requests and empty answers, and so are those up to the second where more bytes go the other way.
_NEARLY_EMPTY, _NOT_FULL = 1000, 1400
# strace dates a call before the kernel carries it out, which on a busy host can be this many seconds later.
_LATEST_CONNECT = 1.0


@dataclass
class TcpConnection:
    dial: Dial
    # True if botocore made it, whose requests are known one by one.
    is_followed: bool
    # True if the job itself is at the other end.
    is_inner: bool = False
    read: int = 0
    write: int = 0
    headers: int = 0


class Connections(NamedTuple):
    found: list[TcpConnection]
    moves: NDArray[Any]
    # How many the job began, other than botocore's.
    expected: int

    @property
    def missed(self) -> int:
        return self.expected - sum(not one.is_followed for one in self.found)


def _payload(size: int, packets: int, other_way: int) -> int:
    return size if size >= packets * (_NOT_FULL if size < other_way else _NEARLY_EMPTY) else 0


def _rows(chunks: Iterable[NDArray[Any]]) -> Iterator[tuple[Any, ...]]:
    return (row for chunk in chunks for row in chunk.tolist())


class _Matcher:
    """A socket that was closed before the first look at it has lost its inode, and is known by its peer and time."""

    def __init__(self, dials: dict[int, Dial], sampled: set[int]) -> None:
        self._dials = dials
        self._brief: defaultdict[tuple[str, int], deque[int]] = defaultdict(deque)
        for inode, dial in dials.items():
            if inode not in sampled:
                self._brief[dial.address, dial.port].append(inode)

    def inode_of(self, peer: tuple[str, int], start: float, end: float) -> int:
        waiting = self._brief.get(peer, deque())
        while waiting and self._dials[waiting[0]].moment < start - _LATEST_CONNECT:
            waiting.popleft()
        return waiting.popleft() if waiting and self._dials[waiting[0]].moment <= end else 0


def connections(samples: Spool, seen: Sightings) -> Connections:
    dials = {inode: dial for inode, dial in seen.sockets.items() if dial}
    sampled, own_ports = set(), set()
    for chunk in samples.chunks():
        sampled |= set(chunk["inode"].tolist())
        listening = chunk[chunk["is_listening"]][["inode", "port"]].tolist()
        own_ports |= {port for inode, port in listening if inode in seen.sockets}
    matcher, numbers, found, moves = _Matcher(dials, sampled), dict[int, int | None](), list[TcpConnection](), []
    for cookie, inode, port, address, peer_port, _, start, end, *counts in _rows(samples.chunks()):
        if cookie not in numbers:
            inode = inode or matcher.inode_of((address.decode(), peer_port), start, end)
            numbers[cookie] = len(found) if inode in dials else None
            if dial := dials.get(inode):
                is_inner = (dial.address, port) in seen.accepted or (dial.port in own_ports and dial.is_local)
                found.append(TcpConnection(dial, inode in seen.followed, is_inner))
        if (number := numbers[cookie]) is None:
            continue
        received, packets_in, sent, packets_out = counts
        connection = found[number]
        read, write = _payload(received, packets_in, sent), _payload(sent, packets_out, received)
        connection.read += read
        connection.write += write
        connection.headers += received + sent - read - write
        if (read or write) and not connection.is_followed:
            moves.append((number, max(start, connection.dial.moment) - seen.first, end - seen.first, read, write))
    return Connections(found, np.array(moves, MOVE), len(dials.keys() - seen.followed))
