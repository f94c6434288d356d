"""The profiler never holds up the tracer that feeds it."""

import os
import time

import pytest

from iobench.profiler.tracing.intake import Intake


@pytest.mark.parametrize(("fault", "problem"), [("crash", "ZeroDivisionError"), ("slow", "faster than")])
def test_a_broken_parser_never_blocks_the_writer(fault, problem):
    reader, writer = os.pipe()
    written = []

    def feed(line):
        while fault == "slow" and not written:
            time.sleep(0.01)
        return 1 / (fault == "slow")

    intake = Intake(reader, feed, most_backlog=2**21)
    with open(writer, "wb") as pipe:
        written.append(pipe.write((b"x" * 1023 + b"\n") * 8192))
    assert intake.finish(patience=30)
    assert problem in intake.problem
