"""How long each tier's saves and restores took, and how long they would take at the job's full size."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from iobench.analysis.job.goodput import Strategy, TierTimes, as_configured
from iobench.results.measured.measurement import Role, Span
from iobench.results.workload import Background, Saving, Tier


class TierFigures(NamedTuple):
    """Means over saves, each to the slowest GPU. None where none ran to its end."""

    # From the request to save until the commit.
    durable_time: float | None
    # The save or drain alone.
    write_time: float | None
    restore_time: float | None


def tier_figures(tier: Tier, spans: Sequence[Span]) -> TierFigures:
    whole = [span for span in spans if span.whole]
    asked = {span.number: span.start for span in whole if span.role is Role.BLOCKED}
    own = [span for span in whole if span.place == tier.name]
    writes = [span for span in own if span.role in (Role.SAVE, Role.DRAIN) and span.number in asked]
    restore_time = next((span.seconds for span in own if span.role is Role.RESTORE), None)
    if not writes:
        return TierFigures(None, None, restore_time)
    durable_time = fmean(span.end - asked[span.number] for span in writes)
    return TierFigures(durable_time, fmean(span.seconds for span in writes), restore_time)


def time_between_saves(spans: Sequence[Span]) -> float | None:
    """The run's own mean, from the end of one stop until the next. With only one, it is from the start."""
    stops = [span for span in spans if span.whole and span.role is Role.BLOCKED]
    if not stops:
        return None
    if len(stops) == 1:
        return stops[0].start
    return fmean(later.start - earlier.end for earlier, later in pairwise(stops))


def _in_index(tier: Tier, spans: Sequence[Span], *roles: Role) -> float:
    """The mean seconds that a tier's spans in these roles spent on their index."""
    own = [span for span in spans if span.whole and span.place == tier.name]
    numbers = {span.number for span in own if span.role in roles}
    seconds = sum(span.seconds for span in own if span.role is Role.INDEX and span.number in numbers)
    return seconds / len(numbers) if numbers else 0.0


def _grown(seconds: float, fixed: float, growth: float) -> float:
    return seconds + (seconds - fixed) * (growth - 1)


@dataclass(frozen=True)
class FullSizeSaves:
    """The measured saves, as the job would have them."""

    tiers: list[TierTimes]
    # None where a result does not say what a save would cost there.
    background: Background | None = None
    is_in_background: bool = False
    # True if the job's shards are of another size than the run's.
    is_scaled: bool = False
    # The job that a model's shards were cut for.
    job_gpus: int | None = None

    @classmethod
    def of(
        cls, saving: Saving | None, spans: Sequence[Span], job_gpus: int | None = None, crowding: float = 1.0
    ) -> "FullSizeSaves":
        """With `job_gpus`, a model's shards are cut anew for a job of that size.

        With `crowding`, that many times the run's GPUs share the rate which a shared tier gave the run.
        """
        if saving is None:
            return cls([])
        job_growth = job_gpus / saving.job_gpus if job_gpus and saving.job_gpus else 1.0
        shard_growth = 1 + saving.sharded_share * (1 / job_growth - 1)
        tiers = []
        for tier in saving.tiers:
            figures = tier_figures(tier, spans)
            if figures.write_time is None:
                break
            load = shard_growth * (crowding if tier.survives_node_loss and not saving.is_gathered else 1.0)
            write = _grown(figures.write_time, _in_index(tier, spans, Role.SAVE, Role.DRAIN), load / saving.scale)
            restore = 0.0
            if figures.restore_time is not None:
                growth = load * (tier.restore_growth or 1 / saving.scale)
                restore = _grown(figures.restore_time, _in_index(tier, spans, Role.RESTORE), growth)
                restore += saving.restore_planning * job_growth
            tiers.append(
                TierTimes(
                    tier.name,
                    write,
                    restore,
                    tier.survives_node_loss,
                    tier.every,
                    planning=saving.save_planning * job_growth,
                    replicas=tier.replicas,
                    copy=tier.copy_time * shard_growth,
                )
            )
        background = saving.background
        if background is None and saving.staging_time is not None:
            background = Background(saving.staging_time / saving.scale)
        if background:
            background = Background(background.staging_time * shard_growth, background.slowdown)
        is_scaled = shard_growth != saving.scale
        return cls(tiers, background, saving.staging_time is not None, is_scaled, saving.job_gpus)

    def costs(self, in_background: bool) -> tuple[float | None, float]:
        """The staging and the slowdown, as a Strategy takes them."""
        if in_background and self.background:
            return self.background.staging_time, self.background.slowdown
        return None, 0.0

    @property
    def configured(self) -> Strategy:
        return as_configured(self.tiers, *self.costs(self.is_in_background))
