"""The queues in front of this host's links, as `tc -s qdisc` shows them. Only netlink has their drops and rates."""

import socket
import struct
from collections.abc import Iterator
from typing import NamedTuple

# From linux/netlink.h, linux/rtnetlink.h and linux/pkt_sched.h.
_MESSAGE, _ATTRIBUTE = struct.Struct("IHHII"), struct.Struct("HH")
# A queue's link and its parent.
_QUEUE = struct.Struct("4xi4xI4x")
_A_QUEUE, _LIST_QUEUES, _ALL_OF_THEM = 36, 38, 0x301
# The parents of a link's outermost queues, for sending and for receiving.
_OUTERMOST = (0xFFFFFFFF, 0xFFFFFFF1)
_KIND, _OPTIONS, _STATISTICS = 1, 2, 3
_BUCKET, _LARGE_RATE = 1, 4
_DROPS_IN_STATISTICS, _RATE_IN_BUCKET = struct.Struct("12xI"), struct.Struct("8xI")
_LONGEST_ANSWER, _PATIENCE = 2**16, 1.0


class LinkQueue(NamedTuple):
    link: str
    drops: int
    # In bytes a second, if it is a token bucket.
    rate: int | None


def _records(data: bytes, header: struct.Struct) -> Iterator[tuple[int, bytes]]:
    """Messages and attributes both begin with their length and their type, and are padded to four bytes."""
    at = 0
    while at + header.size <= len(data):
        length, kind, *_ = header.unpack_from(data, at)
        yield kind, data[at + header.size : at + length]
        at += max(header.size, length + -length % 4)


def _messages() -> Iterator[bytes]:
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.settimeout(_PATIENCE)
        kernel.send(_MESSAGE.pack(_MESSAGE.size + _QUEUE.size, _LIST_QUEUES, _ALL_OF_THEM, 1, 0) + bytes(_QUEUE.size))
        while True:
            for kind, message in _records(kernel.recv(_LONGEST_ANSWER), _MESSAGE):
                if kind != _A_QUEUE:
                    return
                yield message


def _rate(options: dict[int, bytes]) -> int:
    if _LARGE_RATE in options:
        return int(struct.unpack("Q", options[_LARGE_RATE])[0])
    return int(_RATE_IN_BUCKET.unpack_from(options[_BUCKET])[0])


def link_queues() -> list[LinkQueue]:
    """Raises OSError where netlink is forbidden."""
    names, found = dict(socket.if_nameindex()), []
    for message in _messages():
        link, parent = _QUEUE.unpack_from(message)
        attributes = dict(_records(message[_QUEUE.size :], _ATTRIBUTE))
        if parent in _OUTERMOST and link in names and _STATISTICS in attributes:
            is_a_bucket = attributes[_KIND] == b"tbf\0"
            rate = _rate(dict(_records(attributes[_OPTIONS], _ATTRIBUTE))) if is_a_bucket else None
            found.append(LinkQueue(names[link], _DROPS_IN_STATISTICS.unpack_from(attributes[_STATISTICS])[0], rate))
    return found
