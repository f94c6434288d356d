"""The bins of a timeline."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from iobench.results.measured.timeline import BINS, Timeline


@given(st.lists(st.tuples(st.integers(0, 3), st.floats(0, 1e5), st.floats(0, 500), st.integers(1, 10**9)), min_size=1))
def test_timeline_bins_sum_to_the_total_however_they_widen(requests):
    merged = Timeline(range(4))
    for gpu, start, seconds, size in requests:
        own = Timeline(range(gpu, gpu + 1))
        own.add("bytes", *(np.array([value]) for value in (gpu, start, start + seconds, size)))
        merged.merge(own)
    assert merged.series["bytes"].shape == (4, BINS)
    expected = [sum(size for gpu, *_, size in requests if gpu == rank) for rank in range(4)]
    assert merged.series["bytes"].sum(axis=1) == approx(expected)


def test_a_long_request_never_shows_as_a_burst():
    timeline = Timeline(range(1))
    timeline.add("bytes", np.array([0]), np.array([0.3]), np.array([10.3]), np.array([1000]))
    assert timeline.total("bytes").max() / timeline.width == approx(100)
