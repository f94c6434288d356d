"""A unit test that starts a process or a server fails."""

import socket
import subprocess

import pytest


def listen():
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        server.listen()


@pytest.mark.parametrize("start", [lambda: subprocess.run(["true"], check=True), listen], ids=["process", "server"])
def test_the_guard_names_the_right_tier(start):
    with pytest.raises(pytest.fail.Exception, match="belongs in tests/integration"):
        start()
