"""Whether iobench itself was the limit. It comes first, so that storage is never blamed for that."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from iobench.analysis import trends
from iobench.analysis.findings.case import NOTABLE, Case, Finding
from iobench.core.timeline import Floats, Timeline
from iobench.core.units import format_time

_SATURATED = 0.88
# Python code cannot use more than one core, and reaches less when threads pass the interpreter around.
_INTERPRETER_BOUND = 0.8
_SHORTEST_JUDGED = 0.5
_READ_METRICS = ("gpu.", "read.", "cache.", "mlperf.", "job.")
_WRITE_METRICS = ("gpu.", "write.", "checkpoint.", "tier.", "job.")


class Strain(NamedTuple):
    """How close to a CPU limit the client ran; 1 is at it."""

    level: float
    evidence: str


def _strain(case: Case, weights: Floats, in_flight_per_gpu: float) -> Strain:
    """The worst limit over the bins that `weights` stresses."""
    width = case.run.measurement.timeline.width
    weights = weights / max(weights.sum() * width, 1e-12)
    strains = [Strain(0.0, "")]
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
    slow_clients = {"s3fs", "aiofiles"} & {target.get("client") for target in case.run.targets.values()}
    first = "Use `client: native`, or give" if slow_clients else "Give"
    return Finding(
        "client-bound",
        "iobench was the limit, not the storage",
        f"While {when}, {strain.evidence} (event-loop lag p99 {format_time(lag)}). The storage may be faster.",
        f"{first} iobench more cores: raise `processes`, use more hosts, or simulate fewer GPUs on each.",
    )


def _background_doubts(case: Case) -> dict[str, tuple[str, Strain]]:
    """Saves, drains and restores that the client held back, by the metrics that they give. They stall no GPU."""
    doubts: dict[str, tuple[str, Strain]] = {}
    for index, name in enumerate(tier["name"] for tier in case.facts.get("tiers", [])):
        first = index == 0
        writes = [f"tier.{name}.durable", f"tier.{name}.write", "write.", *["checkpoint.durable"] * first]
        restores = [f"tier.{name}.restore", *["restore."] * first, *["read."] * (not case.has_loader)]
        for activity, metrics in (("save" if first else "drain", writes), ("restore", restores)):
            spans = case.run.spans(activity, name)
            long_enough = sum(span.seconds for span in spans) >= _SHORTEST_JUDGED
            if long_enough and (strain := _strain(case, case.run.coverage(spans), np.inf)).level >= 1:
                doubts |= dict.fromkeys(metrics, (f"the {activity} ran on {name}", strain))
    return doubts


def client_bound(case: Case) -> Finding | None:
    run = case.run
    in_flight = case.facts.get("readers") or case.facts.get("concurrency") or np.inf
    if not case.paced:
        strain = _strain(case, trends.measured_seconds(run, case.data_channels), in_flight)
        if strain.level < 1:
            return None
        finding = _finding(case, "moving data", strain)
        finding.fixed_severity, finding.doubts = "warning", ("",)
        return finding
    reading = _strain(case, run.measurement.timeline.total("waiting"), in_flight)
    if (null := case.probed("null")) is not None and 1 - null > 0.7 * (1 - case.fed_share):
        reading = Strain(1.0, f"the client could not keep up: with no I/O at all, utilization was only {null:.0%}")
    saving = _strain(case, run.coverage(run.spans("blocked")), np.inf)
    in_reads, in_saves = case.waiting >= NOTABLE and reading.level >= 1, case.saving >= NOTABLE and saving.level >= 1
    background = _background_doubts(case)
    if not (in_reads or in_saves):
        if not background:
            return None
        when, strain = next(iter(background.values()))
        finding = _finding(case, when, strain)
        finding.doubts = list(background)
        return finding
    finding = (
        _finding(case, "GPUs waited for data", reading)
        if in_reads
        else _finding(case, "saves blocked training", saving)
    )
    finding.waiting, finding.saving = case.waiting * in_reads, case.saving * in_saves
    finding.doubts = (*_READ_METRICS * in_reads, *_WRITE_METRICS * in_saves, *background)
    return finding
