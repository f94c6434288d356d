"""Runs the iobench command against planted causes, and stops its processes in mid-run where one asks for that."""

import os
import signal
import time

from tests.support.command import PROGRAM_WITHOUT_HTML, Command, finish
from tests.support.faults import workers_of

# In seconds, after the first read.
_PAUSE_FROM = 1.0


def _stop_for_a_while(process, bench):
    while bench.first_read is None and process.poll() is None:
        time.sleep(0.02)
    time.sleep(_PAUSE_FROM)
    whom, seconds = bench.pause
    workers = [worker.pid for worker in workers_of(process)]
    pids = {"coordinator": [process.pid], "worker": workers, "all": [process.pid, *workers]}[whom]
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    time.sleep(seconds)
    for pid in pids:
        os.kill(pid, signal.SIGCONT)


def run_planted(bench, causes, *arguments, **keys):
    """The run's summary. Every key that the causes and `keys` leave out has its default."""
    patterns = [cause(bench) for cause in causes]
    pattern = {key: value for key, value in patterns[-1].items() if key != "probes"} | keys
    command = Command(bench.folder, forked=True)
    command.program = PROGRAM_WITHOUT_HTML
    # Workers that are to be stopped are found as the children of the command's own fork server.
    process = command.start(pattern, "--out", "result", *arguments, with_workers=not bench.pause)
    if bench.pause:
        _stop_for_a_while(process, bench)
    outcome = finish(process, timeout=300)
    assert outcome.out, outcome.err
    return outcome.json
