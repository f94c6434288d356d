"""Starts Python programs as forks of a server that has imported iobench. Importing is most of a small run's cost.

A second server has imported PyTorch instead, for the jobs that use real libraries.
A server runs nothing itself, so a fork inherits no state from a test, or from the command whose worker it is.
"""

import contextlib
import functools
import gc
import importlib
import json
import os
import pkgutil
import runpy
import select
import shlex
import socket
import subprocess
import sys
import types
from pathlib import Path

# Python, the loader or a library reads these only as it starts.
_READ_AT_START = ("PYTHON", "LD_", "LANG", "LC_", "TZ", "HOME", "XDG_", "MPL", "MATPLOTLIB", "FSSPEC_")
_APPLIED_TO_A_FORK = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "XDG_STATE_HOME")
_AT_START = dict(os.environ)
_NOT_IMPORTED = ("__main__", ".profiler", ".mpi", "wandb")
_OF_REAL_JOBS = ("torch._dynamo", "torch.distributed.checkpoint", "torch.distributed.tensor", "datasets", "s3fs")
_inherited_server = None


def can_fork(environment):
    added = set(environment.get("PYTHONPATH", "").split(os.pathsep)) - {"", *sys.path}
    # A fork would keep what it has imported, in place of such a module.
    if any(module.name in (*sys.modules, "iobench", "sitecustomize") for module in pkgutil.iter_modules(added)):
        return False
    names = {name for name in (*environment, *_AT_START) if name.startswith(_READ_AT_START)}
    return all(environment.get(name) == _AT_START.get(name) for name in names.difference(_APPLIED_TO_A_FORK))


@functools.cache
def _server(*flags):
    """It ends once nobody holds this socket."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        environment = _AT_START | {"OPENBLAS_NUM_THREADS": "1"}
        command = [sys.executable, "-P", __file__, *flags]
        return ours, subprocess.Popen(command, stdin=theirs, stdout=subprocess.DEVNULL, env=environment)


class Fork(subprocess.Popen):
    """For `python -m` and `python -c`. With `with_workers`, an iobench command's workers are forks too."""

    @staticmethod
    def _orders():
        return _inherited_server or _server()[0]

    def __init__(self, command, *, with_workers=False, env=None, cwd=None, start_new_session=False, **streams):
        self._order = {
            "words": [str(word) for word in command[1:] if word != "-P"],
            "environment": {name: str(value) for name, value in (env or os.environ).items()},
            "folder": os.path.abspath(cwd or "."),
            "with_workers": with_workers,
            "new_session": start_new_session,
        }
        super().__init__(command, **streams)

    def _execute_child(self, args, executable, preexec_fn, close_fds, pass_fds, *others):
        pipes = others[5:11]
        standard = [number if end == -1 else end for number, end in enumerate((pipes[0], pipes[3], pipes[5]))]
        server = self._orders()
        self._news, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            descriptors = [theirs.fileno(), server.fileno(), *standard, *pass_fds]
            socket.send_fds(server, [json.dumps(self._order).encode()], descriptors)
        self._close_pipe_fds(*pipes)
        self.pid = int(self._news.recv(32))

    def _has_ended(self, timeout):
        if self.returncode is None and select.select([self._news], [], [], timeout)[0]:
            with self._news:
                self.returncode = int(self._news.recv(32))
        return self.returncode is not None

    def poll(self):
        self._has_ended(0)
        return self.returncode

    def wait(self, timeout=None):
        if not self._has_ended(timeout and max(timeout, 0)):
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode


class ForkWithTorch(Fork):
    @staticmethod
    def _orders():
        return _server("--torch")[0]


def _start_worker(command, **options):
    return (Fork if can_fork(options["env"]) else subprocess.Popen)(command, **options)


def fork_workers(assign=setattr):
    """Their fork server is then no child of the command that it works for."""
    from iobench.cluster import fork_server

    assign(fork_server, "subprocess", types.SimpleNamespace(**vars(subprocess) | {"Popen": _start_worker}))


def shell_with_forks(script, **options):
    """Runs a script for `sh`, in which the function `forked` stands for `python`."""
    server = _server()[0].fileno()
    function = f'forked() {{ {shlex.join([sys.executable, "-IS", __file__, str(server)])} "$@"; }}\n'
    return subprocess.run(["sh", "-e", "-c", function + script], pass_fds=[server], check=False, **options)


def read_s3_models_once():
    """Each of botocore's sessions would parse the same megabytes of JSON."""
    from botocore.loaders import JSONFileLoader
    from botocore.session import Session

    JSONFileLoader.load_file = staticmethod(functools.cache(JSONFileLoader().load_file))
    loader = Session().get_component("data_loader")
    loader.load_data("endpoints")
    for kind in ("service-2", "endpoint-rule-set-1"):
        loader.load_service_model("s3", kind)


def _subclasses(kind):
    return [one for subclass in kind.__subclasses__() for one in (subclass, *_subclasses(subclass))]


def _build_what_is_built_on_first_use():
    """Pydantic's validators, the fonts, and the libraries that Arrow imports late."""
    import pyarrow

    from iobench.base.section import Section
    from iobench.reports import render
    from iobench.results.files.result import load_result
    from iobench.results.record import Record

    for kind in (*_subclasses(Section), *_subclasses(Record)):
        kind.model_rebuild(raise_errors=False)
    pyarrow.table({"warm": [1]})
    render(load_result(Path(__file__).parent.parent / "fixtures/result-1"), "html")


def _import_iobench():
    import iobench

    for module in pkgutil.walk_packages(iobench.__path__, "iobench."):
        if not any(part in module.name for part in _NOT_IMPORTED):
            importlib.import_module(module.name)
    for name in ("pyarrow.parquet", "matplotlib.backends.backend_svg"):
        importlib.import_module(name)
    _build_what_is_built_on_first_use()


def _import_torch():
    from tests.support.servers import isolate_environment

    # Hugging Face's libraries read their switches for the network as they are imported.
    isolate_environment()
    for name in _OF_REAL_JOBS:
        importlib.import_module(name)


def _serve():
    """Returns in each fork. A process in between tells the client the fork's id, and then its exit code."""
    with socket.socket(fileno=os.dup(0)) as orders:
        while True:
            order, descriptors, *_ = socket.recv_fds(orders, 2**20, 8)
            with contextlib.suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
            if not order:
                os._exit(0)
            if not os.fork():
                break
            for descriptor in descriptors:
                os.close(descriptor)
    with socket.socket(fileno=descriptors.pop(0)) as news:
        if not (pid := os.fork()):
            return json.loads(order), descriptors
        try:
            for descriptor in descriptors:
                os.close(descriptor)
            news.send(b"%d" % pid)
            news.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        finally:
            os._exit(0)


def _become(order, descriptors):
    global _inherited_server
    _inherited_server = socket.socket(fileno=descriptors[0])
    for number, descriptor in enumerate(descriptors[1:4]):
        os.dup2(descriptor, number)
        os.close(descriptor)
    # The server's streams remember what kind of file they were opened on.
    sys.stdout = open(1, "w", closefd=False)  # noqa: SIM115
    sys.stderr = open(2, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    if order["new_session"]:
        os.setsid()
    os.chdir(order["folder"])
    os.environ.clear()
    os.environ.update(order["environment"])
    sys.path[:0] = [str(Path(path).absolute()) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    sys.dont_write_bytecode = bool(os.environ.get("PYTHONDONTWRITEBYTECODE"))
    if order["with_workers"]:
        fork_workers()
    flag, program, *arguments = order["words"]
    if passed := descriptors[4:]:
        # A fork server is told its socket and its parent.
        arguments = [str(passed[0]), str(os.getppid())]
    sys.argv = [flag, *arguments]
    if flag == "-m":
        runpy.run_module(program, run_name="__main__")
    else:
        exec(program, {"__name__": "__main__"})


if __name__ == "__main__":
    if sys.argv[2:]:
        _inherited_server = socket.socket(fileno=int(sys.argv[1]))
        sys.exit(Fork([sys.executable, *sys.argv[2:]], with_workers=True).wait())
    gc.disable()
    (_import_torch if "--torch" in sys.argv else _import_iobench)()
    read_s3_models_once()
    gc.freeze()
    gc.enable()
    _become(*_serve())
