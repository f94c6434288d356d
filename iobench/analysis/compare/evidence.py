"""Whether two figures differ, are as good as equal, or rest on too few samples to tell."""

import math
from typing import NamedTuple

from iobench.analysis.compare.noise import Noise, students_t

# A difference that not even so many repeats would show is too small to matter beside the storage's own changes.
_MOST_REPEATS = 30
# Figures further apart than this share of the higher one may matter even then, so far more repeats are tried.
_NEAR, _MOST_REPEATS_IF_FAR = 0.25, 1000
# A tie takes so many repeats, or else a noise that could hide no more than a near figure.
_ENOUGH_REPEATS = 3


class Estimate(NamedTuple):
    value: float
    # Its share is in the unit of the value.
    deviation: Noise | None
    repeats: int


class Difference(NamedTuple):
    is_clear: bool
    # Unless it is clear: how many repeats would settle it. None for a tie.
    repeats_needed: int | None = None


def noise_band(low: Estimate, high: Estimate, more: float = 1.0) -> float:
    """How far apart chance could put them, with `more` times the repeats. A side with no noise takes the other's."""
    known = [noise for noise in (low.deviation, high.deviation) if noise]
    reach = students_t(round(more * sum(noise.freedom for noise in known))) / math.sqrt(more)
    upwards, downwards = reach * known[0].share, reach * known[-1].share
    # Noise is a ratio, so no amount of it takes a figure to zero.
    downwards = high.value * -math.expm1(-downwards / high.value) if high.value else 0.0
    return math.hypot(upwards, downwards)


def difference(low: Estimate, high: Estimate) -> Difference:
    repeats, apart = min(low.repeats, high.repeats), high.value - low.value
    if not (low.deviation or high.deviation):
        return Difference(False, max(_ENOUGH_REPEATS, repeats + 1))
    if apart > (band := noise_band(low, high)):
        return Difference(True)
    most = _MOST_REPEATS if apart <= _NEAR * high.value else _MOST_REPEATS_IF_FAR
    counts = range(repeats + 1, most + 1)
    if needed := next((more for more in counts if apart > noise_band(low, high, more / repeats)), None):
        return Difference(False, needed)
    is_a_tie = repeats >= _ENOUGH_REPEATS or band <= _NEAR * high.value
    return Difference(False, None if is_a_tie else _ENOUGH_REPEATS)
