"""The folders of one run: made by one task each, tried by all, and then handed to the workers."""

from collections.abc import Mapping

from iobench.cluster.hosts import Hosts
from iobench.engine.io.target_registry import target_at
from iobench.engine.io.target_spec import TargetSpec
from iobench.patterns.pattern import Pattern, TargetUse
from iobench.results.parts import TargetFacts
from iobench.runner.assignment import Address
from iobench.runner.storage.marked_folder import MarkedFolder
from iobench.runner.storage.open_targets import OpenTargets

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
