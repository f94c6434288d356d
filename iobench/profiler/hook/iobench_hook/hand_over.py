"""Keeps strace from slowing the hand-over of a DataLoader's batches.

Each tensor comes from its worker through a new socket, in some thirty calls at which strace would stop. Here the same
bytes go through `recv` and `send`, and the sockets are closed with `close_range`, none of which is traced.
"""

from __future__ import annotations

import _socket
import functools
import os

from .notes import IS_TRACED
from .patching import on_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_IS_A_SOCKET = "_iobench_is_a_socket"


def _on_socket(descriptor: int, use: Any) -> Any:
    borrowed = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, descriptor)
    try:
        return use(borrowed)
    finally:
        borrowed.detach()


# By method of a connection: what stands in for the system call that it takes as its last argument.
_CALLS: dict[str, Any] = {
    "_send": lambda descriptor, data: _on_socket(descriptor, lambda socket: socket.send(data)),
    "_recv": lambda descriptor, size: _on_socket(descriptor, lambda socket: socket.recv(size)),
    "_close": lambda descriptor, close=os.closerange: close(descriptor, descriptor + 1),
}


def _marking(connect: Any) -> Any:
    @functools.wraps(connect)
    def marked(*arguments: Any, **options: Any) -> Any:
        connection = connect(*arguments, **options)
        setattr(connection, _IS_A_SOCKET, True)
        return connection

    return marked


def _is_rerouted(connection: Any) -> bool:
    """With a default timeout, a socket object would make the descriptor non-blocking."""
    return hasattr(connection, _IS_A_SOCKET) and _socket.getdefaulttimeout() is None


def _rerouted(method: Any, call: Any) -> Any:
    @functools.wraps(method)
    def rerouted(connection: Any, *arguments: Any) -> Any:
        return method(connection, *arguments, call) if _is_rerouted(connection) else method(connection, *arguments)

    return rerouted


def _reroute_descriptors(reduction: Any) -> None:
    """These two would copy the socket's descriptor, and close the copy."""
    send, receive = reduction.send_handle, reduction.recv_handle

    def send_handle(conn: Any, handle: int, destination_pid: int) -> Any:
        if not _is_rerouted(conn):
            return send(conn, handle, destination_pid)
        return _on_socket(conn.fileno(), lambda socket: reduction.sendfds(socket, [handle]))

    def recv_handle(conn: Any) -> Any:
        if not _is_rerouted(conn):
            return receive(conn)
        return _on_socket(conn.fileno(), lambda socket: reduction.recvfds(socket, 1)[0])

    reduction.send_handle, reduction.recv_handle = send_handle, recv_handle


@on_import("multiprocessing.connection")
def _patch(module: Any) -> None:
    kind = module.Connection
    is_as_known = [getattr(kind, name).__defaults__ for name in _CALLS] == [(os.write,), (os.read,), (os.close,)]
    if IS_TRACED and is_as_known:
        for name, call in _CALLS.items():
            setattr(kind, name, _rerouted(getattr(kind, name), call))
        _reroute_descriptors(module.reduction)
        module.SocketClient = _marking(module.SocketClient)
        module.SocketListener.accept = _marking(module.SocketListener.accept)
