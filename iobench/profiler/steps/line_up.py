"""Lines the ranks up by step, to find how long each waited for another's data or save. Only durations are compared.

A wait inside a collective cannot be seen from Python, and looks like compute. But ranks that step together compute
alike, so what a rank seems to compute beyond the quickest is a wait, as far as another rank's stalls account for it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from iobench.results.host_profile import StepTable
from iobench.results.measured.timeline import Floats

# Ranks step together if their steps take the same time in all, within this share of it or the longest step.
_SAME_TIME = 0.02


@dataclass
class LinedUp:
    # For each rank, with its waits for others' data in `peer`, and those for others' saves in `saving`.
    tables: list[StepTable]
    is_in_lockstep: bool


def busy(table: StepTable) -> Floats:
    seconds: Floats = np.maximum(0.0, table["seconds"] - table["data"] - table["saving"] - table["peer"])
    return seconds


def _in_common(tables: Sequence[StepTable]) -> StepTable | None:
    """Ranks by the steps that all of them took, if they took those together."""
    lengths = [len(table) for table in tables]
    if len(tables) < 2:
        return None
    rows = np.stack([np.concatenate([table[: min(lengths) - 1], table[-1:]]) for table in tables])
    spans = rows["seconds"][:, :-1].sum(axis=1)
    if np.ptp(spans) > max(_SAME_TIME * spans.max(), rows["seconds"][:, :-1].max(initial=0.0)):
        return None
    # After the last step, a rank that has nothing to do is still held until the others are done.
    rows["seconds"][:, -1] = rows["seconds"][:, -1].max()
    return rows


def _accounted_for(excess: Floats, stalls: Floats) -> Floats:
    """As much of each step's excess as the other ranks have stalled for by then, and not yet been waited for."""
    owed, spare = np.cumsum(stalls.max(axis=0) - stalls, axis=1), np.cumsum(excess, axis=1)
    waited = spare + np.minimum.accumulate(np.minimum(0.0, owed - spare), axis=1)
    return np.diff(waited, axis=1, prepend=0.0)


def line_up(tables: Sequence[StepTable], may_step_together: bool = True) -> LinedUp:
    rows = _in_common(tables) if may_step_together else None
    if rows is None:
        return LinedUp(list(tables), False)
    excess = busy(rows) - busy(rows).min(axis=0)
    for_saves = _accounted_for(excess, rows["saving"])
    rows["peer"] += _accounted_for(excess - for_saves, rows["data"] + rows["peer"])
    rows["saving"] += for_saves
    # A rank with more data than the others takes its last steps alone.
    whole = [[some[:-1], table[len(some) - 1 : -1], some[-1:]] for some, table in zip(rows, tables, strict=True)]
    return LinedUp(list(map(np.concatenate, whole)), True)


def usual_steps(table: StepTable) -> StepTable:
    """Those with the usual number of batches. The others hold a validation, or end an epoch."""
    steps = table[:-1]
    counts, how_often = np.unique(steps["batches"], return_counts=True)
    usual: StepTable = steps[steps["batches"] == counts[how_often.argmax()]] if len(steps) else steps
    return usual
