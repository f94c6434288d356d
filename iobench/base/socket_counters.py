"""The kernel's own byte counts for each TCP socket, through the netlink interface that `ss` uses. It needs no root."""

import errno
import os
import socket
import struct
from collections.abc import Iterator
from typing import NamedTuple

from iobench.base.units import MIB

# From linux/netlink.h, linux/sock_diag.h and linux/inet_diag.h.
_SOCK_DIAG, _BY_FAMILY, _DUMP_REQUEST, _ERROR, _DONE, _INFO, _LISTENING = 4, 20, 0x301, 2, 3, 2, 10
_TCP_ENDINGS = 0b101
# Every state but those without counters: TIME_WAIT and the two of a half-open connection.
_STATES = 0xFFFF & ~(1 << 3 | 1 << 6 | 1 << 12)
_HEADER, _ATTRIBUTE = struct.Struct("=IHHII"), struct.Struct("=HH")
_REQUEST = struct.Struct("=BBBxI48x")
_SOCKET = struct.Struct("=BB2x2s2s16x16s4xQ16xI")
# Of tcp_info: bytes_received, data_segs_in, data_segs_out, bytes_sent and bytes_retrans.
_COUNTS = struct.Struct("=128xQ16xII40xQQ")
_LARGEST_MESSAGE = 64 * 1024


class Counts(NamedTuple):
    received: int = 0
    packets_in: int = 0
    sent: int = 0
    packets_out: int = 0


class Reading(NamedTuple):
    # The kernel never uses a cookie twice.
    cookie: int
    # 0 once the socket is closed.
    inode: int
    port: int
    peer_address: str
    peer_port: int
    is_listening: bool
    counts: Counts


def plain_address(address: str) -> str:
    return address.removeprefix("::ffff:")


def _parts(data: bytes, header: struct.Struct) -> Iterator[tuple[int, bytes]]:
    """Netlink's messages and their attributes both begin with a length and a kind."""
    at = 0
    while at < len(data):
        length, kind = header.unpack_from(data, at)[:2]
        yield kind, data[at + header.size : at + length]
        at += length + -length % 4


def _reading(message: bytes) -> Reading | None:
    """None for what lingers of a closed socket. It has no counters, and would pass for the socket or for a new one."""
    info = dict(_parts(message[_SOCKET.size :], _ATTRIBUTE)).get(_INFO)
    if info is None:
        return None
    if len(info) < _COUNTS.size:
        raise OSError(errno.ENOSYS, "the kernel is older than Linux 4.19")
    family, state, port, peer_port, peer, cookie, inode = _SOCKET.unpack_from(message)
    received, packets_in, packets_out, sent, sent_again = _COUNTS.unpack_from(info)
    counts = Counts(received, packets_in, sent - sent_again, packets_out)
    address = plain_address(socket.inet_ntop(family, peer[:4] if family == socket.AF_INET else peer))
    return Reading(cookie, inode, int.from_bytes(port), address, int.from_bytes(peer_port), state == _LISTENING, counts)


def _netlink() -> socket.socket:
    return socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _SOCK_DIAG)


def open_sockets() -> Iterator[Reading]:
    """All of this network namespace."""
    for family in (socket.AF_INET, socket.AF_INET6):
        request = _REQUEST.pack(family, socket.IPPROTO_TCP, 1 << _INFO - 1, _STATES)
        with _netlink() as kernel:
            kernel.send(_HEADER.pack(_HEADER.size + len(request), _BY_FAMILY, _DUMP_REQUEST, 0, 0) + request)
            yield from _answers(kernel)


def _answers(kernel: socket.socket) -> Iterator[Reading]:
    while True:
        for kind, message in _parts(kernel.recv(_LARGEST_MESSAGE), _HEADER):
            if kind not in (_DONE, _ERROR):
                yield from filter(None, [_reading(message)])
            elif number := -struct.unpack_from("=i", message)[0]:
                raise OSError(number, os.strerror(number))
            else:
                return


class Endings:
    """The last counts of each socket that ends, however briefly it lived."""

    def __init__(self) -> None:
        self.socket = _netlink()
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8 * MIB)
        self.socket.setblocking(False)
        self.socket.bind((0, _TCP_ENDINGS))
        self.has_overflowed = False

    def take(self) -> Iterator[Reading]:
        while True:
            try:
                messages = _parts(self.socket.recv(_LARGEST_MESSAGE), _HEADER)
            except BlockingIOError:
                return
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise
                self.has_overflowed = True
            else:
                yield from filter(None, (_reading(message) for _, message in messages))
