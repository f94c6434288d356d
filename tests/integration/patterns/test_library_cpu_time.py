"""The CPU time of imitated libraries, on a real clock."""

import pytest

from tests.support.libraries import one_load, one_save, transformer

# 21 tensors of parameters.
SMALL = transformer(hidden_size=8, ffn_size=16, layers=2, vocabulary=21) | {"optimizer_bytes": 12}


@pytest.mark.parametrize(
    ("pattern", "metric"),
    [
        (one_save("dcp", SMALL, 1, {"save_tensor_time": "12ms"}, interval="100ms"), "checkpoint.blocked_time"),
        (one_load("tensorizer", SMALL, {"start_time": "1s"}), "model_load.time"),
    ],
    ids=["save", "load"],
)
@pytest.mark.usefixtures("without_html")
def test_without_io_a_librarys_cpu_time_is_not_blamed_on_iobench(iobench, pattern, metric):
    """The save is of 4 × 21 tensors."""
    done = iobench.run(pattern | {"target": "null://"})
    assert done.metrics[metric] >= 1
    assert not any("no I/O at all" in finding["evidence"] for finding in done.json["findings"])
