"""The test targets run every tier, and hide no failure."""

import os
import shutil
import subprocess

import pytest

from tests.support.needs import need_programs
from tests.support.paths import ROOT

QUICK = ["tests/unit tests/integration"]
SYSTEM = ["-n 4 tests/system -m not paced", "tests/system -m paced and not alone", "-n 0 tests/system -m alone"]
RUNS = {"test": QUICK, "test-system": SYSTEM, "test-all": QUICK + SYSTEM}


@pytest.mark.parametrize("failing", [*QUICK, *SYSTEM, "none"])
@pytest.mark.parametrize("target", RUNS)
def test_a_target_runs_all_its_parts_and_fails_with_any(tmp_path, target, failing):
    need_programs("make")
    shutil.copy(ROOT / "Makefile", tmp_path)
    (tmp_path / "pytest.sh").write_text(f'printf "%s\\n" "$*"; test "$*" != "{failing}"')
    (tmp_path / ".venv/bin").mkdir(parents=True)
    for name in ("pyproject.toml", ".venv/bin/python", ".venv/.extra-test"):
        (tmp_path / name).touch()
    command = ["make", "--silent", target, "PYTEST=sh pytest.sh"]
    done = subprocess.run(command, cwd=tmp_path, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True)
    assert done.stdout.splitlines() == RUNS[target]
    assert (done.returncode != 0) == (failing in RUNS[target])
