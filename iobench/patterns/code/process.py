"""One GPU's process of the user's code: its start, the calls, its prints and its end."""

import asyncio
import contextlib
import json
import math
import os
import re
import signal
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from iobench.base.errors import InputError, RunError, UsersFault
from iobench.base.log import log
from iobench.base.redact import redact_echo
from iobench.base.units import KIB, MIB, format_time
from iobench.base.users_code import hash_of
from iobench.engine.gpu import Gpu
from iobench.engine.io.storage import Storage
from iobench.engine.layout import overlap
from iobench.engine.shared_bytes import SharedBytes
from iobench.patterns.code import keeper, variables
from iobench.patterns.code.call import Call
from iobench.patterns.code.counters import Board, Usage, Watch
from iobench.results import code as sums
from iobench.results.measured.measurement import UNMEASURED

Answer = dict[str, Any]
_AGENT = Path(__file__).with_name("agent.py")
_WITH_A_PATH = ["save", "restore", "load"]
# Of each GPU's prints, the log gets this many bytes.
_MOST_PRINTED = 4 * MIB
_LONGEST_LINE, _LONGEST_ANSWER, _LONGEST_SUMMARY = 8 * KIB, 64 * MIB, 300
# In seconds: how often a count or an exit that is due is looked for.
_LOOK_AGAIN = 0.005
# In seconds. A look at the counters of thousands of threads, and the rest after it, take far less.
_LONGEST_LOOK = 120.0
_SOURCE = re.compile(r"[ |]* {4}")
_FRAME = re.compile(r'File "(.+)", line (\d+)')


class CodeProcess:
    def __init__(self, gpu: Gpu, group: range, functions: Mapping[str, str], places: Sequence[str]) -> None:
        """`group` has the GPUs that run the code, and `places` are those that it uses."""
        self.gpu, self.group, self.functions = gpu, group, functions
        self._targets = [gpu.storage_for(UNMEASURED, place).target for place in places]
        self._patience = max(target.spec.longest_silence for target in self._targets)
        self._answers, self._of_futures = asyncio.Queue[Answer](), asyncio.Queue[Answer]()
        self._last_line = ""
        self._tasks: list[asyncio.Task[None]] = []
        self._printed = 0
        # By function, the arguments that it takes.
        self.declared: dict[str, list[str]] = {}
        # Counts up to this moment may hold a save's writes. It is infinite while one is under way.
        self.saving_until = -math.inf

    @contextlib.asynccontextmanager
    async def running(self, arguments: Mapping[str, Any]) -> AsyncIterator[None]:
        """Starts it, and builds its state. No process is left afterwards."""
        gpu, began = self.gpu, self.gpu.now()
        async with contextlib.AsyncExitStack() as stack:
            await self._start(stack)
            given = {"rank": gpu.rank, "world_size": len(self.group), "state": None, **arguments}
            order = {"functions": self.functions, "arguments": given, "with_path": _WITH_A_PATH}
            self.declared = (await self.set_up("the file", "begin", **order))["declared"]
            for role, order_name in (("state", "build_state"), ("loader", "build_loader")):
                if role in self.functions:
                    await self.set_up(f"code.{role}", order_name)
            gpu.book(sums.SET_UP_TIME, (gpu.now() - began) / len(self.group))
            await self._note_versions()
            yield
            await self._note_versions()
            # One that ended first would break the others' process group.
            await gpu.barrier("code/end", self.group)

    async def _note_versions(self) -> None:
        self.gpu.note_versions((await self.set_up("the file", "versions"))["versions"])

    async def _start(self, stack: contextlib.AsyncExitStack) -> None:
        gpu, code = self.gpu, self.gpu.users_code
        if hash_of(code.file) != code.sha256:
            raise RunError(f"{code.file} was changed after the command began. Run it again")
        environment = code.variables | await variables.of_torchrun(gpu, self.group) | {"IOBENCH_CODE": code.file}
        for target in self._targets:
            environment |= target.variables(gpu.rank)
        ours, theirs = socket.socketpair()
        with theirs:
            descriptor = str(theirs.fileno())
            self._keeper = subprocess.Popen(
                [sys.executable, "-P", keeper.__file__, descriptor],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        self._orders: asyncio.StreamWriter | None = None
        stack.push_async_callback(self._end)
        answers, self._orders = await asyncio.open_unix_connection(sock=ours, limit=_LONGEST_ANSWER)
        self._tasks = [asyncio.create_task(self._copy_prints()), asyncio.create_task(self._take_answers(answers))]
        await self._watch(stack)
        assert self._keeper.stdin
        command = [code.python, str(_AGENT), descriptor]
        self._keeper.stdin.write(
            json.dumps([command, variables.with_defaults(environment, code.python)]).encode() + b"\n"
        )
        self._keeper.stdin.flush()

    async def _watch(self, stack: contextlib.AsyncExitStack) -> None:
        gpu, local = self.gpu, overlap(self.gpu.on_host, self.group)
        keepers = await gpu.gather("keepers", {gpu.rank: self._keeper.pid}, local)
        made = Board.new(len(local)) if gpu.rank == local.start else None
        if made:
            ports = {port for target in self._targets for port in target.ports()}
            stack.callback(Watch([keepers[rank] for rank in local], ports, made).stop)
        (handle,) = await gpu.gather("counters", {made.shared.handle: None} if made else {}, local)
        self._board, self._row = Board(SharedBytes.at(handle)), local.index(gpu.rank)

    async def _end(self) -> None:
        """Its files are removed next, so it must be gone, even when the run is being stopped."""
        assert self._keeper.stdin
        if self._orders:
            self._orders.close()
        with contextlib.suppress(OSError):
            self._keeper.stdin.close()
        # One that outlasts this is stuck in the kernel, on a dead mount.
        deadline = self.gpu.now() + 2 * keeper.GRACE
        while (
            self._keeper.poll() is None or not all(task.done() for task in self._tasks)
        ) and self.gpu.now() < deadline:
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.sleep(_LOOK_AGAIN)
        for task in self._tasks:
            task.cancel()

    async def _copy_prints(self) -> None:
        prints, rest = asyncio.StreamReader(), b""
        protocol = asyncio.StreamReaderProtocol(prints)
        await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, self._keeper.stdout)
        while more := await prints.read(_LONGEST_LINE):
            if self._printed <= _MOST_PRINTED < self._printed + len(more):
                log.warning("Rank %d has printed too much for the log, which leaves out the rest", self.gpu.rank)
            self._printed += len(more)
            *lines, rest = re.split(rb"[\r\n]", rest + more)
            if len(rest) > _LONGEST_LINE:
                lines, rest = [*lines, rest], b""
            self._log(lines)
        self._log([rest])

    def _log(self, lines: list[bytes]) -> None:
        for line in filter(None, lines):
            self._last_line = line.decode(errors="replace")
            if self._printed <= _MOST_PRINTED:
                log.info("Rank %d: %s", self.gpu.rank, self._last_line)

    async def _take_answers(self, answers: asyncio.StreamReader) -> None:
        with contextlib.suppress(ConnectionError):
            while line := await answers.readline():
                answer = json.loads(line)
                (self._of_futures if answer.get("is_of_future") else self._answers).put_nowait(answer)
        for waiting in (self._answers, self._of_futures):
            waiting.put_nowait({"has_ended": True})

    def usage(self) -> Usage:
        """As it was a moment ago. What it printed went to no storage."""
        found = self._board.read(self._row)
        return found._replace(written_by_calls=found.written_by_calls - self._printed)

    async def usage_until_now(self) -> Usage:
        return await self.usage_until(self.gpu.now())

    async def usage_until(self, moment: float) -> Usage:
        """The newest count, once that is from this moment or later."""
        while self.usage().moment < moment:
            if self.gpu.is_past(moment + _LONGEST_LOOK):
                raise RunError("the kernel's counters for your code gave no answer. Check /proc and the host's mounts")
            await asyncio.sleep(_LOOK_AGAIN)
        return self.usage()

    async def set_up(self, what: str, order: str, **details: Any) -> Answer:
        """An untimed call, which may compute for as long as it likes."""
        self._send(order, details)
        return await self._answer(what, self._answers, may_compute=True)

    async def take_batch(self, at: float, opens_epoch: bool) -> Answer:
        self._send("take_batch", {"at": at, "opens_epoch": opens_epoch})
        return await self._answer("code.loader", self._answers, begins=at)

    async def transfer(self, role: str, path: str) -> Answer:
        """If the answer says that it `goes_on`, call `future` next."""
        self._send("transfer", {"role": role, "path": path})
        return await self._answer(f"code.{role}", self._answers)

    async def future(self, role: str) -> Answer:
        return await self._answer(f"the future of code.{role}", self._of_futures)

    def _send(self, order: str, details: dict[str, Any]) -> None:
        assert self._orders
        if not self._orders.is_closing():
            self._orders.write(json.dumps({"do": order, **details}).encode() + b"\n")

    async def _answer(
        self, what: str, answers: asyncio.Queue[Answer], may_compute: bool = False, begins: float = 0.0
    ) -> Answer:
        call = Call(max(begins, self.gpu.now()), self._patience, may_compute)
        look = partial(self._hang_of, what, call)
        self.gpu.code_calls.add(look)
        try:
            answer = await answers.get()
        finally:
            self.gpu.code_calls.remove(look)
        if "has_ended" in answer:
            raise await self._death(what)
        if "problem" in answer:
            raise InputError(answer["problem"])
        if "trace" in answer:
            raise self._fault(what, answer["trace"])
        return answer

    def _hang_of(self, what: str, call: Call) -> str:
        """Empty while it shows life. It may only be waiting for another rank, so it does not end the run itself."""
        was_silent = call.is_silent
        call.look(self.usage(), self.gpu.now())
        if not call.is_silent:
            return ""
        if not was_silent:
            # That makes it print where each of its threads is.
            self._keeper.send_signal(signal.SIGUSR2)
        return (
            f"{what} hung on rank {self.gpu.rank}: it moved no data for {format_time(self._patience)}. "
            "The log shows where it stood. If it needs longer, raise target.timeout"
        )

    async def _death(self, what: str) -> RunError:
        await asyncio.wait(self._tasks[:1], timeout=keeper.GRACE)
        deadline = self.gpu.now() + keeper.GRACE
        await self.gpu.poll(lambda: self._keeper.poll() is not None or self.gpu.is_past(deadline), _LOOK_AGAIN)
        code = self._keeper.returncode or 0
        if code - keeper.KILLED_BY in list(signal.Signals):
            name = signal.Signals(code - keeper.KILLED_BY).name
            how = f"was killed by {name}{', perhaps for want of memory' if name == 'SIGKILL' else ''}"
        else:
            last = f", after printing '{self._last_line[:_LONGEST_SUMMARY]}'" if self._last_line else ""
            how = f"exited with code {code}{last}"
        return RunError(f"the process of rank {self.gpu.rank} {how}, in {what}. The log has its output")

    def _fault(self, what: str, trace: str) -> UsersFault:
        """The result may be handed on, so only the terminal gets the lines of the user's text."""
        # An exception may quote a server.
        trace = "".join(
            line if _FRAME.search(line) or _SOURCE.match(line) else redact_echo(line) for line in trace.splitlines(True)
        )
        without_text = [line for line in trace.splitlines() if line.strip() and not _SOURCE.match(line)]
        log.error("Rank %d: %s", self.gpu.rank, "\n".join(without_text))
        last_frame = max((at for at, line in enumerate(without_text) if _FRAME.search(line)), default=-1)
        error = " ".join(" ".join(without_text[last_frame + 1 :]).split())[:_LONGEST_SUMMARY]
        lines = [line for file, line in _FRAME.findall(trace) if file == self.gpu.users_code.file]
        where = f" ({os.path.basename(self.gpu.users_code.file)}, line {lines[-1]})" if lines else ""
        return UsersFault(f"{what} failed on rank {self.gpu.rank}{where}: {error}", trace)

    def book_call(self, storage: Storage, answer: Answer, is_a_stall: bool = True) -> None:
        seconds = answer["end"] - answer["start"]
        times = {sums.IN_CALLS: seconds}
        if is_a_stall:
            running = min(seconds, answer["running"])
            queued = min(seconds - running, answer["queued"])
            times |= {sums.IN_STALLS: seconds, sums.RUNNING: running, sums.QUEUED: queued}
        for name, amount in times.items():
            self.gpu.book(sums.of_purpose(name, storage.purpose), amount)

    def book_usage(self, storage: Storage, used: Usage) -> None:
        amounts = {
            sums.CPU_TIME: used.cpu_time,
            sums.IN_FILES: used.in_files,
            sums.READER_SECONDS: used.reader_seconds,
            sums.PACKETS_SENT: used.packets_sent,
        }
        for name, amount in amounts.items():
            self.gpu.book(sums.of_purpose(name, storage.purpose), amount)
