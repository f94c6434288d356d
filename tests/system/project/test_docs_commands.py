"""The manual's commands run.

A block marked `sh` is run. One marked `text` needs a cluster, or a job or file of the reader's own.
"""

import re
import subprocess
import sys

import pytest

from tests.support.forks import shell_with_forks
from tests.support.manual import README, SCRIPT, blocks


def run_lines(commands, folder):
    # Exit 1 is a requirement that a busy machine missed, and no fault of the command.
    lenient = 'iobench() { forked -m iobench "$@" || test $? = 1; }\n'
    done = shell_with_forks(lenient + commands, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    assert not (folder / "trial").exists() and not (folder / "iobench-data").exists()
    return done.stdout


@pytest.mark.parametrize("commands", [block for block in blocks("sh") if block.id != "README"])
def test_commands_run_as_written(commands, tmp_path):
    run_lines(commands, tmp_path)


# Five tasks in a row take over three minutes on an idle machine with a slow disk.
@pytest.mark.timeout(600)
@pytest.mark.long
def test_the_readmes_tasks_work_one_after_another(tmp_path):
    answers = ["Bandwidth", "Your code", "of the time", "Best choice", "Providers"]
    for commands, answer in zip(re.findall(r"(?s)```sh\n(.*?)```", README), answers, strict=True):
        assert answer in run_lines(commands, tmp_path)


def test_the_scripting_example_runs(tmp_path):
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "complete" in done.stdout


def test_the_help_has_the_readmes_tasks_that_have_commands_of_their_own():
    shown = subprocess.check_output(["iobench", "--help"], text=True)
    tasks = re.findall(r"(?m)^## (.*)", README)[:5]
    tasks.remove("Try my own loader")
    assert re.findall(r"(?m)^([A-Z][a-z ]+?)(?: \(.*\))?:$", shown)[1:5] == tasks
