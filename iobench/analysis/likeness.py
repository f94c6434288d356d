"""The ways in which two results were not run alike."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from iobench.results.summary import Summary

# Keys that say nothing of the workload, or that other notes cover.
_NOT_WORKLOAD = ("name", "require", "probes", "gpus", "target")
_MOST_HOSTS_NAMED = 4


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, list):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        yield key, value
        return
    for name, item in value.items():
        if name != "target":
            yield from _leaves(item, f"{key}.{name}" if key else str(name))


def _differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for key in {**old, **new}:
        if old.get(key) != new.get(key):
            before, after = ("not set" if side.get(key) is None else side[key] for side in (old, new))
            yield f"{key} differs: {before} in OLD, {after} in NEW"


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
        "status": summary.status,
    }


def set_up_differences(old: Summary, new: Summary) -> Iterator[str]:
    return _differences(_set_up(old), _set_up(new))


def _keys(pattern: Mapping[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in pattern.items() if key not in _NOT_WORKLOAD}
    return {"gpus": pattern.get("gpus")} | dict(_leaves(kept))


def _sections(keys: Mapping[str, Any]) -> set[str]:
    return {key.partition(".")[0] for key in keys if "." in key}


def _without(keys: Mapping[str, Any], sections: set[str]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if key.partition(".")[0] not in sections}


def pattern_differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    before, after = _keys(old), _keys(new)
    if before.get("pattern") != after.get("pattern"):
        before, after = ({key: side.get(key) for key in ("pattern", "gpus")} for side in (before, after))
    on_one_side = _sections(before) ^ _sections(after)
    for name in sorted(on_one_side):
        yield f"only {'OLD' if name in _sections(before) else 'NEW'} has {name} settings"
    yield from _differences(_without(before, on_one_side), _without(after, on_one_side))
