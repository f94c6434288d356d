"""What the profiler does where nothing is traced."""

import os
import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("strace", "job", "message"),
    [
        (None, "/bin/sh", "needs strace"),
        ("echo 'strace: ptrace(PTRACE_SEIZE, 5): Operation not permitted' >&2; exit 1", "/bin/sh", "ptrace is refused"),
        (None, "no-such-program", "not a program"),
    ],
)
def test_a_job_that_cannot_be_traced_is_not_started(iobench, tmp_path, strace, job, message):
    (programs := tmp_path / "programs").mkdir()
    if strace:
        (programs / "strace").write_text(f"#!/bin/sh\n{strace}\n")
        (programs / "strace").chmod(0o755)
    done = iobench("profile", "--", job, "-c", ": > ran", env=os.environ | {"PATH": str(programs)}, expect=2)
    assert message in done.complaint
    assert list(tmp_path.iterdir()) == [programs]


def test_step_imports_nothing_heavy():
    code = "import sys, iobench; iobench.step(); print([m for m in sys.modules if m.startswith(('iobench.', 'numpy'))])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
