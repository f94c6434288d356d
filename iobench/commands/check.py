"""`iobench check`."""

from typing import Any, NamedTuple

from iobench.config.overrides import Setting
from iobench.config.patterns import load_target
from iobench.results.files import host_capacity_files
from iobench.results.host_capacity import HostCapacity
from iobench.results.parts import TargetFacts
from iobench.runner.capacity import measure_capacity
from iobench.runner.session import Session
from iobench.runner.storage import preflight
from iobench.runner.storage.marked_folder import MarkedFolder
from iobench.runner.storage.retention import staying


class Checked(NamedTuple):
    facts: TargetFacts
    hosts: list[str]
    # What may spoil a trial.
    warnings: list[str]
    left_behind: list[str]
    # Or why it was not measured. None for a target that stores nothing.
    capacity: HostCapacity | str | None

    def as_json(self) -> dict[str, Any]:
        found = self.facts.model_dump() | {
            "hosts": self.hosts,
            "warnings": self.warnings,
            "left_behind": self.left_behind,
        }
        if isinstance(self.capacity, HostCapacity):
            return found | {"capacity": self.capacity.model_dump()}
        return found | {"no_capacity": self.capacity} if self.capacity else found


async def check(session: Session, target: str, settings: tuple[Setting, ...]) -> Checked:
    """Every task writes and reads once. Then task 0's host sends a second's load."""
    spec = await session.hosts.call_on_root(lambda: load_target(target, settings))
    hosts, open_targets = session.hosts, session.open_targets
    new: list[MarkedFolder] = []
    warnings: list[str] = []

    async def choose_name() -> str | None:
        if (await open_targets.connection(spec)).target.stores_bytes and open_targets.makes_folders_in(spec):
            new.append(await open_targets.new_folder(spec, "run"))
        return new[0].folder if new else None

    async def try_folder(folder: str | None) -> TargetFacts:
        facts = await preflight.describe(await open_targets.connection(spec))
        if folder:
            warnings.extend(await open_targets.try_folder(spec, folder, facts))
        return facts

    async def keeps_deleted() -> bool:
        size = hosts.size * preflight.SAMPLE
        if new and (found := (await open_targets.foresee_versions([(new[0], size)])).retention):
            warnings.append(staying(found, spec.label, size))
            return True
        return False

    async def measure(folder: str, facts: TargetFacts) -> HostCapacity | str:
        if any((await hosts.each(keeps_deleted())).values()):
            return "the store would keep, and bill, what that writes"
        target = (await open_targets.connection(spec)).target
        if target.process_local:
            return "only one process can see this storage"
        return await measure_capacity(session, spec.model_copy(update=target.learnt()), folder, facts)

    try:
        folders = await hosts.each(choose_name())
        await open_targets.make(new)
        facts = await hosts.each(try_folder(folders[open_targets.maker_of(spec)]))
        capacity = await measure(folders[0], facts[0]) if folders[0] else None
    finally:
        await session.drop_datasets()
    if cache := facts[0].hidden_cache:
        warnings.append(f"Reads may come from {cache.name}, so whether they are cold is unknown. {cache.remedy}")
    warnings += await preflight.warnings_of_all_hosts(hosts, [facts[hosts.rank]])
    if isinstance(capacity, HostCapacity):
        try:
            host_capacity_files.save(capacity)
        except OSError as error:
            warnings.append(f"`iobench plan` cannot use these figures, since they could not be kept: {error}.")
    return Checked(facts[0], list(dict.fromkeys(hosts.names)), warnings, session.left_behind, capacity)
