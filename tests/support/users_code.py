"""Runs functions that a test has written, as a user's own."""

import json
import os
import subprocess
import textwrap
import time
from pathlib import Path

import psutil

from tests.support.command import Outcome

_HEAD = """\
import json, os, subprocess, sys, time
from pathlib import Path

def note(name, value):
    with open(Path(__file__).with_name(f"{name}.jsonl"), "a") as file:
        file.write(json.dumps(value) + "\\n")
"""


def write_code(folder, text, name="mine.py"):
    """The text may call `note`, which `notes` reads."""
    (path := Path(folder) / name).write_text(_HEAD + textwrap.dedent(text))
    return path


def notes(folder, name):
    path = Path(folder) / f"{name}.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def loader(**keys):
    return {"pattern": "training-read", "code": {"loader": "batches"}, "step_time": 0.01, "probes": False} | keys


def saves(**keys):
    return {"pattern": "checkpoint", "code": {"save": "save"}, "count": 1, "interval": 0.01, "probes": False} | keys


def files(folder, count, size):
    Path(folder).mkdir()
    for number in range(count):
        with (Path(folder) / f"{number:04}.jpg").open("wb") as file:
            file.write(os.urandom(size))
            os.fsync(file.fileno())
    return str(folder)


def with_traceback(process: subprocess.Popen):
    out, err = process.communicate(timeout=90)
    return Outcome(process.returncode, out, err)


def are_gone(pids, seconds=10):
    def is_running(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + seconds
    while any(map(is_running, pids)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return bool(pids) and not any(map(is_running, pids))
