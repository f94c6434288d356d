"""`slow-endpoint`: one of a store's several endpoints is slow, or fails."""

from collections.abc import Mapping

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.ceilings import steady_loss
from iobench.analysis.diagnosis.finding import Finding
from iobench.analysis.hooks import Turn, in_turn
from iobench.base.units import format_time, some_of
from iobench.results.measured.measurement import FAILED_ATTEMPTS, Tally, merged

# A slow endpoint's attempts take this many times as long as a sound one's, at the median.
_SLOWER = 2.0
# In seconds. A client's own queues make endpoints differ this much by chance.
_CHANCE_DIFFERENCE = 0.002
_FEWEST_ATTEMPTS = 8
# An endpoint fails if this share of its attempts did, and this many times the share of the soundest one's.
_FAILING, _FAILS_MORE = 0.1, 5
_REMEDY = "Show the provider the figures of each endpoint. Until it is mended, leave it out of `target.endpoint`."


def _attempts(case: Case, operation: str) -> dict[str, Tally]:
    return {at: tally for (at, done), tally in sorted(case.run.measurement.endpoints.items()) if done == operation}


def _charge(finding: Finding, case: Case, operation: str, sound: Tally, extra_share: float) -> Finding:
    """`extra_share` of the time in these requests would be saved if all were like the `sound` ones."""
    if operation == "write" and case.run.workload.saving:
        finding.saving = case.saving * extra_share
    elif case.pace:
        finding.waiting = max(0.0, case.waiting_for_storage - steady_loss(case, sound)) if case.starved else 0.0
    else:
        finding.waiting = case.waiting_for_feed * extra_share
    # Whatever it cost this run, the provider should hear of it.
    finding.matters()
    return finding


def _slow(case: Case, operation: str) -> Finding | None:
    tallies = {at: tally for at, tally in _attempts(case, operation).items() if tally.requests >= _FEWEST_ATTEMPTS}
    typical = {at: tally.latency.quantile(0.5) for at, tally in tallies.items()}
    quickest = min(typical.values(), default=0.0)
    bar = max(_SLOWER * quickest, quickest + _CHANCE_DIFFERENCE)
    slow = [at for at, seconds in typical.items() if seconds >= bar]
    if not slow:
        return None
    theirs = merged(tallies[at] for at in slow)
    sound = merged(tally for at, tally in tallies.items() if at not in slow)
    slow_time, sound_time = theirs.latency.quantile(0.5), sound.latency.quantile(0.5)
    finding = Finding(
        "slow-endpoint",
        f"Requests are slow at {some_of(slow)}",
        f"A {operation} there took {format_time(slow_time)} at the median, against {format_time(sound_time)} at the "
        f"others. That was {theirs.requests:,} of {theirs.requests + sound.requests:,} {operation}s.",
        _REMEDY,
        # A kept request does not say where it went.
        explains=lambda request: request.operation == operation and request.latency > (slow_time + sound_time) / 2,
    )
    extra_seconds = max(0.0, theirs.seconds - theirs.requests * sound.mean_latency)
    # Without steps, the time of every operation makes up the run.
    in_all = merged([theirs, sound] if case.paced else case.run.measurement.endpoints.values())
    return _charge(finding, case, operation, sound, extra_seconds / in_all.seconds)


def _failed_shares(case: Case, failed: Mapping[str, Tally]) -> dict[str, float]:
    attempts: dict[str, int] = {}
    for (at, _), tally in case.run.measurement.endpoints.items():
        attempts[at] = attempts.get(at, 0) + tally.requests
    return {at: failed.get(at, Tally()).requests / count for at, count in attempts.items() if count >= _FEWEST_ATTEMPTS}


def _failing(case: Case) -> Finding | None:
    failed = _attempts(case, FAILED_ATTEMPTS)
    shares = _failed_shares(case, failed)
    bar = max(_FAILING, _FAILS_MORE * min(shares.values(), default=0.0))
    failing = sorted(at for at, share in shares.items() if share >= bar)
    if not (failing and case.feed.seconds):
        return None
    finding = Finding(
        "slow-endpoint",
        f"Requests fail at {some_of(failing)}",
        f"Up to {max(shares.values()):.0%} of the attempts there had to be sent again, against "
        f"{min(shares.values()):.0%} at the best endpoint.",
        _REMEDY,
    )
    sound = merged(_attempts(case, case.feed_operation).values())
    return _charge(finding, case, case.feed_operation, sound, max(0.0, 1 - sound.seconds / case.feed.seconds))


@in_turn(Turn.SOME_ENDPOINTS)
def slow_endpoint(case: Case) -> Finding | None:
    return _failing(case) or _slow(case, "read") or _slow(case, "write")
