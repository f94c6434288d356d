"""Where the time of the job's ranks went."""

from collections.abc import Sequence
from functools import cached_property
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

from iobench.profiler.job.merging import Rank
from iobench.profiler.steps.line_up import busy, line_up, usual_steps
from iobench.results.host_profile import StepTable

# A share lies within this many standard errors of its estimate in 95% of samples.
_STANDARD_ERRORS = 1.96


class Shares(NamedTuple):
    """Of a rank's time, or of the mean rank's."""

    data: float
    peer: float
    saving: float
    in_requests: float
    blocked: float

    @property
    def waiting(self) -> float:
        return self.data + self.peer

    @property
    def busy(self) -> float:
        return max(0.0, 1 - self.waiting - self.saving)

    @classmethod
    def of(cls, tables: Sequence[StepTable]) -> "Shares":
        seconds = sum(table["seconds"].sum() for table in tables)
        return cls(*(float(sum(table[name].sum() for table in tables) / seconds) for name in cls._fields))


class Timing:
    def __init__(self, ranks: Sequence[Rank]) -> None:
        """At least one of the ranks has steps."""
        own = {place: rank.steps for place, rank in enumerate(ranks) if rank.steps is not None}
        self._facts = [ranks[place].facts for place in own]
        self.is_sampled = any(facts.samples for facts in self._facts)
        if self.is_sampled:
            # Hosts were watched for different times, so only their shares can be lined up.
            seconds = max(table["seconds"][0] for table in own.values())
            own = {place: _stretched(table, seconds) for place, table in own.items()}
        are_apart = self.is_sampled and len({rank.host for rank in ranks}) == 1
        lined_up = line_up(list(own.values()), may_step_together=not are_apart)
        # By the rank's place.
        self.tables = dict(zip(own, lined_up.tables, strict=True))
        self.is_in_lockstep = lined_up.is_in_lockstep
        self.by_rank = {place: Shares.of([table]) for place, table in self.tables.items()}
        self.shares = Shares.of(lined_up.tables)
        self.seconds = fmean(table["seconds"].sum() for table in lined_up.tables)
        self.steps = max(facts.steps for facts in self._facts)

    @cached_property
    def _usual(self) -> StepTable:
        return np.concatenate([usual_steps(table) for table in self.tables.values()])

    @property
    def step_time(self) -> float:
        return float(busy(self._usual).mean())

    @property
    def batches_a_step(self) -> int:
        return max(1, int(self._usual["batches"].max()))

    @property
    def samples(self) -> int:
        return round(median(facts.samples for facts in self._facts))

    @property
    def sampling_error(self) -> float:
        """Never 0, since a share that no sample showed may still be there."""
        share, samples = self.shares.busy, max(1, self.samples)
        return _STANDARD_ERRORS * float(np.sqrt((share * (1 - share) + 1 / samples) / samples))


def _stretched(table: StepTable, seconds: float) -> StepTable:
    stretched: StepTable = (table.copy().view(np.float64) * seconds / table["seconds"][0]).view(table.dtype)
    return stretched
