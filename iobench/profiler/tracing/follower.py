"""Follows a job through strace's lines, or through the hook's notes alone, and hands on its events."""

import contextlib
import posixpath
import re
from collections import deque
from collections.abc import Callable
from pathlib import Path

from iobench.profiler.tracing import events
from iobench.profiler.tracing.events import Event
from iobench.profiler.tracing.file_calls import FILE_CALLS, FileCalls
from iobench.profiler.tracing.job_state import Process, Sightings, Thread
from iobench.profiler.tracing.notes import NOTE, read_note
from iobench.profiler.tracing.paths import Classifier
from iobench.profiler.tracing.socket_calls import SOCKET_CALLS, SocketCalls
from iobench.profiler.tracing.strace_lines import EXIT, Call, LineParser, unescape

_SPAWNS = ("clone", "clone3", "fork", "vfork")
_WAITS = ("poll", "ppoll", "select", "pselect6", "epoll_wait", "epoll_pwait")
_ASYNCHRONOUS = ("io_uring_setup", "io_setup")
TRACED_CALLS = (*FILE_CALLS, *_SPAWNS, *_WAITS, *_ASYNCHRONOUS, *SOCKET_CALLS, "wait4", "execve", "chdir")
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"')
_RANK = re.compile(rb"(?:^|\0)((?:LOCAL_)?RANK)=(\d{1,7})(?=\0)")
_MOST_HELD = 50_000


class Follower:
    def __init__(self, classifier: Classifier, emit: Callable[[Event], None], live: bool = False) -> None:
        """`live` says that the processes run on this machine now, so that /proc can be asked for their ranks."""
        self.seen = Sightings()
        self._emit, self._live = emit, live
        self._lines = LineParser()
        self._threads: dict[int, Thread] = {}
        self._thread_count = 0
        self._ended: dict[int, int] = {}
        # A new thread's calls can be printed before the call that made it returns. All later calls
        # wait with them, since threads share their descriptors.
        self._held: deque[Call] = deque()
        self._files = FileCalls(classifier, self.seen, self._event)
        self._handlers: dict[str, Callable[[Thread, Call], None]] = {
            **self._files.handlers,
            **SocketCalls(self.seen).handlers,
            **dict.fromkeys(_SPAWNS, self._spawn),
            **dict.fromkeys(_WAITS, self._wait),
            **dict.fromkeys(_ASYNCHRONOUS, self._asynchronous),
            "wait4": self._reap,
            "execve": self._execute,
            "chdir": self._change_folder,
            EXIT: self._exit,
        }

    def feed(self, line: str) -> None:
        if not (call := self._lines.parse(line)):
            return
        if not self._held and call.thread in self._threads:
            self._take(call)
            return
        self.seen.first = self.seen.first or call.start
        self._held.append(call)
        can_wait = len(self._held) <= _MOST_HELD and any(
            begun.name in _SPAWNS for begun in self._lines.unfinished.values()
        )
        if call.name in _SPAWNS or not can_wait:
            self._release(can_wait)

    def feed_note(self, line: str) -> None:
        """Without strace, a note says itself who sent it, and when."""
        try:
            moment, parent, pid, tid, text = line.split(" ", 4)
            call = Call(int(tid), "access", float(moment), 0.0, f'{NOTE}{text}"', -1, "")
            process = self.process(int(pid), int(parent))
        except ValueError:
            self.seen.unreadable += 1
            return
        if call.thread not in self._threads:
            self._adopt(call.thread, process, is_thread=True)
        self._take(call)

    def process(self, pid: int, parent: int) -> Process:
        """The process with this id, which no traced call need have shown."""
        if pid not in self._threads:
            self._adopt(pid, self._threads[parent].process if parent in self._threads else None)
        return self._threads[pid].process

    def is_training(self, pid: int) -> bool:
        thread = self._threads.get(pid)
        return thread is not None and thread.process.is_training

    def finish(self) -> Sightings:
        self._release(can_wait=False)
        for thread in self._threads.values():
            self._files.end_close(thread, self.seen.last)
            self._files.close_all(thread, self.seen.last)
        self.seen.unreadable += self._lines.unreadable
        return self.seen

    def _release(self, can_wait: bool) -> None:
        held = self._held
        while held:
            if (tid := held[0].thread) in self._threads:
                self._take(held.popleft())
                continue
            spawns = (call for call in held if call.name in _SPAWNS and call.thread in self._threads)
            if spawn := next((call for call in spawns if call.value == tid), None):
                held.remove(spawn)
                self._take(spawn)
            elif can_wait:
                return
            else:
                self._adopt(tid, None)

    def _take(self, call: Call) -> None:
        seen, thread = self.seen, self._threads[call.thread]
        try:
            if call.name == "write" and "<pipe:[" in call.arguments[:20]:
                self._send(thread, call)
            if call.seconds is None:
                if call.name == "close":
                    self._files.begin_close(thread, call)
                return
            seen.calls += 1
            thread.stops += 1
            if (end := call.start + call.seconds) > seen.last:
                seen.last = end
            if NOTE in call.arguments and "access" in call.name:
                read_note(thread, call, self._files, self._threads)
            elif handler := self._handlers.get(call.name):
                handler(thread, call)
        except (ValueError, IndexError, KeyError):
            seen.unreadable += 1
        finally:
            thread.inside_since = call.start if call.seconds is None else None

    def _event(
        self,
        kind: int,
        thread: Thread,
        start: float,
        seconds: float,
        file: int = 0,
        folder: int = 0,
        offset: int = 0,
        length: int = 0,
        flags: int = 0,
        computing: float = 0.0,
    ) -> None:
        if not (0 <= length < 2**50 and (kind == events.RENAME or 0 <= offset < 2**62)):
            raise ValueError(length)
        process, start = thread.process.number, start - self.seen.first
        stops = thread.stops
        self._emit(
            (kind, flags, thread.number, process, start, seconds, file, folder, offset, length, stops, computing)
        )
        thread.stops, thread.waited = 0, 0.0

    def _adopt(self, tid: int, parent: Process | None, is_thread: bool = False) -> None:
        number, self._thread_count = self._thread_count, self._thread_count + 1
        process = parent if parent and is_thread else Process(number, tid, parent)
        if parent and not is_thread:
            process.folder, process.program = parent.folder, parent.program
            process.variables, process.files = dict(parent.variables), dict(parent.files)
        self.seen.processes[process.number] = process
        self._threads[tid] = Thread(number, tid, process)

    def _spawn(self, thread: Thread, call: Call) -> None:
        if call.value > 0:
            self._event(events.SPAWN, thread, call.start, 0.0, offset=self._thread_count)
            self._adopt(call.value, thread.process, "CLONE_THREAD" in call.arguments)

    def _send(self, thread: Thread, call: Call) -> None:
        """Booked as the call begins, since the reader's line can come before this one's end."""
        self._files.send(thread, call, self._threads.get(thread.process.pid))

    def _wait(self, thread: Thread, call: Call) -> None:
        thread.waited += call.seconds or 0.0

    def _asynchronous(self, thread: Thread, call: Call) -> None:
        self.seen.asynchronous_io |= call.value >= 0
        thread.process.has_asynchronous_io |= call.value >= 0

    def _reap(self, thread: Thread, call: Call) -> None:
        if (child := self._ended.pop(call.value, None)) is not None:
            waited = thread.waited
            self._event(events.REAP, thread, call.start - waited, waited + (call.seconds or 0.0), offset=child)

    def _execute(self, thread: Thread, call: Call) -> None:
        if call.value == 0 and (path := _QUOTED.search(call.arguments)):
            thread.process.program = posixpath.basename(unescape(path[1])).encode("latin-1").decode(errors="replace")
            if self._live:
                with contextlib.suppress(OSError):
                    found = _RANK.findall(Path(f"/proc/{call.thread}/environ").read_bytes())
                    thread.process.variables |= {name.decode(): int(value) for name, value in found}

    def _change_folder(self, thread: Thread, call: Call) -> None:
        if call.value == 0 and (path := _QUOTED.search(call.arguments)):
            thread.process.folder = posixpath.join(thread.process.folder, unescape(path[1]))

    def _exit(self, thread: Thread, call: Call) -> None:
        del self._threads[call.thread]
        self._files.end_close(thread, call.start)
        if thread.number == thread.process.number:
            self._files.close_all(thread, call.start)
            thread.process.killed = "killed" in call.arguments
            self._ended[call.thread] = thread.number
        self._event(events.EXIT, thread, call.start, 0.0)
