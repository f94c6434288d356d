"""The few traced calls that show which sockets are the job's. No call that moves their bytes is needed."""

import re
from collections.abc import Callable

from iobench.base.socket_counters import plain_address
from iobench.profiler.tracing.job_state import Dial, Sightings, Thread
from iobench.profiler.tracing.strace_lines import Call

SOCKET_CALLS = ("socket", "connect", "accept", "accept4")
_INODE = re.compile(r"<socket:\[(\d+)\]>")
_PEER = re.compile(r'_port=htons\((\d+)\).*?"([0-9a-f.:]+)"')


class SocketCalls:
    def __init__(self, seen: Sightings) -> None:
        self._seen = seen
        self.handlers: dict[str, Callable[[Thread, Call], None]] = {
            "socket": self._make,
            "connect": self._connect,
            "accept": self._accept,
            "accept4": self._accept,
        }

    def _make(self, thread: Thread, call: Call) -> None:
        is_tcp = call.arguments.startswith("AF_INET") and "SOCK_STREAM" in call.arguments
        if is_tcp and (inode := _INODE.match(call.detail)):
            self._seen.sockets[int(inode[1])] = None

    def _connect(self, thread: Thread, call: Call) -> None:
        inode, peer = _INODE.search(call.arguments), _PEER.search(call.arguments)
        is_under_way = call.value == 0 or call.detail.startswith("EINPROGRESS")
        if inode and peer and is_under_way and int(inode[1]) in self._seen.sockets:
            dial = Dial(thread.process.number, call.start, plain_address(peer[2]), int(peer[1]))
            self._seen.sockets[int(inode[1])] = dial

    def _accept(self, thread: Thread, call: Call) -> None:
        if call.value >= 0 and (peer := _PEER.search(call.arguments)):
            self._seen.accepted.add((plain_address(peer[2]), int(peer[1])))
