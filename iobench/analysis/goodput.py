"""Goodput: the share of time that goes into work which no failure takes back.

Failures come at random, `mttf` apart on average. A share of them lose a node, and with it every copy on a
tier that does not survive that. The manual derives the formula.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

_SEARCH_ROUNDS, _SEARCH_POINTS = 6, 24
# A period of this many times the mean time to failure never ends, and its exponential would overflow.
_HOPELESS = 500
_SHORTEST_INTERVAL = 1e-3
# How many saves may lie between two drains: from 1 to about 10,000, each a quarter more than the last.
_DRAIN_STEPS = sorted({round(1.25**power) for power in range(42)})


@dataclass(frozen=True)
class Failures:
    mttf: float
    restart: float
    node_loss_share: float


@dataclass(frozen=True)
class TierTimes:
    name: str
    # From the first byte to the commit.
    write: float
    restore: float
    survives_node_loss: bool
    every: int = 1


@dataclass(frozen=True)
class Strategy:
    """Save to `first`. With `second`, drain every `second.every`th save there."""

    first: TierTimes
    second: TierTimes | None = None
    # For asynchronous saves, the copy to host memory, which is then all that blocks.
    staging: float | None = None

    @property
    def blocked(self) -> float:
        return self.first.write if self.staging is None else self.staging

    @property
    def shortest_interval(self) -> float:
        """Any shorter, and background saves or drains would not be done when the next is due."""
        background = 0.0 if self.staging is None else self.first.write
        return max(background, self.second.write / self.second.every - self.blocked if self.second else 0.0)


def goodput(strategy: Strategy, failures: Failures, interval: float) -> float:
    first, second, mttf = strategy.first, strategy.second, failures.mttf
    period = max(interval, strategy.shortest_interval) + strategy.blocked
    loss = 0.0 if first.survives_node_loss else failures.node_loss_share
    if (loss and not second) or period / mttf > _HOPELESS or not period:
        return 0.0
    in_background = 0.0 if strategy.staging is None else first.write

    def first_save(tier: TierTimes) -> float:
        """The chance that a restart from this tier reaches a committed save with no new failure."""
        return math.exp(-(failures.restart + tier.restore + period + in_background) / mttf)

    fails_in_period = -math.expm1(-period / mttf)
    if not loss or not second:
        return interval * first_save(first) / fails_in_period / mttf

    def recovers(tier: TierTimes) -> float:
        """The same chance, over as many restarts as come before a node is lost."""
        return first_save(tier) / (1 - (1 - first_save(tier)) * (1 - loss))

    # Between two node losses, only whole groups of `every` saves whose drain has ended count.
    goes_on = 1 - fails_in_period * (1 - (1 - loss) * recovers(first))
    groups = recovers(second) * goes_on ** (second.every - 1) / max(1e-300, 1 - goes_on**second.every)
    return interval * second.every * groups * math.exp(-loss * second.write / mttf) * loss / mttf


def best_interval(strategy: Strategy, failures: Failures) -> float:
    if not (strategy.first.survives_node_loss or strategy.second):
        # No interval helps against the loss of a node, so take the best against the other failures.
        failures = replace(failures, node_loss_share=0.0)
    low = max(strategy.shortest_interval, _SHORTEST_INTERVAL)
    high = max(2 * failures.mttf, 2 * low)
    for _ in range(_SEARCH_ROUNDS):
        grid = [low * (high / low) ** (point / _SEARCH_POINTS) for point in range(_SEARCH_POINTS + 1)]
        best = max(range(len(grid)), key=lambda point: goodput(strategy, failures, grid[point]))
        low, high = grid[max(0, best - 1)], grid[min(_SEARCH_POINTS, best + 1)]
    return (low + high) / 2


def as_configured(tiers: Sequence[TierTimes], staging: float | None) -> Strategy:
    """Tiers after the first one that survives a node's loss add nothing against these failures."""
    safe = next((index for index, tier in enumerate(tiers) if tier.survives_node_loss), 0)
    return Strategy(tiers[0], tiers[safe] if safe else None, staging)


def choices(tiers: Sequence[TierTimes], staging: float | None, failures: Failures) -> Iterator[Strategy]:
    """Each tier alone, and each node-local tier with each later safe one, draining as often as is best."""

    def best_goodput(strategy: Strategy) -> float:
        return goodput(strategy, failures, best_interval(strategy, failures))

    for index, first in enumerate(tiers):
        yield Strategy(first, None, staging)
        for second in tiers[index + 1 :]:
            if second.survives_node_loss and not first.survives_node_loss:
                pairs = (Strategy(first, replace(second, every=every), staging) for every in _DRAIN_STEPS)
                yield max(pairs, key=best_goodput)
