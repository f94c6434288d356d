"""`iobench check`."""

from typing import Any, NamedTuple

from iobench.config.overrides import Setting
from iobench.config.patterns import load_target
from iobench.engine.io.target_spec import TargetSpec
from iobench.results.parts import TargetFacts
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

    def as_json(self) -> dict[str, Any]:
        return self.facts.model_dump() | {
            "hosts": self.hosts,
            "warnings": self.warnings,
            "left_behind": self.left_behind,
        }


async def check(session: Session, target: str, settings: tuple[Setting, ...]) -> Checked:
    spec = await session.hosts.call_on_root(lambda: load_target(target, settings))
    facts, warnings = await _write_and_read(session, spec)
    return Checked(facts, list(dict.fromkeys(session.hosts.names)), warnings, session.left_behind)


async def _write_and_read(session: Session, spec: TargetSpec) -> tuple[TargetFacts, list[str]]:
    """The target's facts after a write and a read from every task, and what may spoil a trial."""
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

    async def warn_of_retention() -> None:
        size = hosts.size * preflight.SAMPLE
        if new and (found := (await open_targets.foresee_versions([(new[0], size)])).retention):
            warnings.append(staying(found, spec.label, size))

    try:
        folders = await hosts.each(choose_name())
        await open_targets.make(new)
        facts = await hosts.each(try_folder(folders[open_targets.maker_of(spec)]))
        await hosts.each(warn_of_retention())
    finally:
        await session.drop_datasets()
    if cache := facts[0].hidden_cache:
        warnings.append(f"Reads may come from {cache.name}, so whether they are cold is unknown. {cache.remedy}")
    return facts[0], warnings + await preflight.warnings_of_all_hosts(hosts, [facts[hosts.rank]])
