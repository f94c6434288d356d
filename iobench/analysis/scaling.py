"""Reads a sweep: where it stops gaining, and whether the storage would hold at the job's size."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from iobench.core.units import counted, format_rate

Point = dict[str, Any]
# Within this share of the best, a value is as good as the best.
_LEVEL = 0.95
_MARGIN = 0.05
_FLAT, _BENT = 0.15, 0.5
_OF_A_TOTAL = ("bandwidth-limit", "throttling", "throughput-decay")


def plotted_metric(points: Sequence[Point]) -> str:
    saves_only = any("checkpoint.bytes" in p["metrics"] and "steps" not in p["metrics"] for p in points)
    reads = any("read.throughput" in point["metrics"] for point in points)
    return "read.throughput" if reads and not saves_only else "write.throughput"


def _level(point: Point, metric: str) -> float:
    """What one GPU gets. Under a loader that is utilization, which a run's start and end do not blur."""
    metrics = point["metrics"]
    return float(point["lasting_utilization"] if "read.demand_per_gpu" in metrics else metrics[metric] / point["gpus"])


def knee(line: Sequence[Point], key: str, metric: str) -> Point | None:
    """Over GPUs, the last point at which each still gets its fill. Else the first that gains no more."""
    line = [point for point in line if point["status"] == "complete" and metric in point["metrics"]]
    # Where iobench was the limit, the curve bends for a reason that is not the storage's.
    line = [point for point in line if point["finding"] != "client-bound"]
    if len(line) < 2:
        return None
    if key == "gpus":
        line = sorted(line, key=lambda point: point["gpus"])
        best = max(_level(point, metric) for point in line)
        found = [point for point in line if _level(point, metric) >= _LEVEL * best][-1]
    else:
        best = max(point["metrics"][metric] for point in line)
        found = next(point for point in line if point["metrics"][metric] >= _LEVEL * best)
    return None if found is line[-1] else found


def _growth(point: Point, points: list[Point], metric: str) -> float:
    """How the total grew from the point before: 1 is in step with the GPUs, and 0 is not at all."""
    before = max((p for p in points if p["gpus"] < point["gpus"]), key=lambda p: p["gpus"], default=None)
    if before is None:
        return 1.0
    return math.log(point["metrics"][metric] / before["metrics"][metric], point["gpus"] / before["gpus"])


def _at_ceiling(points: list[Point], metric: str) -> list[Point]:
    """The points that the storage's total rate held back."""
    best, most = max(_level(point, metric) for point in points), max(point["metrics"][metric] for point in points)
    held = [p for p in points if p["finding"] != "client-bound" and p["metrics"][metric] >= 0.85 * most]
    if "read.demand_per_gpu" in points[0]["metrics"]:
        # Slow round trips starve any number of GPUs alike, and say nothing of a total.
        starved = [p for p in held if _level(p, metric) < _LEVEL * best]
        # A barrier makes one slow request stall more GPUs, so utilization can fall far below any total too.
        starved = [p for p in starved if p["finding"] in _OF_A_TOTAL or _growth(p, points, metric) < _FLAT]
        return starved or [p for p in held if p["finding"] == "bandwidth-limit" and len(held) > 1]
    bent = [p for p in held if _level(p, metric) < 0.75 * best and _growth(p, points, metric) < _BENT]
    return [] if _requests_shrink(points, metric) else bent


def _requests_shrink(points: list[Point], metric: str) -> bool:
    """As a shuffle's do. Round trips then cap the total just as a full link would."""
    operation, ordered = metric.partition(".")[0], sorted(points, key=lambda point: point["gpus"])
    before, last = (p["metrics"][f"{operation}.bytes"] / p["metrics"][f"{operation}.requests"] for p in ordered[-2:])
    return bool(last < 0.75 * before)


def project(points: Sequence[Point], metric: str, job_gpus: int | None, hosts: int) -> dict[str, Any] | None:
    measured = [point for point in points if point["status"] == "complete" and metric in point["metrics"]]
    if len({point["gpus"] for point in measured}) < 2:
        return None
    demand = measured[0]["metrics"].get("read.demand_per_gpu")
    per_gpu = demand or max(point["metrics"][metric] / point["gpus"] for point in measured)
    best = max(_level(point, metric) for point in measured)
    proven = max(point["gpus"] for point in measured if _level(point, metric) >= _LEVEL * best)
    gpus = job_gpus or max(point["gpus"] for point in measured)
    found: dict[str, Any] = {"job_gpus": job_gpus, "proven_gpus": proven, "required_bandwidth": gpus * per_gpu}
    found |= {"ceiling": None, "utilization": None, "utilization_range": None}
    need = f"For {counted(gpus, 'GPU')}, the provider must guarantee {format_rate(gpus * per_gpu)} in all."
    if not (held := _at_ceiling(measured, metric)):
        why = (
            "iobench itself became the limit"
            if any(p["finding"] == "client-bound" for p in measured)
            else "requests shrank as GPUs were added, which can look like a ceiling"
            if not demand and _requests_shrink(measured, metric)
            else "no ceiling showed"
        )
        if demand and best < _LEVEL:
            text = f"Scaling is unproven: no run kept the GPUs more than {best:.0%} busy; mend that first."
            return found | {"proven_gpus": 0, "text": f"{text} {need}"}
        if job_gpus and job_gpus <= proven:
            return found | {"text": f"Measured up to {counted(proven, 'GPU')}, which covers the job; {why}."}
        return found | {"text": f"Scaling is unproven beyond {counted(proven, 'GPU')}: {why}. {need}"}
    # A run's mean rate understates a ceiling, for its last steps need no reads. Utilization overstates it,
    # for its first batches come free.
    rates = [point["metrics"][metric] for point in held]
    rates += [
        point["lasting_utilization"] * demand * point["gpus"]
        for point in held
        if demand and "checkpoint.bytes" not in point["metrics"]
    ]
    ceiling, low, high = fmean(rates), min(rates) * (1 - _MARGIN), max(rates) * (1 + _MARGIN)
    found["ceiling"] = ceiling
    text = f"Throughput stops at {format_rate(ceiling)}."
    if job_gpus and demand:
        likely, least, most = (min(best, rate / (gpus * demand)) for rate in (ceiling, low, high))
        found |= {"utilization": likely, "utilization_range": [least, most]}
        text += f" Projected from that, {counted(gpus, 'GPU')} would be {likely:.1%} busy ({least:.1%} to {most:.1%})."
    elif job_gpus:
        likely_rate, least_rate, most_rate = (format_rate(min(per_gpu, rate / gpus)) for rate in (ceiling, low, high))
        text += (
            f" Projected from that, each of {counted(gpus, 'GPU')} would get {likely_rate} ({least_rate} to "
            f"{most_rate})."
        )
    caveat = f"This takes the limit to be the storage's, and not the network of the {counted(hosts, 'host')} used."
    return found | {"text": f"{text} {caveat} {need}" if job_gpus else f"{text} Set job.gpus for a projection."}
