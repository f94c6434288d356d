"""`client-bound`: whether iobench itself was the limit. It comes first, so that storage is never blamed for that."""

import math
from collections import defaultdict
from typing import NamedTuple

from iobench.analysis import trends
from iobench.analysis.case import NOTABLE, SAVE_ROLES, Case, Finding
from iobench.analysis.meaning import Turn, in_turn
from iobench.analysis.pace import NO_IO
from iobench.base.units import format_time
from iobench.results.measurement import Role, Span
from iobench.results.timeline import Floats, Timeline

# The share of a core from which work queues for it.
_SATURATED = 0.88
# Python code cannot use more than one core, and reaches less when threads pass the interpreter around.
_INTERPRETER_BOUND = 0.8
# CPU use is sampled twenty times a second, so shorter work has too few samples.
_SHORTEST_JUDGED = 0.5
# If this much of the stall remains with no I/O at all, the storage is not its cause.
_MOST_OF_THE_STALL = 0.7
# Below this share of the stall, iobench's own work is a footnote, and a miss is still the storage's.
_MUCH_OF_THE_STALL = 0.25
_EVERY_METRIC = ("",)


class Strain(NamedTuple):
    """How close to a CPU limit the client ran; 1 is at it."""

    level: float
    evidence: str

    @property
    def is_at_limit(self) -> bool:
        return self.level >= 1


def _strain(case: Case, weights: Floats, in_flight_per_gpu: float = math.inf) -> Strain:
    """The worst limit over the bins that `weights` stresses."""
    width, strains = case.run.measurement.timeline.width, [Strain(0.0, "")]
    if not weights.any():
        return strains[0]
    weights = weights / (weights.sum() * width)
    on_host: defaultdict[str, list[tuple[float, int]]] = defaultdict(list)
    for worker in case.run.measurement.workers:
        load = Timeline(range(1))
        load.width = width
        load.merge(worker.load)
        cpu, user, loop, queued = (
            float(load.total(name) @ weights) for name in ("cpu", "user_cpu", "loop_cpu", "loop_queued")
        )
        on_host[worker.host].append((cpu, worker.cores))
        in_flight = max(1.0, in_flight_per_gpu * len(worker.gpus) / worker.parts)
        used = f"a worker on {worker.host} used {cpu:.0%} of a core"
        strains += [
            Strain((loop + queued) / _SATURATED, f"{used}, and waited {queued:.0%} of the time for one"),
            Strain(user / _INTERPRETER_BOUND, used),
            Strain(cpu / (_SATURATED * min(worker.cores, in_flight)), used),
        ]
    for host, workers in on_host.items():
        cpu, cores = sum(cpu for cpu, _ in workers), max(cores for _, cores in workers)
        strains.append(Strain(cpu / (_SATURATED * cores), f"the workers on {host} used {cpu:.1f} of its {cores} cores"))
    return max(strains)


def _finding(case: Case, when: str, strain: Strain) -> Finding:
    lag = case.metrics.get("client.loop_lag_p99", 0.0)
    slow_clients = {"s3fs", "aiofiles"} & {target.client for target in case.run.targets.values()}
    first = "Use `client: native`, or give" if slow_clients else "Give"
    return Finding(
        "client-bound",
        "iobench was the limit, not the storage",
        f"While {when}, {strain.evidence} (event-loop lag p99 {format_time(lag)}). The storage may be faster.",
        f"{first} iobench more cores: raise `processes`, use more hosts, or simulate fewer GPUs on each.",
    )


def _in_flight(case: Case) -> float:
    return case.run.workload.in_flight or math.inf


def _while_moving_data(case: Case) -> Finding | None:
    strain = _strain(case, trends.measured_seconds(case.run, case.feed_flows), _in_flight(case))
    if not strain.is_at_limit:
        return None
    finding = _finding(case, "moving data", strain)
    finding.fixed_severity, finding.doubts, finding.closes_case = "warning", _EVERY_METRIC, True
    return finding


def _while_waiting(case: Case) -> Finding | None:
    strain = _strain(case, case.run.measurement.timeline.total("waiting"), _in_flight(case))
    if case.pace:
        without_io = case.pace.probed(NO_IO)
        if without_io is not None and 1 - without_io > _MOST_OF_THE_STALL * (1 - case.pace.fed_share):
            evidence = f"the client could not keep up: with no I/O at all, utilization was only {without_io:.0%}"
            strain = Strain(1.0, evidence)
    if case.waiting < NOTABLE or not strain.is_at_limit:
        return None
    finding = _finding(case, "GPUs waited for data", strain)
    finding.waiting = case.waiting
    # Without a loader, steps wait for writes too.
    transfers = ["read."] if case.pace else ["read.", "write."]
    finding.doubts = ["gpu.", *transfers, "cache.", "job.", *case.own_metrics_beside_saves()]
    return finding


def _around_requests(case: Case) -> Finding | None:
    share = case.whereabouts.in_iobench
    if case.waiting * share < NOTABLE:
        return None
    rates = ["read.throughput", "write.throughput", "read.requests_per_second", "write.requests_per_second"]
    return Finding(
        "client-bound",
        "iobench's own work holds up the steps",
        f"For {share:.0%} of the time that steps were held up, iobench was making or checking bytes, or passing "
        "requests between its threads. That part of the stall is not the storage's.",
        "Give each GPU a core of its own: raise `processes`, use more hosts, or simulate fewer GPUs on each.",
        case.waiting * share,
        doubts=["gpu.", "job.", *rates, *case.own_metrics_beside_saves()] if share >= _MUCH_OF_THE_STALL else [],
    )


def _while_saves_block(case: Case) -> Finding | None:
    run = case.run
    strain = _strain(case, run.coverage(run.spans(Role.BLOCKED)))
    if case.saving < NOTABLE or not strain.is_at_limit:
        return None
    finding = _finding(case, "saves blocked training", strain)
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
        strain = _strain(case, case.run.coverage(spans))
        if strain.is_at_limit and sum(span.seconds for span in spans) >= _SHORTEST_JUDGED:
            doubts = case.own_metrics_over(spans)
            if role is not Role.RESTORE:
                doubts.append("write.")
            elif not case.pace:
                doubts.append("read.")
            findings.append(_finding(case, f"the {role} ran on {place}", strain))
            findings[-1].doubts = doubts
    return findings


@in_turn(Turn.CLIENT)
def client_bound(case: Case) -> Finding | None:
    if not case.paced:
        return _while_moving_data(case)
    in_waiting = _while_waiting(case) or _around_requests(case)
    found = list(filter(None, [in_waiting, _while_saves_block(case), *_in_the_background(case)]))
    if not found:
        return None
    first = found[0]
    first.saving = sum(finding.saving for finding in found)
    first.doubts = list(dict.fromkeys(name for finding in found for name in finding.doubts))
    return first
