"""The time that a loader library spends on its own work. A reader's is spread evenly over its samples."""

import math
from typing import NamedTuple

from iobench.base.units import format_rate, format_time

# The stepping process takes a batch from a DataLoader's worker, and frees the one before.
_TAKING_TIME, _FREEING_RATE = 1.7e-3, 8.21e9
# It also starts and ends its workers one after another.
_FORKING_TIME = 9.57e-3


class Measured(NamedTuple):
    """A row of the table that `benchmarks/loader_costs.py` prints."""

    sample_time: float
    shard_time: float
    # With one reader.
    start_time: float
    copy_rate: float
    fetch_rate: float = math.inf
    # It is longer for a batch of several tensors.
    taking_time: float = _TAKING_TIME


class Costs(NamedTuple):
    """Each field has the meaning of the library's key of that name."""

    sample_time: float
    shard_time: float
    batch_time: float
    start_time: float
    copy_rate: float
    fetch_rate: float

    @classmethod
    def of(cls, measured: Measured, readers: int, batch_bytes: float) -> "Costs":
        return cls(
            measured.sample_time,
            measured.shard_time,
            measured.taking_time + batch_bytes / _FREEING_RATE,
            measured.start_time + (readers - 1) * _FORKING_TIME,
            measured.copy_rate,
            measured.fetch_rate,
        )

    def scaled(self, factor: float) -> "Costs":
        sample, shard, batch, start = (factor * seconds for seconds in self[:4])
        copy, fetch = (rate / factor if factor else math.inf for rate in self[4:])
        return Costs(sample, shard, batch, start, copy, fetch)

    def start_of(self, reader: int) -> float:
        """Real readers are never in lockstep, in which they would all leave the storage idle at the same moments.

        The first batch is due from reader 0, which takes the whole time.
        """
        return max(self.start_time / 2, self.start_time - reader * _FORKING_TIME)

    def of_a_sample(self, size: float) -> float:
        return self.sample_time + size / self.copy_rate

    def assumption(self) -> str:
        reader = [f"{format_time(self.sample_time)} a sample"]
        reader += [f"{format_time(self.shard_time)} a shard"] if self.shard_time else []
        copies = f"copies at {format_rate(self.copy_rate)}"
        rates = f"and {copies}"
        if self.fetch_rate < math.inf:
            rates = f"{copies}, and fetches at no more than {format_rate(self.fetch_rate)}"
        return (
            "The library's CPU time is a wait, as if each reader had a core to itself (`library.cpu_scale`). A reader "
            f"takes {' and '.join(reader)}, {rates}. The readers take "
            f"{format_time(self.start_time)} to start, and a GPU waits {format_time(self.batch_time)} to take each "
            "batch (`library.batch_time`)."
        )
