"""Turns the host's steps into the GPU's. The hook learns how the two differ only later, once the GPU has caught up."""

from array import array

import numpy as np

from iobench.profiler.tracing import events
from iobench.results.host_profile import StepTable

_SHIFT = np.dtype([("moment", "f8"), ("seconds", "f8"), ("place", "f8")])


class GpuShifts:
    def __init__(self) -> None:
        self._shifts = array("d")

    def add(self, moment: float, seconds: float, flags: int) -> None:
        """The two differ by `seconds` over the interval around `moment`."""
        longer = -seconds if flags & events.GPU_WAS_QUICKER else seconds
        self._shifts.extend((moment, longer, flags & (events.IN_LOADER | events.IN_SAVE)))

    def apply(self, rows: StepTable, first: float) -> None:
        """The rows follow each other from `first` on. Their ends stay the host's, as the requests' times are."""
        shifts = np.frombuffer(self._shifts, np.float64).view(_SHIFT)
        shifts = shifts[(shifts["moment"] > first) & (shifts["moment"] <= rows["end"][-1])]
        row_of = np.searchsorted(rows["end"], shifts["moment"])
        rows["seconds"] = np.maximum(0.0, rows["seconds"] + np.bincount(row_of, shifts["seconds"], len(rows)))
        left = rows["seconds"].copy()
        for column, place in (("data", events.IN_LOADER), ("saving", events.IN_SAVE)):
            hidden = np.where(shifts["place"] == place, np.maximum(0.0, -shifts["seconds"]), 0.0)
            rows[column] = np.clip(rows[column] - np.bincount(row_of, hidden, len(rows)), 0.0, left)
            left -= rows[column]
        for part in ("in_requests", "blocked"):
            rows[part] = np.minimum(rows[part], rows["data"])
