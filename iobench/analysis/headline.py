"""The sentences that any run's report can open with. Cold and warm epochs are never blended."""

from collections.abc import Mapping

from iobench.analysis.metrics.catalogue import COLD, warmth_label, warmths
from iobench.base.units import counted, format_rate, format_share, format_size

NOTHING_MEASURED = "Nothing was measured."
# How a profile's headline says that it saw only the host's waits, during which a GPU may have worked.
AT_LEAST_BUSY = "busy at least"


def _busy(metrics: Mapping[str, float], prefix: str) -> str:
    need, got = metrics.get("read.demand_per_gpu"), metrics.get(f"{prefix}read.throughput_per_gpu")
    busy = f"busy {format_share(metrics[f'{prefix}gpu.utilization'])} of the time."
    return f"{busy} Each needed {format_rate(need)} and got {format_rate(got)}." if need and got else busy


def _flat_out(metrics: Mapping[str, float], prefix: str) -> str:
    moved = [
        f"{verb} {format_rate(metrics[f'{prefix}{operation}.throughput'])} "
        f"({format_rate(metrics[f'{prefix}{operation}.throughput_per_gpu'])} a GPU)"
        for operation, verb in (("read", "read"), ("write", "wrote"))
        if f"{prefix}{operation}.throughput" in metrics
    ]
    return f"{' and '.join(moved) or 'moved no data'}."


def _mapped(metrics: Mapping[str, float]) -> list[str]:
    if not metrics.get("read.page_faults"):
        return []
    found = "What page faults fetched from the storage is not known here."
    if fetched := metrics.get("read.fetched_bytes"):
        found = f"Page faults fetched {format_size(fetched)}, for reads of {format_size(metrics['read.bytes'])}."
    if "read.read_ahead" in metrics:
        found += f" The mount's read-ahead is {format_size(metrics['read.read_ahead'])}."
    return [found]


def measured_anything(metrics: Mapping[str, float]) -> bool:
    return any(value for name, value in metrics.items() if name.endswith(".requests"))


def general_headline(metrics: Mapping[str, float], gpus: int, may_be_cached: bool = False) -> list[str]:
    lines, verb = [], "was" if gpus == 1 else "were"
    for prefix in warmths(metrics):
        label = f"{warmth_label(prefix)}: " if prefix else ""
        if may_be_cached and prefix == COLD:
            label = "First epoch, which may not have been cold: "
        outcome = f"{verb} {_busy(metrics, prefix)}" if metrics.get("gpu.utilization") else _flat_out(metrics, prefix)
        lines.append(f"{label}{counted(gpus, 'GPU')} {outcome}")
    return lines + _mapped(metrics)
