"""Import the fixture, and a module's commands run in the test's own process. That costs a third of a fork."""

import contextlib

import pytest

from tests.support.command import Command
from tests.support.files import call


@pytest.fixture(autouse=True)
def commands_in_process(monkeypatch):
    """A command with a launcher or options of a process still gets one, as does one that a test only begins."""
    in_its_own = Command.__call__

    def run(command, *arguments, expect=0, **options):
        if options:
            return in_its_own(command, *arguments, expect=expect, **options)
        with contextlib.chdir(command.folder):
            outcome = call(*arguments)
        assert "Traceback" not in outcome.err, outcome.err
        assert expect in (None, outcome.code), f"exit {outcome.code}\n{outcome.out[-3000:]}\n{outcome.err[-3000:]}"
        return outcome

    monkeypatch.setattr(Command, "__call__", run)
