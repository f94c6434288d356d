"""Messages between tasks, over MPI. One thread makes every MPI call, and none of them blocks."""

import os
import pickle
import signal
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from iobench.base.errors import InputError

# What each launcher says about the number of tasks, and about which one this is.
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("PMI_SIZE", "PMI_RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
)
_HEARTBEAT = 1.0
# A message to a dead task is never delivered, so closing waits only this long for the last ones.
_GOODBYE_PATIENCE = 3.0
# No pickle looks like either.
_ALIVE, _GOODBYE = b"", b"\0"
_BUSY_POLL, _IDLE_POLL, _IDLE_AFTER = 0.0002, 0.002, 0.05


def launched() -> tuple[int, int]:
    """This task's rank and the number of tasks, as the launcher tells them."""
    for size, rank in _LAUNCHERS:
        if os.environ.get(size, "").isdigit():
            return int(os.environ.get(rank, "0")), int(os.environ[size])
    return 0, 1


class MpiLink:
    def __init__(self) -> None:
        tasks = launched()[1]
        try:
            import mpi4py

            mpi4py.rc.finalize = False
            mpi4py.rc.thread_level = "serialized"
            from mpi4py import MPI
        except ImportError as error:
            raise InputError(
                f"the launcher started {tasks} tasks, but mpi4py is missing; install iobench with its [mpi] extra"
            ) from error
        except RuntimeError as error:
            raise InputError(
                "mpi4py finds no MPI library; load the cluster's MPI module, or `pip install mpich`"
            ) from error
        # MPICH's launcher sends this when a task dies. By default it would end this task too.
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        self._mpi, self._world = MPI, MPI.COMM_WORLD
        self.rank, self.size = int(self._world.Get_rank()), int(self._world.Get_size())
        if self.size != tasks:
            MPI.Finalize()
            raise InputError(
                f"the launcher started {tasks} tasks, but MPI sees {self.size}; use the mpiexec of mpi4py's own "
                "MPI, or srun --mpi=pmi2 (MPICH) or --mpi=pmix (Open MPI)"
            )
        self._outbox: deque[tuple[int, bytes]] = deque()
        self._wake = threading.Event()
        self._leaving = False
        self._closing_at: float | None = None
        self.heard = dict.fromkeys(range(1, self.size) if self.rank == 0 else [0], time.monotonic())
        self._have_left: set[int] = set()

    def start(self, deliver: Callable[[Any], None]) -> None:
        self._thread = threading.Thread(target=self._poll, args=(deliver,), daemon=True)
        self._thread.start()

    def send(self, task: int, message: Any) -> None:
        self._outbox.append((task, pickle.dumps(message, pickle.HIGHEST_PROTOCOL)))
        self._wake.set()

    def take_leave(self, patience: float) -> bool:
        """Whether all peers said goodbye too. MPICH fails to finalize with even a heartbeat unread."""
        self._leaving = True
        while awaited := self.heard.keys() - self._have_left:
            if time.monotonic() - min(self.heard[task] for task in awaited) > patience:
                return False
            time.sleep(_IDLE_POLL)
        return True

    def close(self, abort_with: int | None) -> None:
        """`abort_with` ends every task with that exit code. Finalizing would wait for a lost one forever."""
        self._leaving, self._closing_at = True, time.monotonic()
        self._thread.join(5)
        if abort_with is not None:
            self._world.Abort(abort_with)
        self._mpi.Finalize()

    def _poll(self, deliver: Callable[[Any], None]) -> None:
        status = self._mpi.Status()
        sending: list[tuple[Any, bytes]] = []
        receiving: dict[int, deque[tuple[Any, bytearray]]] = {task: deque() for task in self.heard}
        last_beat = last_traffic = 0.0
        said_goodbye = False
        while True:
            now = time.monotonic()
            has_more_to_say = sending or self._outbox or not said_goodbye
            if self._closing_at is not None and (not has_more_to_say or now >= self._closing_at + _GOODBYE_PATIENCE):
                break
            if not said_goodbye and (self._leaving or now - last_beat > _HEARTBEAT):
                last_beat, said_goodbye = now, self._leaving
                self._outbox.extend((task, _GOODBYE if said_goodbye else _ALIVE) for task in list(self.heard))
            try:
                while self._outbox:
                    task, body = self._outbox.popleft()
                    last_traffic = now if body else last_traffic
                    sending.append((self._world.Isend(body, task), body))
                sending = [(request, body) for request, body in sending if not request.Test()]
                while message := self._world.Improbe(status=status):
                    buffer = bytearray(status.Get_count())
                    receiving[status.Get_source()].append((message.Irecv(buffer), buffer))
                for task, queue in receiving.items():
                    while queue and queue[0][0].Test():
                        if task in self.heard:
                            self.heard[task] = now
                        if (buffer := queue.popleft()[1]) == _GOODBYE:
                            self._have_left.add(task)
                        elif buffer != _ALIVE:
                            last_traffic = now
                            deliver(pickle.loads(buffer))
            except self._mpi.Exception:
                # A peer died. Its silence will name it, so the rest of the traffic must go on.
                sending.clear()
            busy = sending or any(receiving.values()) or now - last_traffic < _IDLE_AFTER
            self._wake.wait(_BUSY_POLL if busy else _IDLE_POLL)
            self._wake.clear()
