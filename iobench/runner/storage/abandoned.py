"""Removes the marked folders that earlier commands left, as far as this host can see them."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from iobench.base.errors import StorageError
from iobench.base.log import log
from iobench.engine.io.target_spec import TargetSpec
from iobench.patterns.pattern import BasePattern
from iobench.results.summary import Summary
from iobench.runner.storage.folders import cache_target
from iobench.runner.storage.marked_folder import MarkedFolder
from iobench.runner.storage.open_targets import OpenTargets

_OF_A_PROCESS = ("machine", "pid", "started")


def _is_left_by(marked: MarkedFolder, summary: Summary) -> bool:
    """A kept dataset has no owner."""
    owner = marked.marker.get("owner")
    if not owner:
        return False
    if summary.heartbeat:
        return all(owner.get(key) == getattr(summary.heartbeat, key) for key in _OF_A_PROCESS)
    return any(problem.startswith(f"{marked.url} ") for problem in summary.left_behind)


def _written_to(patterns: Iterable[BasePattern]) -> Iterator[TargetSpec]:
    for pattern in patterns:
        for spec, role in pattern.named_targets().values():
            if role != "read-only":
                yield spec
            if spec.cache:
                yield cache_target(spec)


async def remove_abandoned(
    targets: OpenTargets,
    summaries: Sequence[Summary],
    patterns: Iterable[BasePattern],
    note: Callable[[str], None],
    stale_after: float,
) -> dict[str, str]:
    """Only what the commands of these summaries made themselves. Returns why a folder stays, by its URL.

    On another machine, a folder counts as in use until its marker's heartbeat is `stale_after` seconds old.
    """
    ended = [one for one in summaries if (one.heartbeat or one.left_behind) and not one.is_running]
    specs = {(spec.url, spec.server): spec for spec in _written_to(patterns)} if ended else {}
    problems = {}
    for spec in specs.values():
        try:
            found = await MarkedFolder.find(await targets.connection(spec))
        except StorageError as error:
            # A run that needs this target will say so.
            log.warning("Cannot look for what is left in %s: %s", spec.label, error)
            continue
        for marked in sorted(found, key=lambda one: one.marker.get("levels_made", 0)):
            if any(_is_left_by(marked, summary) for summary in ended) and not marked.is_in_use(stale_after):
                note(f"Removing {marked.url}, which an earlier attempt left")
                if problem := (await marked.remove()).problem:
                    problems[marked.url] = problem
    return problems
