"""`iobench profile` as a wrapper: the job must not be able to tell, and must never be harmed."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.support.command import PROGRAM, finish
from tests.support.needs import need_programs


@pytest.fixture(autouse=True)
def _strace():
    need_programs("strace")


def python(code):
    return ["--", sys.executable, "-c", code]


def start(folder, code):
    """Returns once the job has printed its first line."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [*PROGRAM, "profile", "--out", "out", *python(code)]
    process = subprocess.Popen(command, cwd=folder, text=True, start_new_session=True, **pipes)
    assert process.stdout.readline() == "ready\n"
    return process


def test_streams_environment_and_exit_code_pass_through_and_secrets_do_not(iobench, tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/sitecustomize.py").write_text("MARK = 'own hook'")
    code = (
        "import os, sys, sitecustomize; print(input(), sitecustomize.MARK, os.getenv('OPENBLAS_NUM_THREADS'),"
        "os.getenv('odd%name'), len(os.listdir('/proc/self/fd'))); print('to stderr', file=sys.stderr); sys.exit(7)"
    )
    variables = {name: value for name, value in os.environ.items() if name != "OPENBLAS_NUM_THREADS"}
    variables |= {"PYTHONPATH": str(tmp_path / "own"), "odd%name": "kept"}
    secrets = ["hunter2", "--hf-token", "hunter2-a", "--password=hunter2-b", "https://me:hunter2-c@example.invalid/"]
    done = iobench("profile", "--out", "out", *python(code), *secrets, input="in\n", env=variables, expect=7)
    assert done.out == "in own hook None kept 4\n"
    assert done.err.startswith("to stderr\n")
    assert "hunter2" not in done.err
    assert not [path for path in (tmp_path / "out").rglob("*.*") if b"hunter2" in path.read_bytes()]


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_reaches_the_job_once(tmp_path, send):
    code = (
        "import signal, sys, time; got = []; signal.signal(15, lambda *_: got.append(1)); print('ready', flush=True)\n"
        "while not got: time.sleep(0.01)\n"
        "time.sleep(0.5); sys.exit(40 + len(got))"
    )
    process = start(tmp_path, code)
    send(process.pid, signal.SIGTERM)
    assert finish(process).code == 41
    assert json.loads((tmp_path / "out/summary.json").read_text())["status"] == "interrupted"


def test_the_job_outlives_a_killed_profiler(tmp_path):
    code = "print('ready', flush=True); input(); print(sum(len(open('/dev/zero').read(1)) for _ in range(500)))"
    process = start(tmp_path, code)
    process.kill()
    process.wait()
    assert process.communicate("go\n", timeout=60) == ("500\n", "")


def test_a_result_that_cannot_be_saved_leaves_the_exit_code_alone(iobench):
    done = iobench("profile", "--out", "out", "--", "sh", "-c", "rm -r out; echo done", expect=0)
    assert done.out == "done\n"
    assert "job was not affected" in done.complaint


def test_killed_children_ranks_and_maps(iobench, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a <b>é").write_bytes(bytes(5000))
    (tmp_path / "other").write_bytes(bytes(777))
    code = """
import mmap, os
open("other").read()
for rank in (4, 5):
    if not os.fork():
        os.environ["RANK"] = str(rank)
        file = open("in/a <b>é", "rb", buffering=0)
        file.read(rank * 1000)
        mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        os.kill(os.getpid(), 9)
    os.wait()
print("from the job", flush=True)
os.kill(os.getpid(), 9)
"""
    done = iobench("profile", "--json", "--include", "in", "--out", "out", *python(code), expect=137)
    summary = done.json
    assert done.err == "from the job\n"
    assert [(gpu["rank"], gpu["metrics"]["read.bytes"]) for gpu in summary["per_gpu"]] == [(4, 4000), (5, 5000)]
    assert summary["profile"]["set_apart"]["outside --include"]["read_bytes"] == 777
    assert summary["profile"]["not_seen"]["mapped_bytes"] == 10_000
    # Three GPUs play ranks 4, 5 and 4.
    assert iobench("run", "out/pattern.yaml", "--gpus", 3, "--json").metrics["read.bytes"] == 13_000
