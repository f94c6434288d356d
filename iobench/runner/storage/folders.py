"""The folders of one run: made by one task each, tried by all, and then handed to the workers."""

import math
from collections import Counter
from collections.abc import Mapping

from iobench.base.units import format_size
from iobench.cluster.hosts import Hosts
from iobench.engine.io.target_registry import target_at
from iobench.engine.io.target_spec import TargetSpec
from iobench.patterns.pattern import Pattern, TargetUse
from iobench.patterns.plan import Plan
from iobench.results.measured.measurement import UNMEASURED_BYTES, Measurement
from iobench.results.parts import TargetFacts
from iobench.runner.assignment import Address
from iobench.runner.storage import preflight
from iobench.runner.storage.marked_folder import RETAINED, MarkedFolder
from iobench.runner.storage.open_targets import OpenTargets
from iobench.runner.storage.retention import Keeping

# A folder's kind, and the name of its place.
Purpose = tuple[str, str]


def cache_target(spec: TargetSpec) -> TargetSpec:
    assert spec.cache
    return target_at(spec.cache.directory, shared=False, **spec.patience)


class Folders:
    """All tasks call its coroutines together."""

    def __init__(self, pattern: Pattern, places: dict[str, TargetUse], hosts: Hosts, open_targets: OpenTargets) -> None:
        self._pattern, self._places, self._hosts, self._open_targets = pattern, dict(places), hosts, open_targets
        self._new: dict[Purpose, MarkedFolder] = {}
        # By the task that made them, or found them kept.
        self._names: dict[int, dict[Purpose, str]] = {}
        # What the user should know of the storage.
        self.notes: list[str] = []
        # The places where nothing that is written can be removed again. Only their folders' makers know them.
        self.for_good: set[str] = set()
        # By place, what the check of its parts has written.
        self._tried_bytes: Counter[str] = Counter()
        # The places where bytes will stay that only the run can count.
        self._uncounted: list[str] = []

    async def make(self, kept: str | None) -> None:
        """`kept` names a dataset that is there already."""
        self._names = await self._hosts.each(self._choose_names(kept))
        await self._open_targets.make(list(self._new.values()))

    async def _choose_names(self, kept: str | None) -> dict[Purpose, str]:
        open_targets, new, reused = self._open_targets, self._new, {}
        for name, (spec, role) in self._places.items():
            stores = (await open_targets.connection(spec)).target.stores_bytes
            if stores and role != "read-only" and open_targets.makes_folders_in(spec):
                new["run", name] = await open_targets.new_folder(
                    spec, "run", uses=[kept] if kept and role == "dataset" else []
                )
                if role == "dataset" and kept:
                    reused["dataset", name] = kept
                elif role == "dataset" and (data := self._pattern.generated_data()):
                    new["dataset", name] = await open_targets.new_dataset(spec, data)
            if spec.cache and self._hosts.leads_host:
                new["cache", name] = await open_targets.new_folder(cache_target(spec), "cache")
        return reused | {purpose: marked.name for purpose, marked in new.items()}

    def _folder(self, kind: str, name: str) -> str:
        """Empty, or ending in "/"."""
        found = self._names[self._open_targets.maker_of(self._places[name].target)].get((kind, name))
        return f"{found}/" if found else ""

    async def check(self, targets: Mapping[str, TargetFacts], patience: float) -> None:
        """Write and read in each, and add to its facts."""
        for name, place in self._places.items():
            if folder := self._folder("run", name):
                self.notes += await self._open_targets.try_folder(place.target, folder, targets[name], patience)

    async def check_parts(self, plan: Plan) -> None:
        for name in plan.unequal_parts:
            if (marked := self._new.get(("run", name))) and marked.connection.spec.needs_equal_parts is None:
                self._tried_bytes[name] = await preflight.check_parts(marked.connection, marked.folder)

    async def foresee_versions(self, targets: Mapping[str, TargetFacts], plan: Plan) -> None:
        """Before any data is written, note what will become of the bytes that are deleted."""
        by_label: dict[str, tuple[Keeping, float, int]] = {}
        for name, (spec, role) in self._places.items():
            if (own := self._new.get(("run", name))) is None:
                continue
            of_checks = self._of_checks(name)
            # A dataset that is there already is not written again.
            data, size = self._new.get(("dataset", name)), plan.written[name]
            size = 0 if role == "dataset" and not data else size
            sizes = [(own, of_checks), (data, size)] if data else [(own, of_checks + size)]
            keeping = await self._open_targets.foresee_versions(sizes)
            if keeping.retention:
                size += of_checks
                targets[name].retained_bytes = round(size) if keeping.retention.is_certain and size < math.inf else None
                self._uncounted += [name] if keeping.retention.is_certain and size == math.inf else []
                self.for_good |= {name} if keeping.versions else set()
            _, written, stored = by_label.get(spec.label, (keeping, 0, 0))
            by_label[spec.label] = (keeping, written + size, stored + plan.stored.get(name, 0))
        for label, (keeping, written, stored) in by_label.items():
            if note := keeping.note(label, written, stored):
                self.notes.append(note + self._of_probes(keeping))

    def count_what_stays(self, targets: Mapping[str, TargetFacts], found: Measurement) -> list[str]:
        """After a whole run, where the plan could not. Returns the notes."""
        notes, data, of_warm_up = [], self._pattern.generated_data(), round(found.sum_of(UNMEASURED_BYTES))
        # A warm-up's reads and writes are not told apart.
        if of_warm_up and any(flow.operation == "read" for flow in found.traffic):
            return []
        for name in self._uncounted:
            writes = (one for flow, one in found.traffic.items() if (flow.operation, flow.place) == ("write", name))
            size = of_warm_up + sum(tally.bytes for traffic in writes for tally in traffic.by_gpu.values())
            size += (data.total_bytes if data and name == "target" else 0) + self._of_checks(name)
            targets[name].retained_bytes = size
            if RETAINED in (marker := self._new["run", name].marker):
                marker[RETAINED] = size
            notes.append(f"The run wrote about {format_size(size)} under {targets[name].url}, which stays.")
        return notes

    def _of_checks(self, name: str) -> int:
        return self._hosts.size * preflight.SAMPLE + self._tried_bytes[name]

    def _of_probes(self, keeping: Keeping) -> str:
        if not (keeping.retention and self._pattern.probes):
            return ""
        return " No probe will write there." if keeping.versions else " Probes may add to it, unless `probes` is false."

    async def with_what_was_learnt(self) -> dict[str, TargetUse]:
        async def learnt() -> dict[str, dict[str, object]]:
            connect = self._open_targets.connection
            return {name: (await connect(place.target)).target.learnt() for name, place in self._places.items()}

        for of_task in (await self._hosts.each(learnt())).values():
            for name, keys in of_task.items():
                if keys:
                    place = self._places[name]
                    self._places[name] = place._replace(target=place.target.model_copy(update=keys))
        return self._places

    def addresses(self) -> dict[str, Address]:
        on_host, found = self._names[self._hosts.names.index(self._hosts.name)], {}
        for name, (spec, role) in self._places.items():
            cache = f"{spec.cache.directory}/{on_host['cache', name]}" if spec.cache else None
            found[name] = Address(
                spec, self._folder("dataset", name) or self._folder("run", name), role == "work", cache
            )
        return found

    def scratch(self) -> dict[str, Address]:
        """The run's own marked folder in each place that has one."""
        places = self._places.items()
        return {
            name: Address(place.target, folder, True) for name, place in places if (folder := self._folder("run", name))
        }
