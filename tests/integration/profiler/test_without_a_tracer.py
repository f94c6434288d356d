"""What the profiler does with its hook and the kernel's counters alone."""

import json
import os
import subprocess
import sys

import pytest
from pytest import approx

from iobench import load_result
from tests.support.command import finish
from tests.support.files import call

pytestmark = pytest.mark.usefixtures("without_html")
REFUSES = "echo 'strace: ptrace(PTRACE_SEIZE, 5): Operation not permitted' >&2; exit 1"
LOOP = """
import time
def step():
    time.sleep(0.02)
class Trainer:
    @staticmethod
    def step():
        time.sleep(0.02)
def main(each=step):
    for _ in range(7):
        each(), Trainer().step(), Trainer.step()
if __name__ == "__main__":
    main()
"""


@pytest.mark.parametrize(("strace", "cause"), [(None, "strace is not on PATH"), (REFUSES, "ptrace is refused")])
def test_a_job_that_cannot_be_traced_runs_and_its_profile_says_what_is_missing(iobench, tmp_path, strace, cause):
    (programs := tmp_path / "programs").mkdir()
    if strace:
        (programs / "strace").write_text(f"#!/bin/sh\n{strace}\n")
        (programs / "strace").chmod(0o755)
    job = ["/bin/sh", "-c", "echo ran; exit 5"]
    done = iobench("profile", "--out", "out", "--", *job, env=os.environ | {"PATH": str(programs)}, expect=5)
    summary = load_result(tmp_path / "out").summary
    assert (done.out, summary["status"]) == ("ran\n", "complete")
    assert done.err.startswith("GPUs fed  Not known. No steps") and "Verdict: Inconclusive" in done.err
    assert cause in " ".join(summary["assumptions"])


@pytest.mark.parametrize(
    ("function", "job", "steps"),
    [("loop:step", ["loop.py"], 7), ("loop:Trainer.step", ["-c", "import loop; loop.main()"], 14)],
)
def test_a_named_function_ends_each_step(iobench, tmp_path, function, job, steps):
    (tmp_path / "loop.py").write_text(LOOP)
    assert (
        iobench("profile", "--json", "--no-trace", "--step", function, sys.executable, *job).metrics["steps"] == steps
    )


def test_the_counters_give_the_bytes_from_the_first_step_on(iobench, tmp_path):
    (tmp_path / "data").write_bytes(bytes(10**6))
    code = """
import iobench, subprocess, time
open("data", "rb").read()
time.sleep(0.5)
for _ in range(8):
    iobench.step()
    subprocess.check_output(["cat", "data"])
time.sleep(0.5)
"""
    metrics = iobench("profile", "--json", "--no-trace", "--", sys.executable, "-c", code).metrics
    assert (metrics["steps"], metrics["read.bytes"]) == (8, approx(8e6, rel=0.15))
    assert "read.requests" not in metrics


def test_tasks_with_one_folder_give_one_result_and_a_second_run_is_refused(iobench, tmp_path):
    (tmp_path / "loop.py").write_text(LOOP)
    words = ["profile", "--json", "--no-trace", "--step", "loop:step", "--out", "out", sys.executable, "loop.py"]
    tasks = [os.environ | {"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": str(task)} for task in range(2)]
    outcomes = [finish(process) for process in [iobench.begin(*words, env=task) for task in tasks]]
    assert [outcome.code for outcome in outcomes] == [0, 0]
    summary = load_result(tmp_path / "out").summary
    assert [(gpu["rank"], gpu["metrics"]["steps"]) for gpu in summary["per_gpu"]] == [(0, 7), (1, 7)]
    assert summary in [json.loads(outcome.out) for outcome in outcomes if outcome.out]
    assert "not an empty folder" in iobench(*words, env=tasks[1], expect=2).complaint


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "give a job"),
        (["--", "no-such-program"], "not a program"),
        (["--step", "train", "true"], "MODULE:FUNCTION"),
        (["--pid", "4194305"], "no such process"),
        (["--pid", "1", "true"], "does not go with --pid"),
        (["--pid", "1", "--duration", "2h"], "between 1s and 1h"),
        (["--duration", "5s", "true"], "is for --pid"),
        (["--merge"], "needs the profiles' folders"),
        (["--merge", "nowhere"], "nowhere"),
    ],
)
def test_a_bad_command_is_refused_before_anything_is_written(tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    done = call("profile", *words)
    assert (done.code, message in done.err, list(tmp_path.iterdir())) == (2, True, [])


def test_step_imports_nothing_heavy():
    code = "import sys, iobench; iobench.step(); print([m for m in sys.modules if m.startswith(('iobench.', 'numpy'))])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
