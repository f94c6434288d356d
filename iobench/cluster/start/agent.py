"""Starts one task on this host, serves it as a launcher would, and ends with the exit code of the whole run."""

import asyncio
import contextlib
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence
from typing import Any

from iobench.base.errors import RunError
from iobench.base.orphans import die_with_parent
from iobench.base.users_code import TASK_ADDRESS, users_variables
from iobench.cluster.start.peer import Ending, Peer
from iobench.cluster.start.pmi import BARRIER_PASSED, Pmi

# In seconds. When the run has ended, a sound task has only the interpreter's exit left.
EXIT_PATIENCE = 2.0
_CHUNK = 65536
# Any port will do, since nothing is sent.
_DISCARD = 9


def own_address(toward: str) -> str | None:
    """The one from which this host reaches that one, if it has a route there."""
    with socket.socket(socket.AF_INET6 if ":" in toward else socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            probe.connect((toward, _DISCARD))
        except OSError:
            return None
        return str(probe.getsockname()[0])


def send_signal(process: asyncio.subprocess.Process, number: int) -> None:
    """Its own method may reap it, and asyncio then reports a made-up exit code."""
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(process.pid, number)


class Agent:
    def __init__(
        self,
        coordinator: Peer,
        arguments: Sequence[str],
        *,
        note: Callable[[str], None] = lambda text: None,
        relayed_input: bytes | None = None,
    ) -> None:
        """With `relayed_input`, the coordinator is the task's terminal. It gets the output, and its loss hangs up."""
        self._coordinator, self._arguments, self._note = coordinator, arguments, note
        self._relayed_input = relayed_input
        self._pmi = Pmi(self._enter_barrier, self._on_start)
        self._task: asyncio.subprocess.Process | None = None
        self._has_started = self._is_orphan = self._is_in_barrier = self._is_ending = False

    async def serve_one(self) -> Ending:
        """From the coordinator's word to start, until the end."""
        with contextlib.closing(self._coordinator):
            start = await self._coordinator.receive()
            return await self.serve(start) if start else Ending(RunError.exit_code)

    async def serve(self, start: Sequence[Any]) -> Ending:
        """`start` is the coordinator's message."""
        supervising = await self._start(*start[1:])
        obeying = asyncio.create_task(self._obey())
        try:
            await asyncio.wait([supervising, obeying], return_when=asyncio.FIRST_COMPLETED)
            # A task aborts when it has lost another, which may be the coordinator's.
            await asyncio.wait([obeying], timeout=EXIT_PATIENCE if self._pmi.has_aborted else None)
            if obeying.done() and (ending := obeying.result()):
                self._is_ending = True
                await asyncio.wait([supervising], timeout=EXIT_PATIENCE if self._has_started else 0)
                return ending
            return await self._go_on_alone(supervising)
        finally:
            obeying.cancel()
            self._is_ending = True
            self._send_signal(signal.SIGKILL)
            # One that outlasts this is stuck in the kernel, on a dead mount.
            await asyncio.wait([supervising], timeout=EXIT_PATIENCE)

    def pass_on(self, number: int) -> bool:
        """Whether the signal is taken care of. Until MPI has connected, there is nothing to clean up."""
        return self._is_ending or (self._has_started and self._send_signal(number))

    def _send_signal(self, number: int) -> bool:
        if self._task is None or self._task.returncode is not None:
            return False
        send_signal(self._task, number)
        return True

    async def _start(self, rank: int, size: int, toward: str) -> asyncio.Task[int]:
        pmi, tasks_pmi = socket.socketpair()
        variables = {
            "PMI_FD": tasks_pmi.fileno(),
            "PMI_RANK": rank,
            "PMI_SIZE": size,
            "MPI_LOCALNRANKS": 1,
            "MPI_LOCALRANKID": 0,
            TASK_ADDRESS: own_address(toward) or "",
        }
        streams = None if self._relayed_input is None else subprocess.PIPE
        tasks_pmi.set_inheritable(True)
        with tasks_pmi:
            self._task = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "iobench", *self._arguments),
                env=users_variables() | {name: str(value) for name, value in variables.items()},
                # A shell may have passed the pattern as a descriptor, as with <(…).
                close_fds=False,
                stdin=streams if rank == 0 else subprocess.DEVNULL,
                stdout=streams,
                preexec_fn=die_with_parent,
            )
        if self._task.stdin:
            self._task.stdin.write(self._relayed_input or b"")
            self._task.stdin.close()
        requests, self._answers = await asyncio.open_connection(sock=pmi)
        return asyncio.create_task(self._supervise(requests))

    async def _supervise(self, requests: asyncio.StreamReader) -> int:
        assert self._task
        await asyncio.gather(self._serve_pmi(requests), self._relay_output())
        code = await self._task.wait()
        self._coordinator.send("exited", code, self._pmi.has_aborted)
        return code

    def _on_start(self) -> None:
        self._has_started = True
        self._coordinator.send("started")

    async def _serve_pmi(self, requests: asyncio.StreamReader) -> None:
        with contextlib.closing(self._answers), contextlib.suppress(ConnectionError):
            while not self._pmi.has_aborted and (request := await requests.readline()):
                if answer := self._pmi.answer(request.decode()):
                    self._answer(answer)

    async def _relay_output(self) -> None:
        assert self._task
        while self._task.stdout and (chunk := await self._task.stdout.read(_CHUNK)):
            self._coordinator.send("output", chunk.decode("latin-1"))

    def _answer(self, answer: str) -> None:
        if not self._answers.is_closing():
            self._answers.write(f"{answer}\n".encode())

    def _enter_barrier(self, values: dict[str, str]) -> None:
        self._is_in_barrier = True
        self._coordinator.send("barrier", values)
        if self._is_orphan:
            self._pass_barrier()

    def _pass_barrier(self) -> None:
        if self._is_in_barrier:
            self._is_in_barrier = False
            self._answer(BARRIER_PASSED)

    async def _obey(self) -> Ending | None:
        """None if the coordinator is lost."""
        while message := await self._coordinator.receive():
            match message:
                case ["barrier", values]:
                    self._pmi.values |= values
                    self._pass_barrier()
                case ["note", text]:
                    self._note(text)
                case ["signal", number]:
                    self.pass_on(number)
                case ["end", code, reason]:
                    return Ending(code, reason)
        return None

    async def _go_on_alone(self, supervising: asyncio.Task[int]) -> Ending:
        """The task finds out by itself who is lost, and cleans up."""
        if not self._has_started:
            return Ending(RunError.exit_code, "rank 0 left before the run began. See its log")
        self._is_orphan = True
        self._note("Rank 0 was lost. Rank 1 cleans up, and says how the run ended.")
        self._pass_barrier()
        if self._relayed_input is not None:
            self._send_signal(signal.SIGHUP)
        code = await asyncio.shield(supervising)
        return Ending(code if code >= 0 else RunError.exit_code)
