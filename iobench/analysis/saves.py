"""How long each tier's saves and restores took."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from iobench.results.measurement import Role, Span
from iobench.results.workload import Tier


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
