"""From warp's flags to the keys of a `throughput` pattern."""

from collections.abc import Mapping
from typing import Any

from iobench.base.errors import InputError
from iobench.base.units import counted, written_size, written_time
from iobench.config.document import KeyPath, YamlDocument
from iobench.config.recipes.recipe import Group, Option
from iobench.config.recipes.warp import flags

_DEFAULTS = {"objects": "2500", "obj.size": "10MiB", "duration": "5m", "concurrent": "20"}
_DEFAULTS |= {"get-distrib": "45", "stat-distrib": "30", "put-distrib": "15", "delete-distrib": "10"}
_DEFAULTS_OF_STAT = {"objects": "10000", "obj.size": "1KB"}
_BENCHMARKS: dict[str, dict[str, Any]] = {
    "get": {"operation": "read", "access": "random"},
    "put": {"operation": "write"},
    "mixed": {"operation": "mixed", "access": "random"},
    "stat": {"operation": "mixed", "mix": {"stat": "100%"}, "access": "random"},
}
_OPERATIONS = {"read": "get-distrib", "stat": "stat-distrib", "write": "put-distrib", "delete": "delete-distrib"}
# Random sizes span eight doublings, and are at least this.
_SPAN_OF_SIZES, _SMALLEST_RANDOM = 256, 128
_SOURCES = {"concurrency": "concurrent", "object_size": "obj.size", "objects": "objects", "duration": "duration"}


class Benchmark:
    def __init__(self, given: Mapping[str, Option], source: str) -> None:
        if "benchmark" not in given:
            raise InputError(f"{source} names no benchmark. Give one of {', '.join(_BENCHMARKS)}")
        self.name = flags.text_of(given["benchmark"])
        if self.name not in _BENCHMARKS:
            raise given["benchmark"].error(f"iobench does not run '{self.name[:40]}'. It runs {', '.join(_BENCHMARKS)}")
        for name, harmless in flags.HARMLESS_VALUES.items():
            if name in given and flags.text_of(given[name]) not in (harmless, "0"):
                raise given[name].refusal()
        defaults = _DEFAULTS | (_DEFAULTS_OF_STAT if self.name == "stat" else {})
        self._source = source
        self._flags = {name: Option(name, value, source) for name, value in defaults.items()} | dict(given)

    def _is_on(self, name: str) -> bool:
        return name in self._flags and flags.is_on(self._flags[name])

    def _object_size(self) -> Any:
        *least, most = flags.sizes_in(self._flags["obj.size"])
        if not self._is_on("obj.randsize"):
            return written_size(most)
        smallest = least[0] if least else min(most, max(_SMALLEST_RANDOM, most // _SPAN_OF_SIZES))
        return {"min": written_size(smallest), "max": written_size(most), "spread": "log"}

    def _mix(self) -> dict[str, str]:
        weights = {operation: flags.number_in(self._flags[name]) for operation, name in _OPERATIONS.items()}
        if not (total := sum(weights.values())):
            raise self._flags["get-distrib"].error("every operation has a share of 0. Raise one")
        return {operation: f"{100 * weight / total:.6g}%" for operation, weight in weights.items() if weight}

    def _requests(self) -> dict[str, Any]:
        given = self._flags
        if self.name == "get" and "range-size" in given:
            return {"moves": "blocks", "request_size": written_size(flags.sizes_in(given["range-size"])[-1])}
        if self._is_on("range"):
            raise given["range"].refusal("Give `range-size`, for ranges of one length")
        if self.name == "put" and self._is_on("disable-multipart"):
            return {"request_size": written_size(flags.sizes_in(given["obj.size"])[-1])}
        if self.name == "put" and "part.size" in given:
            return {"request_size": written_size(flags.sizes_in(given["part.size"])[-1])}
        for name in ("part.size", "disable-multipart") if self.name == "mixed" else ():
            if name in given and flags.text_of(given[name]) != "false":
                raise given[name].refusal("Remove it, and use --set target.part_size=SIZE")
        return {}

    def _times(self) -> dict[str, str]:
        duration = flags.seconds_in(self._flags["duration"])
        skipped = flags.seconds_in(self._flags["analyze.skip"]) if "analyze.skip" in self._flags else 0.0
        if skipped >= duration:
            raise self._flags["duration"].error("no time would be left to measure. Raise it")
        return {"duration": written_time(duration - skipped)} | ({"warmup": written_time(skipped)} if skipped else {})

    def group(self) -> Group:
        given = self._flags
        clients = max(1, flags.hosts_in(given["warp-client"])) if "warp-client" in given else 1
        concurrency, objects = flags.count_in(given["concurrent"]), flags.count_in(given["objects"])
        notes = []
        if self.name == "put":
            objects = max(objects, concurrency)
            notes.append(f"warp's uploads pile up without end. Here names come round again after {objects:,} of them.")
        if clients > 1:
            notes.append(
                f"warp's {counted(clients, 'client')} are as many simulated GPUs. To give each its own host, start "
                "iobench under MPI."
            )
        keys: dict[str, Any] = {"pattern": "throughput", "gpus": clients, **_BENCHMARKS[self.name]}
        if self.name == "mixed":
            keys["mix"] = self._mix()
        keys |= {"moves": "objects", "objects": clients * objects, "object_size": self._object_size()}
        keys |= self._requests() | {"concurrency": concurrency} | self._times()
        if "rps-limit" in given and (limit := flags.number_in(given["rps-limit"])):
            keys["requests_per_second"] = limit
        origins: dict[KeyPath, str] = {(key,): given[name].origin for key, name in _SOURCES.items()}
        return Group(self.name, YamlDocument(self._source, keys, origins=origins), notes, objects)
