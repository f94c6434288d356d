"""The bytes that the user's code read from a folder, from the kernel's two counts."""

import pytest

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
