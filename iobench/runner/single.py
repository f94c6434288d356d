"""The commands that do one thing on the storage: `run`, `check` and `clean`."""

from typing import Any

from iobench.core.pattern import Pattern
from iobench.core.result import Result
from iobench.core.target_spec import TargetSpec
from iobench.runner import planning, preflight
from iobench.runner.session import Session


async def run_pattern(session: Session, pattern: Pattern, out: str | None, notes: list[str]) -> Result | None:
    planning.make_plan(pattern)
    folder = await session.open_folder(out, "run", pattern.name)
    for note in notes:
        session.progress.note(note)
    result = await session.run(pattern, folder, notes, last=True)
    return await session.finish(folder, result.summary if result else None)


async def check_target(session: Session, spec: TargetSpec) -> dict[str, Any]:
    """The target's facts, after a write and a read from every task."""
    hosts, site = session.hosts, session.site

    async def make() -> str | None:
        connection = await site.connection(spec)
        makes = connection.target.stores_bytes and site.makes_folders_in(spec)
        return (await site.make(spec, "run")).folder if makes else None

    async def check(folder: str | None) -> dict[str, Any]:
        connection = await site.connection(spec)
        facts = await preflight.describe(connection)
        if folder:
            await preflight.check_is_shared(connection, folder, hosts.names[site.maker_of(spec)])
            facts |= await preflight.check_round_trip(connection, folder, hosts.rank)
        return facts

    try:
        folders = await hosts.each(make())
        facts = (await hosts.each(check(folders[site.maker_of(spec)])))[0]
    finally:
        await session.drop_datasets()
    return facts | {"hosts": list(dict.fromkeys(hosts.names)), "left_behind": session.left_behind}
