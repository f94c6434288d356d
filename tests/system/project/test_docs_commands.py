"""The guides' commands run as they are written, and print what the guides show.

A block marked `sh` is run. One marked `text` is output, or needs a cluster, or a job or file of the reader's own.
"""

import subprocess
import sys

import pytest

from tests.support.manual import GUIDES, SCRIPT, run_commands
from tests.support.needs import need_programs

# Words that a guide shows, and that do not depend on the machine's speed.
SHOWN = {
    "test-storage": ["GPUs fed", "USD a day in lost GPU time, for a job of 1,024 GPUs"],
    "slow-job": ["Saving blocks training", "real code", "Blocked per save"],
    "own-code": ["They were busy", "real code"],
    "checkpoint-design": ["at the job's full size", "in the background every", "async: nvme + 1 replica"],
    "serving": ["Model load", "Publishing", "break-even"],
    "provider": ["Reads of data 7.78 GB/s", "Writes, during a save 241 MB/s"],
    "cluster": ["For 1,024 GPUs, the provider must guarantee at least 20.4 GB/s"],
    "keep-watch": ["baseline"],
}
WRITTEN = {"test-storage": "first/report.html", "provider": "ranking.html", "keep-watch": "nights/trend.html"}
PROGRAMS = {"slow-job": ["strace"], "cluster": ["mpiexec"]}


@pytest.mark.timeout(600)
@pytest.mark.long
@pytest.mark.parametrize("name", GUIDES)
def test_a_guide_runs_as_written(name, tmp_path):
    need_programs(*PROGRAMS.get(name, ()))
    printed, page = (" ".join(text.split()) for text in (run_commands(GUIDES[name], tmp_path), GUIDES[name]))
    assert [words for words in SHOWN[name] if words not in printed or words not in page] == []
    assert name not in WRITTEN or (tmp_path / WRITTEN[name]).exists()
    assert not (tmp_path / "trial").exists() and not (tmp_path / "iobench-data").exists()


def test_the_scripting_example_runs(tmp_path):
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "complete" in done.stdout
