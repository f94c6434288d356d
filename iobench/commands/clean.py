"""`iobench clean`."""

from typing import Any

from iobench.config.overrides import Setting
from iobench.config.patterns import load_target
from iobench.runner.session import Session
from iobench.runner.storage.clean import clean as clean_target
from iobench.runner.storage.folders import cache_target

Rows = list[dict[str, Any]]


async def clean(
    session: Session, target: str, settings: tuple[Setting, ...], dry_run: bool, stale_after: float
) -> Rows:
    """One row for each marked folder in the target and in its cache, on all hosts."""
    open_targets = session.open_targets
    spec = await session.hosts.call_on_root(lambda: load_target(target, settings))
    specs = [spec, cache_target(spec)] if spec.cache else [spec]

    async def clean_here() -> Rows:
        own = [await open_targets.connection(one) for one in specs if open_targets.makes_folders_in(one)]
        return [row for connection in own for row in await clean_target(connection, dry_run, stale_after)]

    return [row for rows in (await session.hosts.each(clean_here())).values() for row in rows]
