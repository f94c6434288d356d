"""Goodput: the share of time that goes into work which no failure takes back.

Failures come at random, `mttf` apart on average. A share of them lose a node, and with it every copy on a
tier that does not survive that. The manual derives the formula.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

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
    # What a save takes beyond `write`, and a drain does not.
    planning: float = 0.0
    # Copies on other hosts, and the time that one takes.
    replicas: int = 0
    copy: float = 0.0

    @property
    def on_peers(self) -> "TierTimes":
        """Its replicas, as a safe tier behind it. A new node must first fetch the lost one's shards."""
        return TierTimes(self.name, self.replicas * self.copy, self.restore + self.copy, True, replicas=self.replicas)


@dataclass(frozen=True)
class Strategy:
    """Save to `first`. With `second`, drain every `second.every`th save there."""

    first: TierTimes
    second: TierTimes | None = None
    # For asynchronous saves, the copy to host memory, which is then all that blocks.
    staging: float | None = None
    # The share of their speed that steps lose while an asynchronous save runs.
    slowdown: float = 0.0
    # Further tiers that saves are copied to. They add no safety, but must keep up.
    others: tuple[TierTimes, ...] = ()

    @property
    def save(self) -> float:
        return self.first.write + self.first.planning

    @property
    def blocked(self) -> float:
        return self.save if self.staging is None else self.staging

    @property
    def in_background(self) -> float:
        return 0.0 if self.staging is None else self.save

    @property
    def slowed(self) -> float:
        """The compute time that one save takes from the steps beside it."""
        return self.slowdown * self.in_background

    @property
    def shortest_interval(self) -> float:
        """Any shorter, and background saves or drains would not be done when the next is due."""
        behind = filter(None, (self.second, *self.others))
        drains = (tier.write / tier.every - self.blocked for tier in behind)
        return max([self.in_background, *drains]) - self.slowed

    def period(self, interval: float) -> float:
        """From one save to the next, with `interval` of compute in between."""
        return max(interval, self.shortest_interval) + self.slowed + self.blocked


def goodput(strategy: Strategy, failures: Failures, interval: float) -> float:
    first, second, mttf = strategy.first, strategy.second, failures.mttf
    period = strategy.period(interval)
    loss = 0.0 if first.survives_node_loss else failures.node_loss_share
    if (loss and not second) or period / mttf > _HOPELESS or not period:
        return 0.0
    # After a restart, there is no earlier save to slow the steps or to wait for.
    until_first_commit = interval + strategy.blocked + strategy.in_background

    def first_save(tier: TierTimes) -> float:
        """The chance that a restart from this tier reaches a committed save with no new failure."""
        return math.exp(-(failures.restart + tier.restore + until_first_commit) / mttf)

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


def restarting(strategy: Strategy, failures: Failures) -> float:
    """The share of the time in restarts and restores, which is the chance that the last failure was so recent."""

    def from_tier(tier: TierTimes) -> float:
        return -math.expm1(-(failures.restart + tier.restore) / failures.mttf)

    loss = failures.node_loss_share if strategy.second else 0.0
    return (1 - loss) * from_tier(strategy.first) + loss * from_tier(strategy.second or strategy.first)


# The designs, the needs and the costs all ask about the same few strategies.
@lru_cache(maxsize=1024)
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


def best_goodput(strategy: Strategy, failures: Failures) -> float:
    return goodput(strategy, failures, best_interval(strategy, failures))


def as_configured(tiers: Sequence[TierTimes], staging: float | None, slowdown: float) -> Strategy:
    """A lost node is made good from whichever safe copy is the first to be complete."""
    first, *later = tiers
    behind = [first.on_peers, *later] if first.replicas else later
    safe = [] if first.survives_node_loss else [tier for tier in behind if tier.survives_node_loss]
    second = min(safe, key=lambda tier: (tier.every, tier.write), default=None)
    return Strategy(first, second, staging, slowdown, tuple(tier for tier in behind if tier is not second))


def choices(
    tiers: Sequence[TierTimes], staging: float | None, slowdown: float, failures: Failures
) -> Iterator[Strategy]:
    """Each tier alone. Each node-local one with its replicas, and with each later safe one at the best drain rate."""
    for index, first in enumerate(tiers):
        alone = Strategy(first, None, staging, slowdown)
        yield alone
        if first.replicas:
            yield replace(alone, second=first.on_peers)
        for second in tiers[index + 1 :]:
            if second.survives_node_loss and not first.survives_node_loss:
                pairs = (replace(alone, second=replace(second, every=every)) for every in _DRAIN_STEPS)
                yield max(pairs, key=partial(best_goodput, failures=failures))
