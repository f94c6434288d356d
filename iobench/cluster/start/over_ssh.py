"""`--hosts`: one task on each host, over ssh. This process coordinates, and opens no port."""

import asyncio
import contextlib
import os
import socket
import sys
import tempfile
from collections.abc import Callable, Sequence

from iobench.base.errors import InputError, IobenchError, one_a_line
from iobench.base.units import MIB, counted
from iobench.base.users_code import users_variables
from iobench.cluster.start.agent import Agent, own_address
from iobench.cluster.start.coordinator import Coordinator, Member
from iobench.cluster.start.installation import Installation, problems_of
from iobench.cluster.start.peer import Peer
from iobench.cluster.start.signals import Signals
from iobench.cluster.start.ssh import SshSession

# Those that say how to reach a storage, and iobench's own. The user's other secrets stay here.
_FORWARDED = (
    *("AWS_", "AZURE_", "GOOGLE_", "GCSFS_", "FSSPEC_", "STORAGE_EMULATOR_HOST", "NO_GCE_CHECK"),
    *("SSL_CERT_", "REQUESTS_CA_BUNDLE", "IOBENCH_", "FI_TCP_"),
)
# By default, sshd drops connections at random once ten are logging in. A jump host sees them all.
_LOGINS_AT_ONCE = 8
_PROBLEMS_SHOWN = 4
# More than any pattern may have, so that task 0 refuses what is too long.
_MOST_INPUT = 2 * MIB


def start_over_ssh(hosts: Sequence[str], arguments: Sequence[str], note: Callable[[str], None]) -> int:
    signals = Signals()
    return signals.run(_coordinate(hosts, arguments, note, signals))


def _is_this_host(host: str) -> bool:
    """By its name or its address. It then needs no ssh."""
    if host in ("localhost", socket.gethostname()):
        return True
    with contextlib.suppress(OSError, UnicodeError):
        address = str(socket.getaddrinfo(host, None)[0][4][0])
        return own_address(address) == address
    return False


async def _coordinate(
    hosts: Sequence[str], arguments: Sequence[str], note: Callable[[str], None], signals: Signals
) -> int:
    here = Installation.here()
    own = next(filter(_is_this_host, hosts), None)
    note(f"Starting on {counted(len(hosts), 'host')}")
    async with contextlib.AsyncExitStack() as sessions:
        others = await _log_in([host for host in hosts if host != own], sessions)
        installations = {member.name: installation for member, installation in others}
        if problems := problems_of(({own: here} if own else {}) | installations, here):
            raise InputError(one_a_line(problems))
        members = [member for member, _ in others]
        if own is None:
            members = await _first_with_this_folder(members)
            note(f"Task 0 reads your files and saves the result on {members[0].name}, which shares this folder")
        variables = {name: value for name, value in users_variables().items() if name.startswith(_FORWARDED)}
        for member in members:
            is_task_0 = own is None and member is members[0]
            given = sys.stdin.buffer.read(_MOST_INPUT) if is_task_0 and "-" in arguments else b""
            of_task_0 = _for_task_0() if is_task_0 else {}
            member.agent.send("order", arguments, os.getcwd(), variables | of_task_0, given.decode("latin-1"))
        serving = []
        if own:
            to_agent, to_coordinator = await Peer.pair()
            members.insert(0, Member(own, to_agent, None))
            serving.append(Agent(to_coordinator, arguments).serve_one())
        coordinator = Coordinator(members, note)
        signals.receiver = coordinator.pass_on
        ending, *_ = await asyncio.gather(coordinator.run(), *serving)
    return ending.code_or_raise()


def _for_task_0() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith("WANDB_")}


async def _log_in(hosts: Sequence[str], sessions: contextlib.AsyncExitStack) -> list[tuple[Member, Installation]]:
    """Tries all, so that one message names every host that is not ready."""
    turns, opened = asyncio.Semaphore(_LOGINS_AT_ONCE), list[SshSession]()

    async def log_in(host: str) -> tuple[Member, Installation] | IobenchError:
        async with turns:
            opened.append(session := await SshSession.open(host))
            greeting = await session.greeting()
        if isinstance(greeting, IobenchError):
            return greeting
        facts, address = greeting
        return Member(host, session.agent, address), Installation(*facts)

    sessions.push_async_callback(lambda: asyncio.gather(*(session.close() for session in opened)))
    outcomes = await asyncio.gather(*map(log_in, hosts))
    if failures := [outcome for outcome in outcomes if isinstance(outcome, IobenchError)]:
        more = len(failures) - _PROBLEMS_SHOWN
        sentences = [*map(str, failures[:_PROBLEMS_SHOWN]), *([f"{counted(more, 'more host')} failed"] * (more > 0))]
        raise type(failures[0])(one_a_line(sentences))
    return [outcome for outcome in outcomes if not isinstance(outcome, IobenchError)]


async def _first_with_this_folder(members: list[Member]) -> list[Member]:
    """Task 0 goes there. In a folder that only has the same name, it would read other files, and hide the result."""
    fix = "Run iobench on one of the hosts, or in a folder that they share with this one"
    try:
        with tempfile.NamedTemporaryFile(prefix=".iobench-", dir=os.getcwd()) as sign:
            for member in members:
                member.agent.send("look", sign.name)
                if await member.agent.receive() == ["seen", True]:
                    return [member, *(other for other in members if other is not member)]
    except OSError as error:
        raise InputError(f"cannot write in this folder ({error.strerror}). {fix}") from error
    raise InputError(f"none of the hosts sees this folder, where your files and the result are. {fix}")
