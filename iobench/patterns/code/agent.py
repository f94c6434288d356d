"""Calls the user's functions, in their own interpreter. It may use only the standard library of Python 3.9.

Orders come as lines of JSON on the socket whose descriptor is its argument, and each gets one answer.
"""

from __future__ import annotations

import contextlib
import faulthandler
import importlib.util
import inspect
import json
import os
import signal
import socket
import sys
import sysconfig
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from importlib.machinery import PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

Message = dict[str, Any]
FILE_VARIABLE = "IOBENCH_CODE"
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_NOWHERE = os.open(os.devnull, os.O_WRONLY)


class Unusable(Exception):
    """The pattern and the file do not fit together."""


def _leave_uncounted(size: int) -> None:
    """iobench takes a process's writes off its reads, so that pipes cancel out. This cancels reads that are no data."""
    os.write(_NOWHERE, bytes(size))


def _imported(file: str) -> ModuleType:
    """Under its own name and with its folder first, as a script has it, unless that would hide a standard module."""
    folder, name = os.path.dirname(file), os.path.splitext(os.path.basename(file))[0]
    is_taken = "." in name or name in sys.modules or PathFinder.find_spec(name, [_STANDARD_LIBRARY])
    name = "users_code" if is_taken else name
    sys.path.insert(len(sys.path) if is_taken else 0, folder)
    if not is_taken:
        # For interpreters that a library starts, as Ray does.
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
    spec = importlib.util.spec_from_file_location(name, file, loader=SourceFileLoader(name, file))
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # A cached copy could be older than the text whose hash is recorded.
    with open(file, "rb") as source:
        exec(compile(source.read(), file, "exec", dont_inherit=True), vars(module))
    return module


def _versions() -> dict[str, str]:
    found = {"python": ".".join(map(str, sys.version_info[:3]))}
    for name, module in sorted(dict(sys.modules).items()):
        own = vars(module) if isinstance(module, ModuleType) else {}
        version, folder = own.get("__version__"), os.path.dirname(str(own.get("__file__")))
        # A namespace, such as orbax, has no file of its own.
        is_top = "." not in name or not getattr(sys.modules.get(name.rpartition(".")[0]), "__file__", None)
        if isinstance(version, str) and is_top and ("-packages" in folder or not folder.startswith(_STANDARD_LIBRARY)):
            found[name] = str(version)
    return found


def _wait_of(returned: Any) -> Callable[[], object] | None:
    """How to wait for a save that goes on in the background."""
    future = getattr(returned, "upload_completion", returned)
    if isinstance(future, threading.Thread):
        return future.join
    ways = (getattr(future, name, None) for name in ("result", "wait_until_finished", "wait"))
    return next(filter(callable, ways), None)


def _failure(error: BaseException) -> Message:
    described = traceback.TracebackException.from_exception(error)
    described.stack[:] = [frame for frame in described.stack if frame.filename != __file__]
    return {"trace": "".join(described.format())}


class Agent:
    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.set_inheritable(False)
        self._sending = threading.Lock()
        self._functions: dict[str, Callable[..., Any]] = {}
        self._declared: dict[str, list[str]] = {}
        self._arguments: Message = {}
        self._batches: Iterator[Any] | None = None
        self._loader: Any = None
        self._batch: Any = None
        self._schedule: int | None = None
        with contextlib.suppress(OSError):
            self._schedule = os.open("/proc/thread-self/schedstat", os.O_RDONLY)

    def serve(self) -> None:
        process = os.getpid()
        for line in self._socket.makefile("rb"):
            order = json.loads(line)
            try:
                answer = getattr(self, order.pop("do"))(**order)
            except Unusable as problem:
                answer = {"problem": str(problem)}
            except BaseException as error:
                if os.getpid() != process:
                    raise
                answer = _failure(error)
            self._send(answer)

    def _send(self, message: Message) -> None:
        with self._sending, contextlib.suppress(OSError):
            self._socket.sendall(json.dumps(message).encode() + b"\n")

    def _queued(self) -> float:
        """How long the main thread has been ready to run, but without a core."""
        if self._schedule is None:
            return 0.0
        text = os.pread(self._schedule, 128, 0)
        _leave_uncounted(len(text))
        return int(text.split()[1]) / 1e9

    def _stopwatch(self, cpu_clock: Callable[[], float]) -> Callable[[], Message]:
        queued, cpu, start = self._queued(), cpu_clock(), time.monotonic()
        return lambda: {
            "start": start,
            "end": time.monotonic(),
            "running": cpu_clock() - cpu,
            "queued": self._queued() - queued,
        }

    def begin(self, functions: dict[str, str], arguments: Message, with_path: list[str]) -> Message:
        module, self._arguments = _imported(os.environ[FILE_VARIABLE]), arguments
        for role, name in functions.items():
            function = getattr(module, name, None)
            if not callable(function):
                own = [key for key, value in vars(module).items() if inspect.isfunction(value) and key[0] != "_"]
                raise Unusable(f"code.{role}: the file has no function '{name}'. It has {', '.join(own) or 'none'}")
            self._functions[role] = function
            self._declared[role] = _declared(role, function, [*arguments, *(["path"] if role in with_path else [])])
        return {"declared": self._declared}

    def versions(self) -> Message:
        return {"versions": _versions()}

    def _call(self, role: str, **more: Any) -> Any:
        given = self._arguments | more
        return self._functions[role](**{name: given[name] for name in self._declared[role]})

    def build_state(self) -> Message:
        self._arguments["state"] = self._call("state")
        return {}

    def build_loader(self) -> Message:
        self._loader = self._call("loader")
        if not (hasattr(self._loader, "__iter__") or hasattr(self._loader, "__getitem__")):
            raise Unusable(f"code.loader returned {type(self._loader).__name__}. Return an iterable of batches")
        return {}

    def take_batch(self, at: float, opens_epoch: bool) -> Message:
        """The sleep is the step before it."""
        if (left := at - time.monotonic()) > 0:
            time.sleep(left)
        times = self._stopwatch(time.thread_time)
        if opens_epoch:
            # A generator can be gone through only once.
            if self._batches is self._loader:
                self.build_loader()
            self._batches = None
            self._batches = iter(self._loader)
        assert self._batches is not None
        try:
            self._batch = next(self._batches)
        except StopIteration:
            return times() | {"has_batch": False}
        return times() | {"has_batch": True}

    def transfer(self, role: str, path: str) -> Message:
        """A save, a restore or a load."""
        times = self._stopwatch(time.process_time)
        returned = self._call(role, path=path)
        if inspect.isgenerator(returned):
            returned = list(returned)
        answer, wait = times(), _wait_of(returned)
        if wait:
            threading.Thread(target=self._see_through, args=(wait, times), daemon=True).start()
        return answer | {"goes_on": bool(wait)}

    def _see_through(self, wait: Callable[[], object], times: Callable[[], Message]) -> None:
        try:
            wait()
            self._send(times() | {"is_of_future": True})
        except BaseException as error:
            self._send(_failure(error) | {"is_of_future": True})


def _declared(role: str, function: Callable[..., Any], offered: list[str]) -> list[str]:
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise Unusable(f"code.{role} is an async function. Name a plain one that calls asyncio.run")
    parameters = inspect.signature(function).parameters.values()
    for one in parameters:
        is_needed = one.default is one.empty and one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)
        if is_needed and one.name not in offered:
            fix = "Add `dataset: {url: PLACE}`" if one.name == "data" else f"It can take {', '.join(offered)}"
            raise Unusable(f"code.{role} has the argument '{one.name}', which this pattern does not give. {fix}")
    takes_all = any(one.kind is one.VAR_KEYWORD for one in parameters)
    return offered if takes_all else [one.name for one in parameters if one.name in offered]


def _begin_spawned_worker() -> None:
    """multiprocessing imports a script anew in a worker that it spawns, and so must this."""
    _imported(os.environ[FILE_VARIABLE])
    with contextlib.suppress(OSError), open("/proc/self/io") as counters:
        read, written = (int(counters.readline().split()[1]) for _ in range(2))
        _leave_uncounted(max(0, read - written))


if __name__ == "__mp_main__":
    _begin_spawned_worker()
elif __name__ == "__main__":
    # Python has put this file's folder first, whose modules could hide the user's.
    sys.path[:] = [path for path in sys.path if path != os.path.dirname(os.path.realpath(__file__))]
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR2)
    agent, sys.argv = Agent(int(sys.argv[1])), [os.environ[FILE_VARIABLE]]
    agent.serve()
