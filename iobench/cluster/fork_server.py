"""A process that imports the workers' code once, and forks each worker.

Importing would be most of a short run's time. The server runs nothing else, so no worker inherits anything from a run.
"""

import asyncio
import contextlib
import gc
import os
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import import_module
from itertools import count
from typing import Any

from iobench.base.orphans import die_with_parent
from iobench.base.own_pages import copy_shared_pages

_LONGEST_MESSAGE = 2**16
# In seconds.
BETWEEN_POLLS = 0.002


@dataclass
class Fork:
    """What the server has told of it so far."""

    number: int
    pid: int | None = None
    # As `subprocess` gives it. None while it runs.
    exit_code: int | None = None
    # Why the system refused to make it.
    refusal: str = ""


def _environment() -> dict[str, str]:
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"}


class ForkServer:
    """The task's end. No method waits for the server, which may be importing from a slow mount."""

    def __init__(self, module: str) -> None:
        """Each fork calls the `main` of `module`, with its socket's descriptor."""
        self._environment = _environment()
        self._running: dict[int, Fork] = {}
        self._numbers = count()
        # Collecting garbage while importing would add a quarter to the start-up.
        program = f"import gc; gc.disable(); from {module} import main; from {__name__} import serve; serve(main)"
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._socket.setblocking(False)
        with theirs:
            # In sessions of their own, workers do not get the terminal's Ctrl-C, and so can report first.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", program, str(theirs.fileno()), str(os.getpid())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=2,
                env=self._environment,
                start_new_session=True,
            )

    @property
    def is_current(self) -> bool:
        """Whether it lives, and its forks would get the environment that the task has now."""
        return self._process.poll() is None and self._environment == _environment()

    def preload(self, modules: Iterable[str]) -> None:
        """Importing them must start no thread, since a fork would lack it."""
        self._send("import", list(modules))

    async def fork(self, channel: socket.socket) -> Fork:
        fork = Fork(next(self._numbers))
        self._running[fork.number] = fork
        while not self._send("fork", fork.number, descriptors=[channel.fileno()]):
            self._read_news()
            await asyncio.sleep(BETWEEN_POLLS)
        return fork

    def kill(self, fork: Fork) -> None:
        """Only the server knows that the process's id is still the fork's."""
        self._send("kill", fork.number)

    def poll(self) -> None:
        """Bring the forks up to date. An exit shows only at a later call, once the server has answered this one."""
        self._read_news()
        self._send("reap")
        if (code := self._process.poll()) is not None:
            # Its forks die with it.
            while self._running:
                self._running.popitem()[1].exit_code = code

    async def close(self, patience: float) -> None:
        self._socket.close()
        self._process.kill()
        # One that outlasts this is stuck in the kernel, on a dead mount.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(patience):
                while self._process.poll() is None:
                    await asyncio.sleep(BETWEEN_POLLS)

    def _send(self, *order: Any, descriptors: Iterable[int] = ()) -> bool:
        """False if the server has too many orders to take another now."""
        try:
            socket.send_fds(self._socket, [pickle.dumps(order)], descriptors)
        except BlockingIOError:
            return False
        except ConnectionError:
            # `poll` tells how it ended.
            pass
        return True

    def _read_news(self) -> None:
        with contextlib.suppress(BlockingIOError, ConnectionError):
            while message := self._socket.recv(_LONGEST_MESSAGE):
                told: Fork = pickle.loads(message)
                if fork := self._running.get(told.number):
                    fork.pid, fork.exit_code, fork.refusal = told.pid, told.exit_code, told.refusal
                if told.exit_code is not None:
                    self._running.pop(told.number, None)


class _Server:
    def __init__(self, orders: socket.socket) -> None:
        self._orders = orders
        # Each fork's process id, by its number, until it is reaped.
        self._pids: dict[int, int] = {}

    def until_forked(self) -> int:
        """Returns only in a fork, with its socket's descriptor."""
        while True:
            message, descriptors, *_ = socket.recv_fds(self._orders, _LONGEST_MESSAGE, 1)
            if not message:
                os._exit(0)
            match pickle.loads(message):
                case ("import", modules):
                    for module in modules:
                        import_module(module)
                case ("fork", number):
                    if self._fork(number):
                        return descriptors[0]
                    os.close(descriptors[0])
                case ("kill", number) if number in self._pids:
                    os.kill(self._pids[number], signal.SIGKILL)
                case ("reap",):
                    self._reap()

    def _fork(self, number: int) -> bool:
        """True in the fork."""
        # A collection in the fork would copy every page that has an object.
        gc.freeze()
        try:
            pid = os.fork()
        except OSError as error:
            self._tell(Fork(number, exit_code=1, refusal=str(error.strerror)))
            return False
        if pid:
            self._pids[number] = pid
            self._tell(Fork(number, pid))
        return not pid

    def _reap(self) -> None:
        for number, pid in list(self._pids.items()):
            has_ended, status = os.waitpid(pid, os.WNOHANG)
            if has_ended:
                del self._pids[number]
                self._tell(Fork(number, pid, os.waitstatus_to_exitcode(status)))

    def _tell(self, fork: Fork) -> None:
        self._orders.send(pickle.dumps(fork))


def _die_with(parent: int) -> None:
    die_with_parent()
    if os.getppid() != parent:
        os._exit(0)


def serve(main: Callable[[int], None]) -> None:
    """The server's program. It is given its end of a socket pair, and the task's id."""
    descriptor, task = map(int, sys.argv[1:])
    # Slurm signals every process of a step. The task stops its workers, so that they can report first.
    for name in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        signal.signal(name, signal.SIG_IGN)
    # Where a parent has left this ignored, the kernel would keep no exit codes.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _die_with(task)
    server = os.getpid()
    with socket.socket(fileno=descriptor) as orders:
        try:
            channel = _Server(orders).until_forked()
        except ConnectionError:
            os._exit(0)
    os.setsid()
    _die_with(server)
    copy_shared_pages()
    main(channel)
