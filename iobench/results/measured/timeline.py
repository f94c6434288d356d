"""Amounts over time for each GPU, in a fixed number of bins that widen as the run goes on."""

import numpy as np
from numpy.typing import NDArray

BINS = 512
_FIRST_WIDTH = 1 / 256

Floats = NDArray[np.float64]


class Timeline:
    def __init__(self, gpus: range) -> None:
        self.gpus = gpus
        self.width = _FIRST_WIDTH
        self.series: dict[str, Floats] = {}

    def add(self, name: str, gpus: NDArray[np.int64], starts: Floats, ends: Floats, amounts: Floats) -> None:
        """Spread each amount evenly over its own time, so that no bin shows more than really happened."""
        if not len(gpus):
            return
        starts = np.maximum(starts, 0.0)
        ends = np.maximum(ends, starts)
        while ends.max() >= self.width * BINS:
            self._widen()
        cells = self._series(name).reshape(-1)
        row = (gpus - self.gpus.start) * BINS
        first, last = (starts / self.width).astype(np.int64), (ends / self.width).astype(np.int64)
        crossing = np.flatnonzero(first != last)
        whole = amounts.astype(np.float64)
        whole[crossing] = 0
        np.add.at(cells, row + first, whole)
        if len(crossing):
            lengths = last[crossing] - first[crossing] + 1
            item = np.repeat(crossing, lengths)
            bins = first[item] + np.arange(len(item)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
            overlap = np.minimum(ends[item], (bins + 1) * self.width) - np.maximum(starts[item], bins * self.width)
            np.add.at(cells, row[item] + bins, amounts[item] * overlap / (ends[item] - starts[item]))

    def merge(self, other: "Timeline") -> None:
        """Add a timeline whose GPUs are among this one's."""
        while self.width < other.width:
            self._widen()
        rows = slice(other.gpus.start - self.gpus.start, other.gpus.stop - self.gpus.start)
        for name, values in other.series.items():
            width = other.width
            while width < self.width:
                values, width = _halved(values), width * 2
            self._series(name)[rows] += values

    def add_shifted(self, name: str, other: "Timeline", series: str, first_gpu: int, by: float, until: float) -> None:
        """Add a series whose clock began `by` seconds after this one's. Bins outside 0 to `until` are left out."""
        rows, bins = np.nonzero(other.series[series])
        starts = bins * other.width + by
        inside = (starts >= 0) & (starts < until)
        ends = np.minimum(starts + other.width, until)
        amounts = other.series[series][rows, bins]
        self.add(name, rows[inside] + first_gpu, starts[inside], ends[inside], amounts[inside])

    def total(self, name: str) -> Floats:
        """One series, summed over the GPUs."""
        return self.series[name].sum(axis=0) if name in self.series else np.zeros(BINS)

    def _series(self, name: str) -> Floats:
        if name not in self.series:
            self.series[name] = np.zeros((len(self.gpus), BINS))
        return self.series[name]

    def _widen(self) -> None:
        self.width *= 2
        self.series = {name: _halved(values) for name, values in self.series.items()}


def _halved(values: Floats) -> Floats:
    halved = np.zeros_like(values)
    halved[:, : BINS // 2] = values[:, 0::2] + values[:, 1::2]
    return halved
