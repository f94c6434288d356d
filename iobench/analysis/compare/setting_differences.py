"""The ways in which two results were not run alike."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from iobench.analysis.compare.samples import Sample
from iobench.analysis.diagnosis.kinds import ClientBound, PageCache, UnseenCache
from iobench.results.summary import Summary

# Keys that say nothing of the workload, or that other notes cover.
_NOT_WORKLOAD = ("name", "require", "probes", "gpus", "target")
_MOST_HOSTS_NAMED = 4
_DOUBTS = {
    ClientBound.id: "was client-bound, so its storage may be faster",
    PageCache.id: "was served from RAM",
    UnseenCache.id: "may have been served from a cache",
}
# What to call the two results.
Names = tuple[str, str]
_OLD_AND_NEW = ("OLD", "NEW")


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, list):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        yield key, value
        return
    for name, item in value.items():
        if name != "target":
            yield from _leaves(item, f"{key}.{name}" if key else str(name))


def _differences(old: Mapping[str, Any], new: Mapping[str, Any], names: Names) -> Iterator[str]:
    for key in {**old, **new}:
        if old.get(key) != new.get(key):
            before, after = ("not set" if sample.get(key) is None else sample[key] for sample in (old, new))
            yield f"{key} differs: {before} in {names[0]}, {after} in {names[1]}"


def _joined(values: Iterable[Any]) -> str | None:
    return ", ".join(sorted({str(value) for value in values if value})) or None


def _set_up(summary: Summary) -> dict[str, Any]:
    targets, names = summary.targets, sorted(host.name for host in summary.hosts)
    if len(names) > _MOST_HOSTS_NAMED:
        names = [names[0], f"… {names[-1]} ({len(names)} in all)"]
    return {
        "target": _joined(target.url for target in targets),
        "endpoint": _joined(target.endpoint for target in targets),
        "client": _joined(target.client for target in targets),
        "direct": _joined(target.direct for target in targets),
        "part_size": _joined(target.part_size for target in targets),
        "cache": _joined(target.cache.model_dump() for target in targets if target.cache),
        "hosts": ", ".join(names) or None,
        "cores": _joined(host.cores for host in summary.hosts),
        "iobench's version": summary.versions.get("iobench"),
        "the code's hash": summary.code and summary.code.sha256[:12],
        "status": summary.status,
    }


def set_up_differences(old: Summary, new: Summary) -> Iterator[str]:
    return _differences(_set_up(old), _set_up(new), _OLD_AND_NEW)


def method_differences(old: Summary, new: Summary, names: Names) -> Iterator[str]:
    """Without the names of the storage and the hosts, which two providers never share."""

    def method(summary: Summary) -> dict[str, Any]:
        kept = {key: value for key, value in _set_up(summary).items() if key not in ("target", "endpoint", "hosts")}
        return kept | {"the number of hosts": len(summary.hosts)}

    return _differences(method(old), method(new), names)


def _keys(pattern: Mapping[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in pattern.items() if key not in _NOT_WORKLOAD}
    return {"gpus": pattern.get("gpus")} | dict(_leaves(kept))


def _sections(keys: Mapping[str, Any]) -> set[str]:
    return {key.partition(".")[0] for key in keys if "." in key}


def _without(keys: Mapping[str, Any], sections: set[str]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if key.partition(".")[0] not in sections}


def _pattern_differences(old: Mapping[str, Any], new: Mapping[str, Any], names: Names) -> Iterator[str]:
    before, after = _keys(old), _keys(new)
    if before.get("pattern") != after.get("pattern"):
        before, after = ({key: sample.get(key) for key in ("pattern", "gpus")} for sample in (before, after))
    on_one_side = _sections(before) ^ _sections(after)
    for name in sorted(on_one_side):
        yield f"only {names[0] if name in _sections(before) else names[1]} has {name} settings"
    yield from _differences(_without(before, on_one_side), _without(after, on_one_side), names)


def _unlike(old: Sample, new: Sample, names: Names) -> Iterator[str]:
    yield from _pattern_differences(old.pattern, new.pattern, names)
    for label, sample, other in ((names[0], old, new), (names[1], new, old)):
        doubting = (finding.id for finding in sample.findings if finding.doubts or finding.severity != "info")
        yield from (f"{label} {_DOUBTS[name]}" for name in dict.fromkeys(doubting) if name in _DOUBTS)
        own = [name for name in sample.metrics if name not in other.metrics and sample.is_headline(name)]
        if own and other.metrics:
            yield f"only {label} measured {', '.join(own)}"


def differences_by_test(
    old: Mapping[str | None, Sample], new: Mapping[str | None, Sample], names: Names = _OLD_AND_NEW
) -> Iterator[str]:
    for test in {**old, **new}:
        if test not in old or test not in new:
            yield f"only {names[0] if test in old else names[1]} has the test {test}"
        else:
            yield from (note if test is None else f"{test}: {note}" for note in _unlike(old[test], new[test], names))
