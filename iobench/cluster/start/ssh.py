"""One host's ssh session, whose standard input and output lead to the agent there."""

import asyncio
import os
import shlex
import signal
import subprocess
import sys
import sysconfig
from collections import deque
from typing import Any, Self

from iobench.base.errors import InputError, IobenchError, RunError
from iobench.base.units import format_time
from iobench.cluster.deadlines import patience, start_patience
from iobench.cluster.start.agent import EXIT_PATIENCE, send_signal
from iobench.cluster.start.installation import INSTALL
from iobench.cluster.start.peer import LONGEST_LINE, Peer

AGENT_COMMAND = "agent"
_SSH_FAILED, _NOT_FOUND, _USAGE = 255, 127, 2
_LINES_QUOTED = 3
# By what ssh says, the fix.
_FIXES = {
    "Host key verification failed": "Log in once with `ssh {host}`, and check its key",
    "Permission denied": "Let your key log in there without a question, as with `ssh-copy-id {host}` and `ssh-add`",
    "Could not resolve": "Check the name, or give it an entry in ~/.ssh/config",
}
_OTHER_FIX = "See that `ssh {host}` works from here. A port or a jump host goes in ~/.ssh/config"


def _command(host: str) -> list[str]:
    # ssh activates no environment. Hosts that are set up alike have iobench where this one does.
    path = f'{shlex.quote(sysconfig.get_path("scripts"))}:"$PATH":"$HOME"/.local/bin'
    # The login shell may be any, so it only starts sh.
    there = shlex.join(["sh", "-c", f"PATH={path}; exec iobench {AGENT_COMMAND}"])
    seconds = round(patience())
    options = ("BatchMode=yes", f"ConnectTimeout={seconds}", f"ServerAliveInterval={seconds}")
    return ["ssh", "-T", *(word for option in options for word in ("-o", option)), "--", host, there]


class SshSession:
    def __init__(self, host: str, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout
        self.host, self._process = host, process
        self.agent = Peer(process.stdout, process.stdin)
        # Until the agent has answered, the last lines of standard error. They say why it did not.
        self._complaints: deque[str] | None = deque(maxlen=_LINES_QUOTED)
        self._reading_errors = asyncio.create_task(self._read_errors())

    @classmethod
    async def open(cls, host: str) -> Self:
        pipe = subprocess.PIPE
        try:
            # In a session of its own, it outlives a Ctrl-C, and so lets its host clean up.
            process = await asyncio.create_subprocess_exec(
                *_command(host), stdin=pipe, stdout=pipe, stderr=pipe, limit=LONGEST_LINE, start_new_session=True
            )
        except FileNotFoundError:
            raise InputError("--hosts needs the program ssh. Install openssh-client") from None
        return cls(host, process)

    async def greeting(self) -> list[Any] | IobenchError:
        """The agent's first message, or why there is none."""
        try:
            async with asyncio.timeout(start_patience()):
                if message := await self.agent.receive():
                    self._complaints = None
                    return message[1:]
                await self._reading_errors
                return self._failure(await self._process.wait())
        except TimeoutError:
            return RunError(f"{self.host} gave no answer in {format_time(start_patience())}. Check that host")

    def _failure(self, code: int) -> IobenchError:
        said = " ".join(self._complaints or ()).rstrip(".")
        if code == _SSH_FAILED:
            fix = next((fix for sign, fix in _FIXES.items() if sign in said), _OTHER_FIX)
            return RunError(f"{self.host} cannot be reached ({said}). {fix.format(host=self.host)}")
        if code == _NOT_FOUND:
            where = sysconfig.get_path("scripts")
            return InputError(f"{self.host} has no iobench in {where} or on its PATH. {INSTALL}")
        if code in (0, _USAGE):
            return InputError(f"{self.host} has another version of iobench. {INSTALL}")
        return InputError(f"iobench does not start on {self.host} ({said}). {INSTALL}")

    async def _read_errors(self) -> None:
        assert self._process.stderr
        while line := await self._process.stderr.readline():
            if self._complaints is None:
                sys.stderr.buffer.write(line)
                sys.stderr.buffer.flush()
            elif line.strip():
                self._complaints.append(os.fsdecode(line).strip())

    async def close(self) -> None:
        self.agent.close()
        exiting = asyncio.create_task(self._process.wait())
        await asyncio.wait([exiting, self._reading_errors], timeout=EXIT_PATIENCE)
        send_signal(self._process, signal.SIGKILL)
        # The wait includes its pipes, which a proxy command may hold open.
        await asyncio.wait([exiting], timeout=EXIT_PATIENCE)
