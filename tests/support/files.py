"""Runs the command line in this process, which is far quicker than starting it for each of many small files."""

import contextlib
import io
from pathlib import Path

import pytest

from iobench.cli.main import invoke
from tests.support.command import Outcome


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def call(*arguments):
    out = io.TextIOWrapper(io.BytesIO(), "utf-8", "replace", write_through=True)
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(io.StringIO()) as err:
        code = invoke([str(argument) for argument in arguments])
    return Outcome(code, out.buffer.getvalue().decode(), err.getvalue())


def write(content, name="job.yaml"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def sets(*settings):
    return [word for setting in settings for word in ("--set", setting)]


def planned(source, *flags):
    outcome = call("plan", source, "--json", *flags)
    assert outcome.code == 0, outcome.err
    return outcome.json


def refused(*arguments):
    """The one line that bad input gets."""
    outcome = call(*arguments)
    assert (outcome.code, outcome.out) == (2, ""), outcome.err
    assert len(outcome.err.splitlines()) == 1, outcome.err
    return outcome.err
