"""The sockets that the profiler finds, against the kernel's own table."""

import socket
from pathlib import Path

from iobench.base.socket_counters import open_sockets
from tests.support.namespaces import wait_until


def lingers(port):
    """By the kernel's own table: in FIN_WAIT2, and with the timer of TIME_WAIT."""
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines())
    return any(row[1].endswith(f":{port:04X}") and row[3] == "05" and row[5].startswith("03") for row in rows)


def test_what_lingers_of_a_closed_socket_is_not_taken_for_a_connection():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(listener.getsockname()) as client:
            ports = client.getsockname()[1], client.getpeername()[1]
            assert ports in [(found.port, found.peer_port) for found in open_sockets()]
        wait_until(lambda: lingers(ports[0]), "the socket to linger")
        assert ports not in [(found.port, found.peer_port) for found in open_sockets()]
