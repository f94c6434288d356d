"""`iobench agent`, which ssh starts. Its orders and the storage's keys come on standard input, and so encrypted."""

import contextlib
import os

from iobench.base.errors import RunError
from iobench.cluster.start.agent import Agent
from iobench.cluster.start.installation import Installation
from iobench.cluster.start.peer import Peer
from iobench.cluster.start.signals import Signals


def serve_over_ssh() -> int:
    signals = Signals()
    return signals.run(_serve(signals))


def _own_address() -> str | None:
    """sshd names the client's address and port, and then its own."""
    words = os.environ.get("SSH_CONNECTION", "").split()
    return words[2] if words[2:] else None


async def _serve(signals: Signals) -> int:
    coordinator = await Peer.over_standard_streams()
    coordinator.send("hello", Installation.here(), _own_address())
    while message := await coordinator.receive():
        match message:
            case ["look", path]:
                coordinator.send("seen", os.path.exists(path))
            case ["order", arguments, folder, variables, given]:
                # Only task 0 needs the folder.
                with contextlib.suppress(OSError):
                    os.chdir(folder)
                os.environ.update(variables)
                agent = Agent(coordinator, arguments, relayed_input=given.encode("latin-1"))
                signals.receiver = agent.pass_on
                return (await agent.serve_one()).code
    return RunError.exit_code
