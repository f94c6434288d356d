"""`iobench clean`."""

from iobench.config.overrides import Setting
from iobench.config.patterns import load_target
from iobench.runner.session import Session
from iobench.runner.storage.clean import Cleaned
from iobench.runner.storage.clean import clean as clean_target
from iobench.runner.storage.folders import cache_target


async def clean(
    session: Session, target: str, settings: tuple[Setting, ...], dry_run: bool, stale_after: float
) -> Cleaned:
    """The target and its cache, on all hosts."""
    open_targets = session.open_targets
    spec = await session.hosts.call_on_root(lambda: load_target(target, settings))
    specs = [spec, cache_target(spec)] if spec.cache else [spec]

    async def clean_here() -> list[Cleaned]:
        own = [await open_targets.connection(one) for one in specs if open_targets.makes_folders_in(one)]
        return [await clean_target(connection, dry_run, stale_after) for connection in own]

    found = [one for of_task in (await session.hosts.each(clean_here())).values() for one in of_task]
    retention = next((one.retention for one in found if one.retention), None)
    return Cleaned([row for one in found for row in one.rows], retention)
