"""The commands that do one thing on the storage: `run`, `check` and `plan --inspect`."""

from iobench.commands.validate.command import validate_contract
from iobench.config.contracts import Contract, contract_of_groups
from iobench.config.patterns import PatternSource
from iobench.engine.io.target_spec import TargetSpec
from iobench.host import conditions
from iobench.patterns.pattern import Pattern
from iobench.results.files.result import Result
from iobench.results.parts import TargetFacts
from iobench.results.summary import RunSummary
from iobench.runner import planning
from iobench.runner.session import Session
from iobench.runner.storage import preflight
from iobench.runner.storage.marked_folder import MarkedFolder


async def run_pattern(session: Session, pattern: Pattern, out: str | None, notes: list[str]) -> Result | None:
    planning.make_plan(pattern)
    await session.open_folder(RunSummary, pattern.name, out)
    for note in notes:
        session.progress.note(note)
    return await session.finish(await session.run(pattern, notes))


async def run_source(session: Session, source: PatternSource, out: str | None) -> Result | None:
    """A recipe of several groups runs as a contract does."""

    def load() -> Contract | tuple[Pattern, list[str]]:
        return contract_of_groups(source) or (source.build(), source.notes)

    loaded = await session.hosts.call_on_root(load)
    if not isinstance(loaded, Contract):
        pattern, notes = loaded
        return await run_pattern(session, pattern, out, notes)
    for note in dict.fromkeys(note for test in loaded.tests for note in test.notes):
        session.progress.note(note)
    return await validate_contract(session, loaded, out)


async def inspect_data(session: Session, pattern: Pattern) -> Pattern:
    """The pattern, after the look at its existing data that a run begins with. Nothing is written."""

    async def look() -> Pattern:
        existing = {name: place for name, place in pattern.named_targets().items() if place.role == "read-only"}
        return await pattern.inspect(
            {name: await session.open_targets.connection(at.target) for name, at in existing.items()}
        )

    return await session.hosts.on_root(look)


async def check_target(session: Session, spec: TargetSpec) -> tuple[TargetFacts, list[str]]:
    """The target's facts after a write and a read from every task, and what may spoil a trial."""
    hosts, open_targets = session.hosts, session.open_targets
    new: list[MarkedFolder] = []
    warnings: list[str] = []

    async def choose_name() -> str | None:
        if (await open_targets.connection(spec)).target.stores_bytes and open_targets.makes_folders_in(spec):
            new.append(await open_targets.new_folder(spec, "run"))
        return new[0].folder if new else None

    async def check(folder: str | None) -> TargetFacts:
        facts = await preflight.describe(await open_targets.connection(spec))
        if folder:
            warnings.extend(await open_targets.try_folder(spec, folder, facts))
        return facts

    try:
        folders = await hosts.each(choose_name())
        await open_targets.make(new)
        facts = await hosts.each(check(folders[open_targets.maker_of(spec)]))
    finally:
        await session.drop_datasets()
    if cache := facts[0].hidden_cache:
        warnings.append(f"Reads may come from {cache.name}, so whether they are cold is unknown. {cache.remedy}")
    return facts[0], warnings + await conditions.of_all_hosts(hosts, [facts[hosts.rank]])
