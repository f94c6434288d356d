"""The tables of a report, each made from a part of a summary. One with no rows is left out."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from iobench.analysis.catalogue import FILE_PHASES, format_metric, metric_named
from iobench.core.result import Summary
from iobench.core.units import counted, format_rate, format_share, format_size, format_time
from iobench.reports import verdict
from iobench.reports.document import Badge, Cell, Finding, Table

Metrics = Mapping[str, float]
TONES = {
    **dict.fromkeys(("pass", "complete"), "good"),
    **dict.fromkeys(("fail", "failed", "critical"), "bad"),
    **dict.fromkeys(("inconclusive", "interrupted", "warning"), "doubt"),
}
_MOST_ROWS = 12
_TRANSFER = {
    "Bytes": "bytes",
    "Requests": "requests",
    "Throughput": "throughput",
    "Worst GPU": "throughput_worst_gpu",
    "p50": "latency_p50",
    "p99": "latency_p99",
    "Slowest": "latency_max",
}
_EPOCH = {
    "GPUs busy": "gpu.utilization",
    "Throughput": "read.throughput",
    "p50": "read.latency_p50",
    "p99": "read.latency_p99",
    "Cache hits": "cache.hit_ratio",
    "From origin": "cache.origin_bytes",
    "In RAM at start": "page_cache.resident_share",
}


def badge(word: str) -> Badge:
    return Badge(word, TONES.get(word, "plain"))


def shown(name: str, value: float | None) -> str:
    return "–" if value is None else format_metric(name, value)


def labelled(name: str) -> str:
    """A metric's name, marked if it is not a measurement."""
    return f"{name} (modelled)" if (metric := metric_named(name)) and metric.modelled else name


def stages(metrics: Metrics) -> list[str]:
    """The prefixes under which to report reads, so that cold and warm are never blended."""
    return [stage for stage in ("cold.", "warm.") if f"{stage}read.throughput" in metrics] or [""]


def grid(corner: str, columns: Mapping[str, str], rows: Iterable[tuple[str, str, Metrics]]) -> Table:
    """Each row is a label, a prefix for the columns' metric names, and metrics. Empty columns are dropped."""
    listed = list(rows)
    used = {title: key for title, key in columns.items() if any(prefix + key in own for _, prefix, own in listed)}
    cells = [
        [label, *(shown(prefix + key, own.get(prefix + key)) for key in used.values())] for label, prefix, own in listed
    ]
    return Table([corner, *used], cells if used else [])


def findings(listed: Iterable[dict[str, Any]]) -> list[Finding]:
    return [
        Finding(
            badge(one["severity"]),
            one["id"],
            one.get("title") or one["id"],
            verdict.cost_text(one),
            one["evidence"],
            one["remedy"],
        )
        for one in listed
    ]


def spread(check: Mapping[str, Any]) -> str:
    values, name = check.get("values") or [], check["metric"]
    return f"{shown(name, min(values))} to {shown(name, max(values))}" if len(values) > 1 else "–"


def checks(listed: Sequence[dict[str, Any]]) -> Table:
    columns: dict[str, list[Any]] = {
        "Test": [check.get("test") or "" for check in listed],
        "Metric": [labelled(check["metric"]) for check in listed],
        "Required": [check["require"] for check in listed],
        "Value": [shown(check["metric"], check["value"]) for check in listed],
        "Spread": [spread(check) for check in listed],
        "Verdict": [badge(check["verdict"]) for check in listed],
        "Reason": [check.get("reason") or "" for check in listed],
    }
    used = {title: cells for title, cells in columns.items() if title == "Value" or set(cells) - {"", "–"}}
    note = "The value is the median of the repeats, and the spread their range." if "Spread" in used else None
    return Table(list(used), list(zip(*used.values(), strict=True)), note)


def tally(listed: Sequence[dict[str, Any]], noun: str) -> str:
    counts = Counter(check["verdict"] for check in listed)
    others = (("fail", "failed"), ("inconclusive", "inconclusive"))
    parts = [f"{counts['pass']} of {counted(len(listed), noun)} held"]
    return "; ".join(parts + [f"{counts[key]} {word}" for key, word in others if counts[key]]) + "."


def transfers(metrics: Metrics) -> Table:
    kinds = [*(f"{stage}read" for stage in stages(metrics)), "write"]
    rows = [(kind.replace(".", " ").capitalize(), f"{kind}.", metrics) for kind in kinds]
    table = grid("", _TRANSFER, (row for row in rows if metrics.get(f"{row[1]}requests")))
    table.note = "Throughput is bytes over the time in which their phase was under way."
    if metrics.get("requests.retries") or metrics.get("requests.errors"):
        table.note += (
            f" {counted(int(metrics.get('requests.retries', 0)), 'attempt')} had to be sent again, and "
            f"{counted(int(metrics.get('requests.errors', 0)), 'request')} failed for good."
        )
    return table


def file_phases(metrics: Metrics) -> Table:
    rows = ((phase, f"files.{phase}_", metrics) for phase in FILE_PHASES)
    return grid("Phase", {"Time": "time", "Rate": "rate"}, rows)


def tiers(summary: Summary) -> Table:
    columns = {
        "Committed after": "durable_time",
        "Written at": "write_throughput",
        "Restore": "restore_time",
        "Read at": "restore_throughput",
    }
    names = [tier["name"] for tier in summary.get("facts", {}).get("tiers", [])]
    table = grid("Tier", columns, ((name, f"tier.{name}.", summary["metrics"]) for name in names))
    table.note = "Means over saves, each timed to the slowest GPU. “Committed after” counts from the start of the save."
    return table


def choices(goodput: Mapping[str, Any]) -> Table:
    rows = [
        [verdict.choice_text(choice), format_time(choice["blocked_time"]), format_share(choice["goodput"])]
        for choice in goodput["choices"]
    ]
    return Table(["Tier choice, best first", "Blocked per save", "Goodput"], rows)


def cold_and_warm(metrics: Metrics) -> Table:
    cached = [stage for stage in stages(metrics) if stage or "cache.hit_ratio" in metrics]
    return grid("", _EPOCH, ((stage[:-1].capitalize() or "Whole run", stage, metrics) for stage in cached))


def epochs(listed: Sequence[dict[str, Any]]) -> Table:
    kept = listed if len(listed) <= _MOST_ROWS else [*listed[: _MOST_ROWS - 2], *listed[-2:]]
    rows = (
        (f"{one['epoch'] + 1}{' and later' if one.get('includes_later_epochs') else ''}", "", one["metrics"])
        for one in (kept if len(listed) > 1 else [])
    )
    table = grid("Epoch", _EPOCH, rows)
    if len(kept) < len(listed):
        table.note = "These are the first and the last epochs; summary.json has the others."
    return table


def slowest_gpus(per_gpu: Sequence[dict[str, Any]]) -> Table:
    stalled = [gpu for gpu in per_gpu if gpu["metrics"].get("gpu.data_stall", 0) >= 0.0005]
    worst = sorted(stalled, key=lambda gpu: -gpu["metrics"]["gpu.data_stall"])[:5]
    columns = {"Own data stall": "gpu.data_stall", "Throughput": "read.throughput", "p99": "read.latency_p99"}
    rows = ((f"GPU {gpu['rank']} on {gpu['host']}", "", gpu["metrics"]) for gpu in worst)
    return grid("Most stalled, over the whole run", columns, rows if len(per_gpu) > 1 else ())


def probes(summary: Summary) -> Table:
    listed = summary.get("probes") or []
    columns = {title: _EPOCH[title] for title in ("GPUs busy", "Throughput", "p50", "p99")}
    rows = [
        (
            one["setting"].replace("`", "") + (f" (cut short: {one['problem']})" if one["problem"] else ""),
            "",
            one["metrics"],
        )
        for one in listed
    ]
    table = grid("Experiment", columns, [("The run itself", "", summary["metrics"]), *rows] if rows else ())
    table.note = "Each probe is a short follow-up with one setting changed. None is part of the run's own figures."
    return table


def all_metrics(metrics: Metrics) -> Table:
    """In two columns of pairs, to save paper."""
    pairs = [(labelled(name), shown(name, value)) for name, value in sorted(metrics.items())]
    half = (len(pairs) + 1) // 2
    rows = [[*left, *right] for left, right in zip(pairs[:half], [*pairs[half:], ("", "")], strict=False)]
    return Table(["Metric", "Value", "Metric", "Value"], rows)


def _setting(key: str, value: Any) -> str:
    name = key.rsplit(".", 1)[-1]
    if isinstance(value, int | float) and not isinstance(value, bool):
        # A rounded figure is for reading. Where it is not exact, the exact one follows, so the run can be repeated.
        if ("size" in name.split("_") and name != "batch_size") or name == "capacity":
            return format_size(value) if _is_round(value) else f"{format_size(value)} ({value:,} bytes)"
        if name.endswith("_rate"):
            return format_rate(value)
        if name in ("interval", "duration", "timeout", "mttf", "restart") or "time" in name.split("_"):
            return f"{value:g} s"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _is_round(size: float) -> bool:
    while size >= 1000 and size % 1024 == 0:
        size //= 1024
    return size < 1000


def _leaves(value: Any, key: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _leaves(item, f"{key}.{name}" if key else str(name))
    elif value is not None and value != []:
        yield key, value


def settings(mapping: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}: {_setting(key, value)}" for key, value in _leaves(dict(mapping), ""))


def pattern(resolved: Mapping[str, Any] | None, varied: Sequence[str] = ()) -> Table:
    """Plain keys share one row, and each nested section has its own."""
    nested = {key: value for key, value in (resolved or {}).items() if isinstance(value, dict)}
    nested |= {
        f"{key}.{index}": item
        for key, value in (resolved or {}).items()
        if isinstance(value, list)
        for index, item in enumerate(value)
        if isinstance(item, dict)
    }
    groups = {key.split(".")[0] for key in nested}
    plain = {key: value for key, value in (resolved or {}).items() if key not in groups}
    rows = [[key, text] for key, value in {"workload": plain, **nested}.items() if (text := settings(value))]
    note = f"The table of points has each run's own {' and '.join(varied)}." if varied else None
    return Table(["Pattern", "Settings"], rows, note)


def targets(listed: Iterable[dict[str, Any]]) -> Table:
    keys = ("endpoint", "region", "server", "mount_source", "part_size", "cache")
    flags = ("provider_cache", "bypasses_cache", "prestaged")
    rows = (
        (
            str(target.get("name", "")),
            verdict.target_text(target) if target.get("client") else str(target.get("url", "")),
            settings({key: target[key] for key in (*keys, *flags) if target.get(key)}),
        )
        for target in listed
    )
    return Table(["Target", "Where", "Details"], list(dict.fromkeys(rows)))


def hosts(listed: Iterable[dict[str, Any]]) -> Table:
    """Hosts that are alike share a row."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for host in listed:
        memory = format_size(host["memory"]) if host.get("memory") else "–"
        counts = (str(host.get(key, "–")) for key in ("gpus", "processes", "cores"))
        system = f"{host.get('kernel', '')} {host.get('machine', '')}".strip()
        groups.setdefault((*counts, memory, system), []).append(str(host.get("name", "")))
    rows: list[list[Cell]] = [
        [", ".join(names[:4]) + (f" and {len(names) - 4:,} more" if len(names) > 4 else ""), *alike]
        for alike, names in groups.items()
    ]
    return Table(["Hosts", "GPUs each", "Processes", "Cores", "Memory", "Kernel"], rows)
