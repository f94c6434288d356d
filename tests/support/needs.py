"""What a test needs of the machine. Elsewhere it is skipped, but in CI a missing program is a failure."""

import os
import shutil
import sys
from importlib.util import find_spec

import pytest


def need(condition, what):
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need_programs(*programs):
    for program in programs:
        need(shutil.which(program), f"{program} on PATH")


def need_privilege(condition, what):
    """For root, FUSE and the like, which a CI machine may not have."""
    if not condition:
        pytest.skip(f"needs {what}")


def need_modules(*modules):
    for module in modules:
        need(module in sys.modules or find_spec(module), f"the Python package {module}")
