"""What changed between two results, and whether that is a regression.

A regression is a headline metric that got worse by more than the tolerance and by more than the measured noise.
Noise is kept as a ratio, on a log scale, so that halving a rate and doubling a time are the same change.
"""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, stdev
from typing import Any, NamedTuple

import numpy as np

from iobench.analysis.catalogue import PERCENTILES, SECONDS, metric_named
from iobench.analysis.run import union
from iobench.core.errors import InputError
from iobench.core.measurement import Span
from iobench.core.result import FORMAT, Result, load_result

BATCHES = 5
# A pause of the scheduler or the disk explains a smaller change in a phase. One that ran only once gets twice this.
SMALLEST_CHANGE = 0.25
# Student's t at 99.5%, one-sided, by degrees of freedom. The first is that of two: one alone would excuse anything.
_T = (9.92, 9.92, 5.84, 4.60, 4.03, 3.71, 3.50, 3.36, 3.25, 3.17, 3.11, 3.05, 3.01, 2.98, 2.95, 2.92, 2.90, 2.88)
_PHASE_TIMES = re.compile(
    r"checkpoint\.(blocked|durable)_time|(restore|shuffle|model_load)\.time|files\.load_time"
    r"|tier\.[\w-]+\.(durable|restore)_time|phase\.[\w-]+\.time"
)
_SPANS = {
    "checkpoint.blocked_time": ("blocked",),
    "checkpoint.durable_time": ("save",),
    "shuffle.time": ("shuffle-write", "shuffle-read"),
    "model_load.time": ("model-load",),
    "files.load_time": ("files-stat", "files-read"),
}
# Keys that say nothing of the workload, or that other notes cover.
_NOT_WORKLOAD = ("name", "require", "probes", "gpus", "target")
Stretches = list[tuple[float, float]]


class Noise(NamedTuple):
    """A standard deviation, as a share of the value, and the degrees of freedom behind it."""

    share: float
    freedom: int


def noise_of(values: Sequence[float]) -> Noise | None:
    if len(values) < 2:
        return None
    return Noise(stdev(values) / mean if (mean := fmean(values)) else 0.0, len(values) - 1)


def noise_band(old: Noise | None, new: Noise | None) -> float | None:
    """How far the log of new over old may go by chance. A side with no estimate takes the other's."""
    known = [noise for noise in (old, new) if noise]
    if not known:
        return None
    freedom = sum(noise.freedom for noise in known)
    return _T[min(freedom, len(_T)) - 1] * math.hypot(known[0].share, known[-1].share)


class RunNoise:
    """One run's noise, from its own timeline, spans and histograms.

    The spread between fifths of a run is not divided by the root of their number: neighbours and caches
    drift slowly, so a whole run can be as far off as any part of it.
    """

    def __init__(self, result: Result) -> None:
        self._result = result
        self._facts = result.summary.get("facts", {})
        self._spans = [Span(**span) for span in result.summary.get("spans") or [] if span["whole"]]

    @cached_property
    def _timeline(self) -> dict[str, Any]:
        return self._result.table("timeline")

    @cached_property
    def _histograms(self) -> dict[str, Any]:
        return self._result.table("histograms")

    def of(self, name: str) -> Noise | None:
        stage, key = re.findall(r"(?:(cold|warm)\.)?(.*)", name)[0]
        if _PHASE_TIMES.fullmatch(name):
            return self._of_phase(name)
        if match := re.fullmatch(r"(\w+)\.(latency|first_byte)_(p\d+)", name):
            return self._of_percentile(match[1], match[2], PERCENTILES[match[3]])
        if "step_time" in self._facts and key in ("gpu.utilization", "read.throughput", "read.throughput_per_gpu"):
            return self._of_loader(stage)
        if match := re.fullmatch(r"(read|write)\.(throughput|throughput_per_gpu|requests_per_second)", name):
            activities = {series.split("/")[1] for series in self._series(f"{match[1]}/")}
            spans = [span for span in self._spans if span.name in activities]
            whole = [(0.0, self._result.metrics.get("elapsed", 0.0))]
            return noise_of(self._batches(self._series(f"{match[1]}/"), union(spans) or whole))
        return None

    def _series(self, prefix: str) -> list[str]:
        return [name for name in set(self._timeline["series"]) if name.startswith(prefix)]

    def _batches(self, series: Iterable[str], stretches: Stretches) -> list[float]:
        """Amounts per second in equal parts of the stretches, laid end to end."""
        rows = self._timeline
        total = sum(end - start for start, end in stretches)
        if not len(rows["value"]) or total < BATCHES * (width := float(rows["seconds"][0])):
            return []
        chosen = np.isin(rows["series"], list(series))
        amounts = np.bincount(np.rint(rows["start"][chosen] / width).astype(int), rows["value"][chosen], 1)
        edges, so_far = np.arange(len(amounts) + 1) * width, np.append(0, np.cumsum(amounts))
        cuts, sums, before = np.linspace(0, total, BATCHES + 1), np.zeros(BATCHES), 0.0
        for start, end in stretches:
            sums += np.diff(np.interp(np.clip(start + cuts - before, start, end), edges, so_far))
            before += end - start
        return [float(amount) * BATCHES / total for amount in sums]

    def _of_loader(self, stage: str) -> Noise | None:
        """Bytes come in bursts while GPUs are fed, and steps come in bursts while they starve.

        Both rhythms cancel over a run, and both series measure the same progress, so the steadier one counts.
        """
        loads, epochs = union(span for span in self._spans if span.name == "load"), self._result.summary["epochs"]
        if not loads:
            return None
        start, end = loads[0][0], loads[-1][1]
        if len(epochs) > 1 and {"cold.read.throughput", "warm.read.throughput"} <= self._result.metrics.keys():
            start, end = {"cold": (start, epochs[1]["start"]), "warm": (epochs[1]["start"], end)}.get(
                stage, (start, end)
            )
        reads = self._series("read/load/")
        arrivals = self._timeline["start"][np.isin(self._timeline["series"], reads)]
        # With no request in flight, as at the end of an epoch, the storage is not being measured.
        busy = [(at, at + float(self._timeline["seconds"][0])) for at in np.unique(arrivals) if start <= at < end]
        found = [noise_of(self._batches(reads, busy))]
        if self._facts["step_time"]:
            found.append(noise_of([max(0.0, 1 - idle) for idle in self._batches(["waiting"], [(start, end)])]))
        return min(filter(None, found), default=None)

    def _of_phase(self, name: str) -> Noise | None:
        spans = self.spans_of(name)
        numbers = {span.number for span in spans}
        if len(numbers) > 1:
            return noise_of([sum(s.seconds - s.paused for s in spans if s.number == number) for number in numbers])
        # Span by span, since look-ups move no bytes, and writes and reads have rates of their own.
        found = []
        for span in spans:
            if series := self._series(f"read/{span.name}/") + self._series(f"write/{span.name}/"):
                found.append(noise_of(self._batches(series, union([span]))))
        return max(filter(None, found), default=None)

    def spans_of(self, name: str) -> list[Span]:
        place, names = None, _SPANS.get(name, ())
        if name == "restore.time":
            place, names = next((tier["name"] for tier in self._facts.get("tiers", [])), None), ("restore",)
        elif match := re.fullmatch(r"tier\.(.+)\.(\w+)_time", name):
            place, names = match[1], ("restore",) if match[2] == "restore" else ("save", "drain")
        elif match := re.fullmatch(r"phase\.(.+)\.time", name):
            names = (match[1],)
        return [span for span in self._spans if span.name in names and place in (None, span.place)]

    def _of_percentile(self, operation: str, measure: str, share: float) -> Noise | None:
        """From the order statistics one binomial standard deviation either side of its rank."""
        rows = self._histograms
        if not len(rows["count"]):
            return None
        chosen = (rows["operation"] == operation) & (rows["measure"] == measure)
        if operation == "read" and "step_time" in self._facts:
            chosen &= rows["activity"] == "load"
        order = np.argsort(rows["seconds"][chosen])
        seconds, ranks = rows["seconds"][chosen][order], np.cumsum(rows["count"][chosen][order])
        if not len(ranks) or (count := int(ranks[-1])) * (1 - share) < 1:
            return None
        reach = math.sqrt(count * share * (1 - share))
        low, high = seconds[np.searchsorted(ranks, [count * share - reach, min(count, count * share + reach)])]
        return Noise(math.log(high / low) / 2, count - 1)


@dataclass
class Side:
    """A run, or a contract's test with its repeats."""

    summary: Mapping[str, Any]
    repeats: list[Mapping[str, float]]
    runs: list[RunNoise]

    @property
    def metrics(self) -> Mapping[str, float]:
        metrics: Mapping[str, float] = self.summary["metrics"]
        return metrics

    def noise(self, name: str) -> Noise | None:
        """A few repeats can agree by luck, so the noise inside the runs is a floor under their spread."""
        values = [metrics[name] for metrics in self.repeats if name in metrics]
        inside = [noise for run in self.runs if (noise := run.of(name))]
        found = [between] if (between := noise_of(values)) else []
        if inside:
            found.append(Noise(fmean(one.share for one in inside), sum(one.freedom for one in inside)))
        if not found:
            return None
        return Noise(max(one.share for one in found) / math.sqrt(max(1, len(values))), max(o.freedom for o in found))

    def ran_once(self, name: str) -> bool:
        return len(self.repeats) < 2 and all(len({s.number for s in run.spans_of(name)}) < 2 for run in self.runs)


def is_headline(name: str, metrics: Mapping[str, float]) -> bool:
    """Whether a metric can fail a comparison. Tails, maxima and small shares move too much on their own."""
    if name == "requests.errors" or _PHASE_TIMES.fullmatch(name):
        return True
    key = re.sub(r"^(cold|warm)\.", "", name)
    if key == name and (f"cold.{name}" in metrics or f"warm.{name}" in metrics):
        return False
    # Where phases are timed, the rates say the same again, but without the floor under small changes.
    timed = any(_PHASE_TIMES.fullmatch(other) and not other.startswith("phase.") for other in metrics)
    if key in ("gpu.utilization", "read.throughput"):
        return "steps" in metrics or not timed
    return key == "write.throughput" and not timed


def _too_small(name: str, change: float, old: Side, new: Side) -> bool:
    if _PHASE_TIMES.fullmatch(name):
        floor = SMALLEST_CHANGE * (2 if old.ran_once(name) or new.ran_once(name) else 1)
        return abs(new.metrics[name] - old.metrics[name]) < floor
    return abs(change) * max(side.metrics.get("elapsed", math.inf) for side in (old, new)) < SMALLEST_CHANGE


def _contention(name: str, slower: Mapping[str, float]) -> float:
    """More room for noise where the client's own lag rivals a request's latency, as on a busy shared machine.

    Such a run is steadily slow, so its spread does not show it. Prefetch shields a paced loader.
    """
    latency = max(slower.get(f"{operation}.latency_p50", 0) for operation in ("read", "write"))
    paced = "steps" in slower and slower.get("gpu.utilization") and not _PHASE_TIMES.fullmatch(name)
    return min(1.0, 4 * slower.get("client.loop_lag_p99", 0) / latency) if latency and not paced else 0.0


def _change(name: str, old: Side, new: Side, tolerance: float) -> dict[str, Any]:
    before, after, metric = old.metrics[name], new.metrics[name], metric_named(name)
    assert metric
    headline = is_headline(name, old.metrics) and is_headline(name, new.metrics)
    change = after / before - 1 if before else None if after else 0.0
    band = None if name == "requests.errors" else noise_band(old.noise(name), new.noise(name))
    distance = abs(math.log(after / before)) if before > 0 and after > 0 else math.inf
    better = (after - before) * metric.better > 0
    if band is not None and headline:
        band += _contention(name, (old if better else new).metrics)
    if change is not None and abs(change) <= tolerance + 1e-12:
        verdict = "within tolerance"
    elif band is not None and distance <= band:
        verdict = "within noise"
    elif headline and name != "requests.errors" and _too_small(name, 1.0 if change is None else change, old, new):
        verdict = "too small"
    else:
        verdict = "better" if better else "regression" if headline else "worse"
    # As a change in the direction that the metric moved, so that the two can be read side by side.
    rises = after > before if after != before else metric.unit is SECONDS
    noise = None if band is None else abs(math.expm1(min(band, 50) if rises else -band))
    return {"metric": name, "old": before, "new": after, "change": change, "noise": noise} | {
        "headline": headline,
        "verdict": verdict,
    }


def _changes(old: Side, new: Side, tolerance: float) -> list[dict[str, Any]]:
    shared = [
        name
        for name in old.metrics
        if name in new.metrics and (metric := metric_named(name)) and metric.better
        if old.metrics[name] or new.metrics[name] or name == "requests.errors"
    ]
    return sorted((_change(name, old, new, tolerance) for name in shared), key=lambda row: not row["headline"])


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            if name != "target":
                yield from _leaves(item, f"{key}.{name}" if key else str(name))
    else:
        yield key, value


def _differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for key in {**old, **new}:
        if old.get(key) != new.get(key):
            before, after = ("not set" if side.get(key) is None else side[key] for side in (old, new))
            yield f"{key} differs: {before} in OLD, {after} in NEW"


def _workload(summary: Mapping[str, Any]) -> dict[str, Any]:
    pattern = summary.get("pattern") or {}
    kept = {key: value for key, value in pattern.items() if key not in _NOT_WORKLOAD}
    return {"gpus": summary.get("gpus", pattern.get("gpus"))} | dict(_leaves(kept))


def _setting(summary: Mapping[str, Any]) -> dict[str, Any]:
    targets, hosts = summary.get("targets", []), summary.get("hosts", [])

    def joined(values: Iterable[Any]) -> str | None:
        return ", ".join(sorted({str(value) for value in values if value})) or None

    names = sorted(host.get("name", "") for host in hosts)
    return {
        "target": joined(target.get("url") for target in targets),
        **{key: joined(target.get(key) for target in targets) for key in ("endpoint", "client", "direct", "part_size")},
        "cache": joined(target.get("cache") for target in targets),
        "hosts": ", ".join(names if len(names) < 5 else [names[0], f"… {names[-1]} ({len(names)} in all)"]) or None,
        "cores": joined(host.get("cores") for host in hosts),
        "iobench's version": summary.get("versions", {}).get("iobench"),
        "status": summary["status"],
    }


def _unlike(old: Side, new: Side) -> Iterator[str]:
    before, after = _workload(old.summary), _workload(new.summary)
    if before.get("pattern") != after.get("pattern"):
        before, after = ({key: side.get(key) for key in ("pattern", "gpus")} for side in (before, after))
    sections = [{key.partition(".")[0] for key in side if "." in key} for side in (before, after)]
    lone = sections[0] ^ sections[1]
    yield from (f"only {'OLD' if name in sections[0] else 'NEW'} has {name} settings" for name in sorted(lone))
    yield from _differences(
        *({k: v for k, v in side.items() if k.partition(".")[0] not in lone} for side in (before, after))
    )
    doubts = {"client-bound": "was client-bound, so its storage may be faster", "page-cache": "was served from RAM"}
    for label, side, other in (("OLD", old, new), ("NEW", new, old)):
        yield from (f"{label} {doubts[one['id']]}" for one in side.summary.get("findings", []) if one["id"] in doubts)
        own = [name for name in side.metrics if is_headline(name, side.metrics) and name not in other.metrics]
        if own and other.metrics:
            yield f"only {label} measured {', '.join(own)}"


def _sides(result: Result) -> dict[str | None, Side]:
    if result.summary.get("kind") != "contract":
        return {None: Side(result.summary, [result.metrics], [RunNoise(result)])}
    sides: dict[str | None, Side] = {}
    for test in result.summary.get("tests", []):
        runs = [run for run in test["runs"] if run["status"] == "complete"]
        # A baseline may have been kept as its summary alone.
        saved = [folder for run in runs if ((folder := result.folder / run["folder"]) / "summary.json").is_file()]
        sides[test["name"]] = Side(test, [run["metrics"] for run in runs], [RunNoise(load_result(f)) for f in saved])
    return sides


def _check_kinds(old: Result, new: Result) -> None:
    kinds = [result.summary.get("kind", "run") for result in (old, new)]
    if "sweep" in kinds:
        raise InputError("a sweep cannot be compared as a whole; give the folder of one of its runs")
    if kinds.count("contract") == 1:
        raise InputError(
            f"OLD is a {kinds[0]} and NEW is a {kinds[1]}; give two of a kind. A contract's runs are in its subfolders"
        )


def compare(old: Result, new: Result, tolerance: float) -> dict[str, Any]:
    _check_kinds(old, new)
    before, after = _sides(old), _sides(new)
    notes, changes = list(_differences(_setting(old.summary), _setting(new.summary))), []
    for test in {**before, **after}:
        if test not in before or test not in after:
            notes.append(f"only {'OLD' if test in before else 'NEW'} has the test {test}")
            continue
        notes += [note if test is None else f"{test}: {note}" for note in _unlike(before[test], after[test])]
        changes += [{"test": test} | row for row in _changes(before[test], after[test], tolerance)]
    finished = new.summary["status"] == "complete"
    if finished and not any(row["headline"] and row["metric"] != "requests.errors" for row in changes):
        why = (
            "share no headline metric"
            if old.summary["status"] == "complete"
            else "cannot be compared: OLD did not finish"
        )
        raise InputError(
            f"{old.folder} and {new.folder} {why}; give two finished results of the same pattern or contract"
        )
    regressed = any(row["verdict"] == "regression" for row in changes)
    sides = {
        label: {"folder": str(result.folder)} | {key: result.summary.get(key) for key in ("name", "status", "started")}
        for label, result in (("old", old), ("new", new))
    }
    verdict = "unfinished" if not finished else "regression" if regressed else "no regression"
    return {"format": FORMAT, "verdict": verdict, "tolerance": tolerance, **sides, "unlike": notes, "changes": changes}
