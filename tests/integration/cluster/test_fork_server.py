"""The process that workers are forked from, with a small program in place of a worker."""

import asyncio
import json
import os
import re
import signal
import socket

import pytest

from iobench.cluster.fork_server import BETWEEN_POLLS, ForkServer

KERNEL = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
PROGRAM = """
import json, os, resource, socket, sys
calls, inherited = [], bytearray(b"x") * 2**20

def main(descriptor):
    calls.append(1)
    channel = socket.socket(fileno=descriptor)
    facts = {"calls": len(calls), "preloaded": "colorsys" in sys.modules}
    facts |= {"session": os.getsid(0), "server": os.getppid()}
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    inherited[::4096] = bytes(256)
    facts["faults"] = resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
    channel.send(json.dumps(facts).encode())
    os._exit(int(channel.recv(8) or 0))
"""


@pytest.fixture
def with_a_server(tmp_path, monkeypatch):
    (tmp_path / "small_worker.py").write_text(PROGRAM)
    monkeypatch.syspath_prepend(tmp_path)

    async def run(scenario):
        server = ForkServer("small_worker")
        try:
            async with asyncio.timeout(60):
                await scenario(server)
        finally:
            await server.close(10)

    return lambda scenario: asyncio.run(run(scenario))


async def started(server):
    ours, theirs = socket.socketpair()
    with theirs:
        fork = await server.fork(theirs)
    return fork, ours, json.loads(ours.recv(1000))


async def exit_code(server, fork):
    while fork.exit_code is None:
        await asyncio.sleep(BETWEEN_POLLS)
        server.poll()
    return fork.exit_code


def test_forks_share_the_imports_and_nothing_else(with_a_server, monkeypatch):
    async def scenario(server):
        server.preload(["colorsys"])
        for ending in (7, -signal.SIGKILL):
            fork, channel, facts = await started(server)
            with channel:
                server.kill(fork) if ending < 0 else channel.send(b"%d" % ending)
                assert await exit_code(server, fork) == ending
            assert (facts["calls"], facts["preloaded"], facts["session"]) == (1, True, fork.pid)
            # Without copies made ahead, each of the 256 pages would fault.
            assert facts["faults"] < 16 or KERNEL < (5, 14)
        assert server.is_current
        monkeypatch.setenv("NO_GCE_CHECK", "changed")
        assert not server.is_current

    with_a_server(scenario)


def test_forks_die_with_their_server(with_a_server):
    async def scenario(server):
        fork, channel, facts = await started(server)
        with channel:
            os.kill(facts["server"], signal.SIGKILL)
            assert channel.recv(1) == b""
        assert await exit_code(server, fork) == -signal.SIGKILL and not server.is_current

    with_a_server(scenario)
