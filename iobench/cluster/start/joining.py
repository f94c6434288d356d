"""Joins the copies of a command into one run. Rank 0's also coordinates."""

import asyncio
import contextlib
import math
import os
import socket
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from iobench.base.errors import InputError, RunError, one_a_line
from iobench.base.units import format_time
from iobench.cluster.deadlines import patience, start_patience
from iobench.cluster.start.agent import Agent
from iobench.cluster.start.coordinator import Coordinator, Member, dismiss, tell_all
from iobench.cluster.start.copies import Copy
from iobench.cluster.start.installation import Installation, problems_of
from iobench.cluster.start.peer import LONGEST_LINE, Ending, Peer
from iobench.cluster.start.reception import KNOCK, LOOK_INTERVAL, PROGRAM, REMINDER_INTERVAL, Reception, keep_alive
from iobench.cluster.start.signals import Signals

Note = Callable[[str], None]


def join(own: Copy, arguments: Sequence[str], note: Note) -> int:
    signals = Signals()
    return signals.run((_follow if own.rank else _lead)(own, arguments, note, signals))


async def _lead(own: Copy, arguments: Sequence[str], note: Note, signals: Signals) -> int:
    here = Installation.here()
    others = await Reception(own, note).wait_for_all()
    to_agent, to_coordinator = await Peer.pair()
    everyone = [(Member(f"{here.host} (rank 0)", to_agent, None), here), *others]
    if problems := problems_of({member.name: installation for member, installation in everyone}, here):
        refusal = Ending(InputError.exit_code, one_a_line(problems))
        await dismiss([member for member, _ in others], refusal)
        return refusal.code_or_raise()
    members, agent = [member for member, _ in everyone], Agent(to_coordinator, arguments, note=note)
    signals.receiver = agent.pass_on
    ending, _ = await asyncio.gather(Coordinator(members, partial(tell_all, members, "note")).run(), agent.serve_one())
    return ending.code_or_raise()


async def _follow(own: Copy, arguments: Sequence[str], note: Note, signals: Signals) -> int:
    coordinator, message = await _come(own, note)
    if message[0] == "end":
        coordinator.close()
        return Ending(*message[1:]).code_or_raise()
    note(f"This copy is rank {own.rank} of {own.size:,}. Rank 0, at {own.address}, shows the run and has its result.")
    agent = Agent(coordinator, arguments, note=note)
    signals.receiver = agent.pass_on
    return (await agent.serve(message)).code_or_raise()


async def _come(own: Copy, note: Note) -> tuple[Peer, list[Any]]:
    """Until rank 0 starts or ends the run. Its name may not resolve yet, and it may be started anew meanwhile."""
    here, deadline = Installation.here(), time.monotonic() + start_patience()
    last_cause, noted_at = "", -math.inf
    while True:
        try:
            return await _wait_at_door(own, here, note)
        except OSError as error:
            cause = _in_words(error)
        if (now := time.monotonic()) > deadline:
            raise RunError(
                f"rank 0 did not come to {own.door} in {format_time(start_patience())}: {cause}. "
                "See whether it was started and MASTER_ADDR names its host, or raise IOBENCH_START_TIMEOUT"
            )
        if cause != last_cause or now - noted_at > REMINDER_INTERVAL:
            last_cause, noted_at = cause, now
            note(f"Waiting for rank 0 at {own.door}: {cause}")
        await asyncio.sleep(LOOK_INTERVAL)


def _in_words(error: OSError) -> str:
    if isinstance(error, socket.gaierror):
        return "that name does not resolve"
    if isinstance(error, TimeoutError):
        return "it does not answer"
    return os.strerror(error.errno).lower() if error.errno else str(error)


async def _wait_at_door(own: Copy, here: Installation, note: Note) -> tuple[Peer, list[Any]]:
    with contextlib.ExitStack() as on_failure:
        async with asyncio.timeout(patience()):
            reader, writer = await asyncio.open_connection(own.address, own.port, limit=LONGEST_LINE)
            on_failure.callback(writer.close)
            keep_alive(writer)
            writer.write(KNOCK.pack(PROGRAM, own.rank, own.proof(own.rank)))
            coordinator = Peer(reader, writer)
            coordinator.send("hello", here)
            if await coordinator.receive() != ["welcome"]:
                raise ConnectionError("it turns this copy away, as for another command or WORLD_SIZE, or a RANK twice")
        while (message := await coordinator.receive()) and message[0] == "note":
            note(message[1])
        if not message:
            raise ConnectionError("it was there, and left")
        on_failure.pop_all()
        return coordinator, message
