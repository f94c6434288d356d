"""The `replay` pattern, on a trace that version 0.1 wrote."""

import pytest

from tests.support.in_process import commands_in_process  # noqa: F401
from tests.support.paths import FIXTURES

# Later releases must still open it. Two ranks each read 6 files of 20,000 bytes and write 30,000 bytes.
FIRST_FORMAT = FIXTURES / "trace-1"


@pytest.mark.parametrize(("gpus", "target"), [(2, "data"), (5, "null://")])
def test_a_trace_of_the_first_format_replays(iobench, tmp_path, gpus, target):
    summary = iobench("run", FIRST_FORMAT / "pattern.yaml", "--gpus", gpus, "--target", target, "--json").json
    moved = [(gpu["metrics"]["read.bytes"], gpu["metrics"]["write.bytes"]) for gpu in summary["per_gpu"]]
    assert moved == [(120_000, 30_000)] * gpus
    assert summary["metrics"]["delete.requests"] == gpus
    assert not (tmp_path / "data").exists()
