"""Messages and reductions between tasks, over MPI. One thread makes every MPI call, and none of them blocks."""

import contextlib
import pickle
import signal
import threading
import time
from array import array
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from iobench.base.doorbell import Doorbell
from iobench.base.errors import InputError
from iobench.cluster.launchers import launched
from iobench.cluster.roll_call import RollCall
from iobench.cluster.send_retries import limit_send_retries
from iobench.cluster.start.task import abort, has_agent

# In seconds, between two heartbeats. While roll calls are answered, they only keep a connection through a firewall.
_HEARTBEAT, _KEEPALIVE = 1.0, 60.0
# A message to a dead task is never delivered, so closing waits only this long for the last ones.
_GOODBYE_PATIENCE = 3.0
# No pickle looks like either.
_ALIVE, _GOODBYE = b"", b"\0"
# In seconds. MPI moves only while it is polled. The pause between two polls is a share of the time since anything
# last happened, so it adds no more than that share to a wait, and a long wait costs few polls.
_SHORTEST_PAUSE, _LONGEST_PAUSE, _SHARE_OF_QUIET = 0.0001, 0.002, 0.25
OnMaxima = Callable[[tuple[float, ...]], None]


class _Reduction(NamedTuple):
    request: Any
    numbers: "array[float]"
    on_end: OnMaxima


class MpiLink:
    def __init__(self, sequences: int, roll_call_width: int) -> None:
        """Reductions come in so many `sequences`, each in an order that all tasks keep."""
        tasks = launched()[1]
        try:
            import mpi4py

            mpi4py.rc.finalize = False
            mpi4py.rc.thread_level = "serialized"
            from mpi4py import MPI
        except ImportError as error:
            raise InputError(
                f"the launcher started {tasks} tasks, but mpi4py is missing. Install iobench with its [mpi] extra"
            ) from error
        except RuntimeError as error:
            raise InputError(
                "mpi4py finds no MPI library. Load the cluster's MPI module, or `pip install mpich`"
            ) from error
        # MPICH's launcher sends this when a task dies. By default it would end this task too.
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        self._mpi, self._world = MPI, MPI.COMM_WORLD
        self.rank, self.size = int(self._world.Get_rank()), int(self._world.Get_size())
        if self.size != tasks:
            MPI.Finalize()
            raise InputError(
                f"the launcher started {tasks} tasks, but MPI sees {self.size}. Use the mpiexec of mpi4py's own "
                "MPI, or srun --mpi=pmi2 (MPICH) or --mpi=pmix (Open MPI)"
            )
        self._outbox: deque[tuple[int, bytes]] = deque()
        self._of_sequence = [self._world.Dup() for _ in range(sequences)]
        if has_agent():
            # A reduction cannot repeat its sends, so its partners connect first.
            numbers = array("d", [0])
            self._world.Iallreduce(MPI.IN_PLACE, numbers, MPI.MAX).Wait()
            limit_send_retries(MPI)
        self.roll_call = RollCall(self._world, MPI, roll_call_width)
        # By task, what MPI has not taken yet.
        self._unsent: defaultdict[int, deque[bytes]] = defaultdict(deque)
        self._lost: set[int] = set()
        self._to_reduce: deque[tuple[int, Sequence[float], OnMaxima]] = deque()
        self._reducing: list[deque[_Reduction]] = [deque() for _ in range(sequences)]
        self._sending: list[tuple[Any, bytes]] = []
        self._receiving: defaultdict[int, deque[tuple[Any, bytearray]]] = defaultdict(deque)
        self._status = MPI.Status()
        self._doorbell = Doorbell()
        self._leaving = self._expects_message = False
        self._closing_at: float | None = None
        self.heard = dict.fromkeys(range(1, self.size) if self.rank == 0 else [0], time.monotonic())
        self._have_left: set[int] = set()

    def start(self, in_loop: Callable[..., None], on_message: Callable[[Any], None]) -> None:
        """`in_loop` has a function called, with its argument, on the event loop."""
        self._in_loop, self._on_message = in_loop, on_message
        self._thread = threading.Thread(target=self._poll, daemon=True)
        self._thread.start()

    def send(self, task: int, message: Any) -> None:
        self._outbox.append((task, pickle.dumps(message, pickle.HIGHEST_PROTOCOL)))
        self._doorbell.ring()

    def expect_message(self) -> None:
        """Poll more often for a while."""
        self._expects_message = True
        self._doorbell.ring()

    def silent_tasks(self, patience: float) -> list[int]:
        since = time.monotonic() - patience
        if self.roll_call.answered_at >= since:
            return []
        return [task for task, heard in list(self.heard.items()) if heard < since]

    def give_up_on(self, task: int) -> None:
        self.heard.pop(task, None)
        self._lost.add(task)

    def find_maxima(self, sequence: int, numbers: Sequence[float], on_end: OnMaxima) -> None:
        """The largest of each number, over all tasks. Those of one sequence end in their order."""
        self._to_reduce.append((sequence, numbers, on_end))
        self._doorbell.ring()

    def take_leave(self, patience: float) -> bool:
        """Whether all peers said goodbye too. MPICH fails to finalize with even a heartbeat unread."""
        self._leaving = True
        while awaited := self.heard.keys() - self._have_left:
            if awaited.intersection(self.silent_tasks(patience)):
                return False
            time.sleep(_LONGEST_PAUSE)
        deadline = time.monotonic() + patience
        while not self.roll_call.is_over and time.monotonic() < deadline:
            time.sleep(_LONGEST_PAUSE)
        return self.roll_call.is_over

    def close(self, abort_with: int | None) -> None:
        """`abort_with` ends every task with that exit code. Finalizing would wait for a lost one forever."""
        self._leaving, self._closing_at = True, time.monotonic()
        self._thread.join(5)
        if abort_with is not None and has_agent():
            abort(abort_with)
        if abort_with is not None:
            self._world.Abort(abort_with)
        self._mpi.Finalize()

    def _poll(self) -> None:
        last_beat = last_news = 0.0
        said_goodbye = False
        while True:
            now = time.monotonic()
            if self._closing_at is not None:
                sends = self._sending or self._outbox or self._unsent
                is_done = said_goodbye and not (sends or self._to_reduce or any(self._reducing))
                if is_done or now >= self._closing_at + _GOODBYE_PATIENCE:
                    break
            beat_interval = _KEEPALIVE if now - self.roll_call.answered_at < _HEARTBEAT else _HEARTBEAT
            if not said_goodbye and (self._leaving or now - last_beat > beat_interval):
                last_beat, said_goodbye = now, self._leaving
                self._outbox.extend((task, _GOODBYE if said_goodbye else _ALIVE) for task in list(self.heard))
            for move in (self._move_sends, self._move_receives, self._move_reductions, self._move_roll_call):
                try:
                    last_news = now if move() else last_news
                except self._mpi.Exception:
                    # A peer died. Its silence will name it, so the rest of the traffic must go on.
                    self._sending.clear()
            pause = min(_LONGEST_PAUSE, max(_SHORTEST_PAUSE, _SHARE_OF_QUIET * (now - last_news)))
            self._doorbell.wait(pause)

    def _move_sends(self) -> bool:
        """Each of these four returns whether more is likely to happen soon."""
        is_news = False
        while self._outbox:
            task, body = self._outbox.popleft()
            self._unsent[task].append(body)
            is_news = is_news or body != _ALIVE
        for task, bodies in list(self._unsent.items()):
            # The task is not connected yet, or dead. That must not hold up the others.
            with contextlib.suppress(self._mpi.Exception):
                while bodies and task not in self._lost:
                    self._sending.append((self._world.Isend(bodies[0], task), bodies[0]))
                    bodies.popleft()
                del self._unsent[task]
        if self._sending:
            self._sending = [(request, body) for request, body in self._sending if not request.Test()]
        return is_news or bool(self._sending)

    def _move_receives(self) -> bool:
        is_news, self._expects_message = self._expects_message, False
        while message := self._world.Improbe(status=self._status):
            buffer = bytearray(self._status.Get_count())
            self._receiving[self._status.Get_source()].append((message.Irecv(buffer), buffer))
        for task, queue in list(self._receiving.items()):
            while queue and queue[0][0].Test():
                if task in self.heard:
                    self.heard[task] = time.monotonic()
                if (buffer := queue.popleft()[1]) == _GOODBYE:
                    self._have_left.add(task)
                elif buffer != _ALIVE:
                    is_news = True
                    self._in_loop(self._on_message, pickle.loads(buffer))
            if not queue:
                del self._receiving[task]
        return is_news or bool(self._receiving)

    def _move_reductions(self) -> bool:
        is_news = bool(self._to_reduce)
        while self._to_reduce:
            sequence, given, on_end = self._to_reduce.popleft()
            numbers = array("d", given)
            request = self._of_sequence[sequence].Iallreduce(self._mpi.IN_PLACE, numbers, self._mpi.MAX)
            self._reducing[sequence].append(_Reduction(request, numbers, on_end))
        for queue in self._reducing:
            while queue and queue[0].request.Test():
                ended = queue.popleft()
                self._in_loop(ended.on_end, tuple(ended.numbers))
                is_news = is_news or any(self._reducing)
        return is_news

    def _move_roll_call(self) -> bool:
        self.roll_call.move(time.monotonic(), self._leaving)
        return False
