"""The bytes that the user's code moved, from the kernel's counts."""

import pytest

from iobench.patterns.checkpoint.files.of_code import Writer, shares_of
from iobench.patterns.code.meter import bytes_of_files


@pytest.mark.parametrize(
    ("by_calls", "fetched", "expected"),
    [
        pytest.param(20e6, 0, 20e6, id="from a cache"),
        pytest.param(20e6, 29e6, 20e6, id="with a library's cold code"),
        pytest.param(1e4, 8e6, 8e6, id="a small mapped file"),
        pytest.param(600e6, 1000e6, 1000e6, id="partly mapped"),
    ],
)
def test_it_counts_what_the_data_took(by_calls, fetched, expected):
    assert bytes_of_files(by_calls, fetched) == expected


def test_a_count_that_reached_into_the_next_save_is_made_up_for():
    """Two ranks write 200 and 600 bytes, twice. The first rank's first count has both of its saves."""
    assert shares_of(800, [Writer(400, 0), Writer(600, 0)]) == [320, 480]
    assert shares_of(800, [Writer(400, 320), Writer(1200, 480)]) == [80, 720]


def test_writes_that_no_counter_saw_are_shared_evenly():
    assert shares_of(900, [Writer()] * 3) == [300] * 3
