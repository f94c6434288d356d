"""Becomes the job. It is started as a script, with no site packages.

strace and its child share their descriptors at first. This gives the job its standard error back, so
that strace's own complaints can go nowhere, and closes the profiler's pipe.
"""

import os
import signal
import sys


def become_job(standard_error: int, pipe: int, command: list[str]) -> None:
    os.dup2(standard_error, 2)
    os.close(standard_error)
    os.close(pipe)
    # Python changed these as it started.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, first_environment())
    except OSError as error:
        print(f"iobench: cannot run {command[0]}: {error.strerror}. Check the command", file=sys.stderr)
        sys.exit(126)


def first_environment() -> dict[bytes, bytes]:
    """The variables that this process was given, without what Python or iobench has set since."""
    with open("/proc/self/environ", "rb") as file:
        entries = [entry.partition(b"=") for entry in file.read().split(b"\0")]
    return {name: value for name, equals, value in entries if name and equals}


if __name__ == "__main__":
    become_job(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
