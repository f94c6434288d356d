"""Reads a sweep: where it stops gaining, and whether the storage would hold at the job's size."""

import contextlib
import math
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean

from iobench.analysis.job.guarantees import guarantee_text
from iobench.base.units import (
    counted,
    format_rate,
    parse_number,
    parse_rate,
    parse_share,
    parse_size,
    parse_time,
    sentence,
)
from iobench.results.costs import Guarantee
from iobench.results.summary import Point, Scaling
from iobench.results.workload import Workload

# Within this share of the best, a value is as good as the best.
_LEVEL = 0.95
# A projection's range reaches this share beyond the rates behind it.
_MARGIN = 0.05
# A point is near the ceiling from this share of the highest total on.
_NEAR_THE_TOP = 0.85
# Growth of the total, where 1 is in step with the GPUs. Below these, a loader's curve is flat and another's is bent.
_FLAT, _BENT = 0.15, 0.5
# A GPU's rate, or a request's size, has clearly fallen once it is below this share of what it was.
_CLEARLY_LOWER = 0.75
_OF_A_TOTAL = ("bandwidth-limit", "throttling", "throughput-decay")
_DEMAND = "read.demand_per_gpu"


def magnitudes(texts: Iterable[str]) -> dict[str, float] | None:
    """A varied key's values as numbers. None unless all are of one kind, such as sizes."""
    listed = list(texts)
    for parse in (parse_number, parse_size, parse_time, parse_rate, parse_share):
        with contextlib.suppress(ValueError):
            return {text: parse(text) for text in listed}
    return None


def plotted_metric(points: Sequence[Point], workload: Workload) -> str:
    only_saves = workload.saving and not workload.loader
    reads = any("read.throughput" in point.metrics for point in points)
    return "read.throughput" if reads and not only_saves else "write.throughput"


def _level(point: Point, metric: str) -> float:
    """What one GPU gets. Under a loader that is utilization, which a run's start and end do not blur."""
    return point.lasting_utilization if _DEMAND in point.metrics else point.metrics[metric] / point.gpus


def _measured(points: Sequence[Point], metric: str) -> list[Point]:
    return [point for point in points if point.status == "complete" and metric in point.metrics]


def knee(line: Sequence[Point], key: str, metric: str) -> Point | None:
    """Over GPUs, the last point at which each still gets its fill. Else the first that gains no more."""
    # Where iobench was the limit, the curve bends for a reason that is not the storage's.
    line = [point for point in _measured(line, metric) if point.finding != "client-bound"]
    if len(line) < 2:
        return None
    if key == "gpus":
        line = sorted(line, key=lambda point: point.gpus)
        best = max(_level(point, metric) for point in line)
        found = [point for point in line if _level(point, metric) >= _LEVEL * best][-1]
    else:
        best = max(point.metrics[metric] for point in line)
        found = next(point for point in line if point.metrics[metric] >= _LEVEL * best)
    return None if found is line[-1] else found


def _growth(point: Point, points: list[Point], metric: str) -> float:
    """How the total grew from the point before: 1 is in step with the GPUs, and 0 is not at all."""
    smaller = [other for other in points if other.gpus < point.gpus]
    if not smaller:
        return 1.0
    before = max(smaller, key=lambda other: other.gpus)
    return math.log(point.metrics[metric] / before.metrics[metric], point.gpus / before.gpus)


def _at_ceiling(points: list[Point], metric: str) -> list[Point]:
    """The points that the storage's total rate held back."""
    best, most = max(_level(point, metric) for point in points), max(point.metrics[metric] for point in points)
    held = [p for p in points if p.finding != "client-bound" and p.metrics[metric] >= _NEAR_THE_TOP * most]
    if _DEMAND in points[0].metrics:
        # Slow round trips starve any number of GPUs alike, and say nothing of a total.
        starved = [p for p in held if _level(p, metric) < _LEVEL * best]
        # A barrier makes one slow request stall more GPUs, so utilization can fall far below any total too.
        starved = [p for p in starved if p.finding in _OF_A_TOTAL or _growth(p, points, metric) < _FLAT]
        return starved or [p for p in held if p.finding == "bandwidth-limit" and len(held) > 1]
    bent = [p for p in held if _level(p, metric) < _CLEARLY_LOWER * best and _growth(p, points, metric) < _BENT]
    return [] if _requests_shrink(points, metric) else bent


def _requests_shrink(points: list[Point], metric: str) -> bool:
    """As when every GPU sends to every other. Round trips then cap the total just as a full link would."""
    operation, ordered = metric.partition(".")[0], sorted(points, key=lambda point: point.gpus)
    if any(f"{operation}.requests" not in point.metrics for point in points):
        return False
    before, last = (p.metrics[f"{operation}.bytes"] / p.metrics[f"{operation}.requests"] for p in ordered[-2:])
    return last < _CLEARLY_LOWER * before


def _why_no_ceiling(points: list[Point], metric: str) -> str:
    if any(point.finding == "client-bound" for point in points):
        return "iobench itself became the limit"
    if _DEMAND not in points[0].metrics and _requests_shrink(points, metric):
        return "requests shrank as GPUs were added, which can look like a ceiling"
    return "no ceiling showed"


def _rates_at_ceiling(held: list[Point], metric: str, workload: Workload) -> list[float]:
    """A run's mean rate understates a ceiling, for its last steps need no reads.

    Utilization overstates it, for its first batches come free. Where saves block, it says nothing of the reads.
    """
    rates = [point.metrics[metric] for point in held]
    if _DEMAND in held[0].metrics and not workload.saving:
        rates += [point.lasting_utilization * point.metrics[_DEMAND] * point.gpus for point in held]
    return rates


def _need(gpus: int, per_gpu: float, workload: Workload, guarantee: Guarantee) -> tuple[float | None, str]:
    """The total of the plotted metric that the job needs, and a sentence about it."""
    if workload.saving and not workload.loader:
        return guarantee.write_throughput, guarantee_text(guarantee, gpus)
    if guarantee.read_throughput:
        return guarantee.read_throughput, guarantee_text(guarantee, gpus)
    # A load that runs flat out has no need of its own.
    each, total = format_rate(per_gpu), format_rate(gpus * per_gpu)
    return gpus * per_gpu, f"To give {each} to each of {counted(gpus, 'GPU')}, the provider must guarantee {total}."


def project(
    points: Sequence[Point],
    metric: str,
    workload: Workload,
    job_gpus: int | None,
    hosts: int,
    guarantee: Guarantee | None = None,
    limit: float | None = None,
    busy_at: Callable[[float], float | None] = lambda rate: None,
) -> Scaling | None:
    """`guarantee` is for the job, or without one for the most GPUs that were measured.

    `limit` is the total that a probe reached, and `busy_at` gives the job's utilization on a total.
    """
    measured = _measured(points, metric)
    if len({point.gpus for point in measured}) < 2:
        return None
    demand = measured[0].metrics.get(_DEMAND)
    per_gpu = demand or max(point.metrics[metric] / point.gpus for point in measured)
    best = max(_level(point, metric) for point in measured)
    proven = max(point.gpus for point in measured if _level(point, metric) >= _LEVEL * best)
    gpus = job_gpus or max(point.gpus for point in measured)
    required, need = _need(gpus, per_gpu, workload, guarantee or Guarantee())
    found = Scaling(job_gpus=job_gpus, proven_gpus=proven, required_bandwidth=required)
    held = _at_ceiling(measured, metric)
    if not (held or limit):
        why = _why_no_ceiling(measured, metric)
        if demand and best < _LEVEL:
            found.proven_gpus = 0
            found.text = f"Scaling is unproven: no run kept the GPUs more than {best:.0%} busy. Mend that first. {need}"
        elif job_gpus and job_gpus <= proven:
            found.text = f"Measured up to {counted(proven, 'GPU')}, which covers the job. {sentence(why)}"
        else:
            found.text = f"Scaling is unproven beyond {counted(proven, 'GPU')}: {why}. {need}"
        return found
    rates = [limit] if limit else _rates_at_ceiling(held, metric, workload)
    found.ceiling = fmean(rates)
    estimates = (found.ceiling, min(rates) * (1 - _MARGIN), max(rates) * (1 + _MARGIN))
    stops = f"Throughput stops at {format_rate(found.ceiling)}."
    if not job_gpus:
        found.text = f"{stops} Set job.gpus for a projection."
        return found
    likely, least, most = (busy_at(rate) if demand else None for rate in estimates)
    if likely is not None:
        found.utilization, projection = likely, f"{counted(gpus, 'GPU')} would be {likely:.1%} busy"
        if least is not None and most is not None:
            found.utilization_range = (least, most)
            projection += f" ({least:.1%} to {most:.1%})"
    else:
        likely_rate, least_rate, most_rate = (format_rate(min(per_gpu, rate / gpus)) for rate in estimates)
        projection = f"each of {counted(gpus, 'GPU')} would get {likely_rate} ({least_rate} to {most_rate})"
    caveat = f"This takes the limit to be the storage's, and not the network of the {counted(hosts, 'host')} used."
    found.text = f"{stops} Projected from that, {projection}. {caveat} {need}"
    return found
