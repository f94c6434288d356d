"""Between them, CI's two test runs leave out no test, and `make test` hides no failure."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.needs import need_programs

ROOT = Path(__file__).parent.parent
# One name begins with another, which pytest's own --deselect would mix up.
SUITE = """
import os
import pytest

def test_plain(): pass

def test_plain_with_a_server():
    if "SERVER" not in os.environ:
        pytest.skip()

def test_broken(): assert False
"""


def test_a_second_run_takes_over_the_tests_that_did_not_pass(tmp_path):
    (tmp_path / "test_suite.py").write_text(SUITE)

    def run(**variables):
        command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.support.passed", "--passed=passed"]
        environment = {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **variables}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout

    assert "1 failed, 1 passed, 1 skipped in" in run()
    assert "1 failed, 1 passed, 1 deselected in" in run(SERVER="there")
    passed = (tmp_path / "passed").read_text().splitlines()
    assert passed == ["test_suite.py::test_plain", "test_suite.py::test_plain_with_a_server"]


@pytest.mark.parametrize("failing", ["not paced", "paced", "neither"])
def test_make_test_runs_both_halves_and_fails_with_either(tmp_path, failing):
    need_programs("make")
    shutil.copy(ROOT / "Makefile", tmp_path)
    (tmp_path / "pytest.sh").write_text(f'echo "$2"; test "$2" != "{failing}"')
    command = ["make", "--silent", "--assume-old=.venv/.extra-test", "test", "PYTEST=sh pytest.sh"]
    done = subprocess.run(command, cwd=tmp_path, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["not paced", "paced"]
    assert (done.returncode == 0) == (failing == "neither")
