"""Quantiles of merged histograms."""

import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from iobench.results.measured.histogram import Histogram


@given(st.lists(st.lists(st.floats(1e-6, 1e5), min_size=1, max_size=50), min_size=1, max_size=4), st.floats(0, 1))
def test_merged_histograms_give_any_quantile_within_one_percent(parts, share):
    merged = Histogram()
    for part in parts:
        histogram = Histogram()
        histogram.add(np.array(part))
        merged.merge(histogram)
    values = sorted(value for part in parts for value in part)
    assert merged.quantile(share) == approx(values[max(1, math.ceil(share * len(values) - 1e-9)) - 1], rel=0.01)
    assert (merged.count, merged.maximum) == (len(values), values[-1])
