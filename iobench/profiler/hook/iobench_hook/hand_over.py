"""Keeps strace from slowing the hand-over of a DataLoader's batches.

Each tensor comes from its worker through a new socket, in some twenty reads and writes, and strace would stop at every
one. The same bytes go through `recv` and `send` here, which are not traced.
"""

from __future__ import annotations

import functools
import sys

from .notes import IS_TRACED
from .patching import on_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_IS_A_SOCKET = "_iobench_is_a_socket"


def _on_socket(method: str, descriptor: int, argument: Any) -> Any:
    kinds = sys.modules["_socket"]
    borrowed = kinds.socket(kinds.AF_UNIX, kinds.SOCK_STREAM, 0, descriptor)
    try:
        return getattr(borrowed, method)(argument)
    finally:
        borrowed.detach()


def _marking(connect: Any) -> Any:
    @functools.wraps(connect)
    def marked(*arguments: Any) -> Any:
        connection = connect(*arguments)
        setattr(connection, _IS_A_SOCKET, True)
        return connection

    return marked


def _rerouted(transfer: Any, method: str) -> Any:
    call = functools.partial(_on_socket, method)

    @functools.wraps(transfer)
    def rerouted(connection: Any, argument: Any, *more: Any) -> Any:
        # With a default timeout, a socket object would make the descriptor non-blocking.
        is_safe = _IS_A_SOCKET in vars(connection) and sys.modules["_socket"].getdefaulttimeout() is None
        return transfer(connection, argument, call) if is_safe and not more else transfer(connection, argument, *more)

    return rerouted


@on_import("multiprocessing.connection")
def _patch(module: Any) -> None:
    kind = module.Connection
    takes_a_call = all(transfer.__code__.co_argcount == 3 for transfer in (kind._send, kind._recv))
    if IS_TRACED and takes_a_call:
        kind._send, kind._recv = _rerouted(kind._send, "send"), _rerouted(kind._recv, "recv")
        module.SocketClient = _marking(module.SocketClient)
        module.SocketListener.accept = _marking(module.SocketListener.accept)
