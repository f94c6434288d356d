"""The parent of all that a user's function starts. None of it outlives the function's process, or iobench.

Its argument is a descriptor to hand on. The first line of its input has the command and the variables, and the end of
its input says that iobench is done or dead.
"""

import contextlib
import ctypes
import json
import os
import signal
import subprocess
import sys
import threading
import time

import psutil

_PR_SET_CHILD_SUBREAPER = 36
# In seconds: the time that a library has to shut down by itself.
GRACE = 3.0
# As a shell reports a death by a signal.
KILLED_BY = 128


def _kill_all() -> None:
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            process.kill()


def _kill_once_left() -> None:
    while os.read(0, 4096):
        pass
    time.sleep(GRACE)
    _kill_all()


def main() -> int:
    # Orphans then come here, even those that began a session of their own, and their counters with them.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    descriptor, (command, variables) = int(sys.argv[1]), json.loads(sys.stdin.readline())
    # A batch system signals every process. A handler, unlike ignoring, is not inherited.
    for name in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1):
        signal.signal(name, lambda *_: None)
    agent = subprocess.Popen(command, env=variables, pass_fds=[descriptor], stdin=subprocess.DEVNULL, process_group=0)
    os.close(descriptor)
    signal.signal(signal.SIGUSR2, lambda number, _: os.kill(agent.pid, number))
    threading.Thread(target=_kill_once_left, daemon=True).start()
    while (ended := os.wait())[0] != agent.pid:
        pass
    with contextlib.suppress(ChildProcessError):
        while True:
            _kill_all()
            os.wait()
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else KILLED_BY - code


if __name__ == "__main__":
    os._exit(main())
