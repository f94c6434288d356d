"""Output that nobody reads changes no exit code."""

import os
import subprocess

import pytest

import iobench as api
from tests.support.workloads import small


@pytest.mark.parametrize(
    ("redirection", "clause", "flags", "code"),
    [("", "<= 0", [], 0), ("2>&1", ">= 1", ["--json"], 1), (">&- 2>&-", "<= 0", [], 0)],
    ids=["a pass", "a failure", "closed from the start"],
)
def test_the_exit_code_is_the_verdicts(iobench, without_html, tmp_path, redirection, clause, flags, code):
    file = iobench.write(small("throughput", target="null://", processes=1, require={"requests.errors": clause}))
    reading, writing = os.pipe()
    os.close(reading)
    command = ["sh", "-c", f'exec "$@" {redirection}', "sh", *iobench.program, "run", file, "--out", "out", *flags]
    done = subprocess.run(command, cwd=tmp_path, stdout=writing, stderr=subprocess.PIPE, text=True, check=False)
    os.close(writing)
    assert (done.returncode, api.load_result(tmp_path / "out").summary["status"]) == (code, "complete"), done.stderr
    assert "pipe" not in done.stderr.lower()
