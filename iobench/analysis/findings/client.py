"""`client-bound`: whether iobench itself was the limit. It comes first, so that storage is never blamed for that."""

import math
from collections import defaultdict

from iobench.analysis.diagnosis.case import SAVE_ROLES, Case
from iobench.analysis.diagnosis.finding import NOTABLE, Finding
from iobench.analysis.diagnosis.kinds import ClientBound
from iobench.analysis.diagnosis.pauses import paused
from iobench.analysis.hooks import Turn, in_turn
from iobench.analysis.metrics import trends
from iobench.analysis.metrics.client_load import ClientLoad, client_load_over
from iobench.analysis.metrics.pace import LoaderPace
from iobench.base.units import format_time
from iobench.results.measured.measurement import Role, Span
from iobench.results.measured.timeline import Floats

# CPU use is sampled twenty times a second, so shorter work has too few samples.
_SHORTEST_JUDGED = 0.5
# If this much of the stall remains with no I/O at all, the storage is not its cause.
_MOST_OF_THE_STALL = 0.7
# Below this share of the stall, iobench's own work is a footnote, and a miss is still the storage's.
_MUCH_OF_THE_STALL = 0.25
_EVERY_METRIC = ("",)
# In seconds. The event loop's timers are no finer, so it may refill a queue this late at any time.
_TIMER_GRAIN = 0.002
CLIENT_TITLE = "iobench was the limit, not the storage"


def _client_load(
    case: Case, weights: Floats, in_flight_per_gpu: float = math.inf, library: str | None = None
) -> ClientLoad:
    """Work that imitates a `library` waits for its modelled CPU time, which is not iobench's, even with no I/O."""
    if case.run.does_no_io and not library:
        return ClientLoad(1.0, "the target did no I/O at all")
    return client_load_over(case.run, weights, in_flight_per_gpu)


def _client_load_of_saving(case: Case, spans: list[Span]) -> ClientLoad:
    saving = case.run.workload.saving
    return _client_load(case, case.run.coverage(spans), library=saving.library if saving else None)


def more_cores(case: Case) -> str:
    """The remedy, with only the ways that are open."""
    run, workers = case.run, case.run.measurement.workers
    ways = []
    if {"s3fs", "aiofiles"} & {target.client for target in run.targets.values()}:
        ways.append("set `target.client: native`")
    cores = sum({worker.host: worker.cores for worker in workers}.values())
    if len(workers) < min(cores, run.gpus * min(_in_flight(case), run.workload.in_flight or 1)):
        ways.append("raise `processes`")
    if run.gpus > len(set(run.hosts)):
        ways.append("spread the GPUs over more hosts")
    return f"Give iobench more CPU: {', or '.join([*ways, 'use a host with more or faster cores'])}."


def _finding(case: Case, when: str, client_load: ClientLoad) -> Finding:
    lag = case.metrics.get("client.loop_lag_p99", 0.0)
    evidence = f"While {when}, {client_load.evidence} (event-loop lag p99 {format_time(lag)})."
    if not case.run.does_no_io:
        evidence += " The storage may be faster."
    return ClientBound(CLIENT_TITLE, evidence, more_cores(case))


def _in_flight(case: Case) -> float:
    """The most threads that a GPU can keep busy."""
    return 1 if case.run.has_queues else case.run.workload.in_flight or math.inf


def _while_moving_data(case: Case) -> Finding | None:
    weights = trends.measured_seconds(case.run, case.feed_flows)
    client_load = _client_load(case, weights, _in_flight(case), case.run.workload.library)
    if not client_load.is_at_limit:
        return None
    finding = _finding(case, "moving data", client_load)
    finding.fixed_severity, finding.doubts, finding.closes_case = "warning", _EVERY_METRIC, True
    return finding


def _too_slow_a_loader(case: Case, pace: LoaderPace) -> ClientLoad | None:
    without_io = pace.fed_without_io
    if without_io is not None and 1 - without_io > _MOST_OF_THE_STALL * (1 - pace.fed_share):
        return ClientLoad(1.0, f"it could not keep up: with no I/O at all, utilization was only {without_io:.0%}")
    # Requests that took less time in all than the GPUs waited cannot be why they waited.
    is_brief = pace.reads.seconds < _MOST_OF_THE_STALL * case.times.waiting
    ahead = max(pace.queue_seconds, pace.loader.step_time)
    if (
        "client.cpu_time" in case.metrics
        and pace.reads.bytes
        and ahead < _TIMER_GRAIN
        and (is_brief or pace.load() < 1)
    ):
        return ClientLoad(1.0, f"it could not refill a queue that lasts for only {format_time(ahead)} in time")
    return None


def _while_waiting(case: Case) -> Finding | None:
    client_load = _client_load(case, case.run.measurement.timeline.total("waiting"), _in_flight(case))
    if case.pace and not client_load.is_at_limit:
        client_load = _too_slow_a_loader(case, case.pace) or client_load
    if case.waiting < NOTABLE or not client_load.is_at_limit:
        return None
    finding = _finding(case, "GPUs waited for data", client_load)
    finding.waiting = case.waiting * (1 - case.whereabouts.elsewhere if case.run.does_no_io else 1)
    if finding.waiting < NOTABLE:
        return None
    # Without a loader, steps wait for writes too.
    transfers = ["read."] if case.pace else ["read.", "write."]
    finding.doubts = ["gpu.", *transfers, "cache.", "job.", *case.own_metrics_beside_saves()]
    return finding


def _around_requests(case: Case) -> Finding | None:
    share = case.whereabouts.in_iobench
    if case.waiting * share < NOTABLE:
        return None
    rates = ["read.throughput", "write.throughput", "read.requests_per_second", "write.requests_per_second"]
    return ClientBound(
        "iobench's own work holds up the steps",
        f"For {share:.0%} of the time that steps were held up, iobench was making or checking bytes, or passing "
        "requests between its threads. That part of the stall is not the storage's.",
        more_cores(case),
        case.waiting * share,
        doubts=["gpu.", "job.", *rates, *case.own_metrics_beside_saves()] if share >= _MUCH_OF_THE_STALL else [],
    )


def _while_saves_block(case: Case) -> Finding | None:
    run = case.run
    client_load = _client_load_of_saving(case, run.spans(Role.BLOCKED))
    only_stages = run.does_no_io and run.workload.saving and run.workload.saving.staging_time is not None
    if case.saving < NOTABLE or not client_load.is_at_limit or only_stages:
        return None
    finding = _finding(case, "saves blocked training", client_load)
    finding.saving = case.saving
    finding.doubts = ["gpu.", "write.", "job.", *case.own_metrics_over(run.spans(*SAVE_ROLES))]
    return finding


def _in_the_background(case: Case) -> list[Finding]:
    """Saves, drains and restores that the client held back. They stall no GPU, but their times are in doubt."""
    alike: defaultdict[tuple[Role, str], list[Span]] = defaultdict(list)
    for span in case.run.spans(Role.SAVE, Role.DRAIN, Role.RESTORE):
        alike[span.role, span.place].append(span)
    findings = []
    for (role, place), spans in alike.items():
        client_load = _client_load_of_saving(case, spans)
        if client_load.is_at_limit and sum(span.seconds for span in spans) >= _SHORTEST_JUDGED:
            doubts = case.own_metrics_over(spans)
            if role is not Role.RESTORE:
                doubts.append("write.")
            elif not case.pace:
                doubts.append("read.")
            findings.append(_finding(case, f"the {role} ran on {place}", client_load))
            findings[-1].doubts = doubts
    return findings


@in_turn(Turn.CLIENT)
def client_bound(case: Case) -> Finding | None:
    if case.run.workload.varies_load:
        return None
    if case.paced:
        strained = [_while_waiting(case) or _around_requests(case), _while_saves_block(case), *_in_the_background(case)]
    else:
        strained = [_while_moving_data(case)]
    pause = paused(case)
    found = sorted(filter(None, [*strained, pause]), key=lambda finding: (not finding.closes_case, -finding.lost))
    if not found:
        return None
    first = found[0]
    if pause and pause is not first:
        first.evidence += f" {pause.evidence}"
        first.explains = pause.explains
    first.waiting = sum(finding.waiting for finding in found)
    first.saving = sum(finding.saving for finding in found)
    first.doubts = list(dict.fromkeys(name for finding in found for name in finding.doubts))
    return first
