"""The folders of one run: made by one task each, tried by all, and then handed to the workers."""

from collections.abc import Mapping

from iobench.cluster.hosts import Hosts
from iobench.engine.target_registry import target_at
from iobench.engine.target_spec import TargetSpec
from iobench.patterns.pattern import Pattern, PlaceSpec
from iobench.results.parts import TargetFacts
from iobench.runner.assignment import Address
from iobench.runner.site import Site
from iobench.runner.workspace import Workspace

# A folder's kind, and the name of its place.
Purpose = tuple[str, str]


def cache_target(spec: TargetSpec) -> TargetSpec:
    assert spec.cache
    return target_at(spec.cache.directory, shared=False, **spec.patience)


class Folders:
    """All tasks call its coroutines together."""

    def __init__(self, pattern: Pattern, places: dict[str, PlaceSpec], hosts: Hosts, site: Site) -> None:
        self._pattern, self._places, self._hosts, self._site = pattern, dict(places), hosts, site
        self._new: dict[Purpose, Workspace] = {}
        # By the task that made them, or found them kept.
        self._names: dict[int, dict[Purpose, str]] = {}
        # What the user should know of the storage.
        self.notes: list[str] = []

    async def make(self, kept: str | None) -> None:
        """`kept` names a dataset that is there already."""
        self._names = await self._hosts.each(self._choose_names(kept))
        await self._site.make(list(self._new.values()))

    async def _choose_names(self, kept: str | None) -> dict[Purpose, str]:
        site, new, reused = self._site, self._new, {}
        for name, (spec, role) in self._places.items():
            stores = (await site.connection(spec)).target.stores_bytes
            if stores and role != "read-only" and site.makes_folders_in(spec):
                new["run", name] = await site.new_folder(spec, "run", uses=[kept] if kept and role == "dataset" else [])
                if role == "dataset" and kept:
                    reused["dataset", name] = kept
                elif role == "dataset" and (data := self._pattern.generated_data()):
                    new["dataset", name] = await site.new_dataset(spec, data)
            if spec.cache and self._hosts.leads_host:
                new["cache", name] = await site.new_folder(cache_target(spec), "cache")
        return reused | {purpose: workspace.name for purpose, workspace in new.items()}

    def _folder(self, kind: str, name: str) -> str:
        """Empty, or ending in "/"."""
        found = self._names[self._site.maker_of(self._places[name].target)].get((kind, name))
        return f"{found}/" if found else ""

    async def check(self, targets: Mapping[str, TargetFacts]) -> None:
        """Write and read in each, and add to its facts."""
        patience = self._pattern.patience_for_new_objects()
        for name, place in self._places.items():
            if folder := self._folder("run", name):
                self.notes += await self._site.try_folder(place.target, folder, targets[name], patience)

    async def with_what_was_learnt(self) -> dict[str, PlaceSpec]:
        async def learnt() -> dict[str, dict[str, object]]:
            connect = self._site.connection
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
