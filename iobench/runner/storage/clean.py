"""Removes the marked folders of a target that no living run uses."""

from typing import Any, NamedTuple

from iobench.base.errors import StorageError
from iobench.engine.io.connection import Connection
from iobench.engine.io.target import Retention
from iobench.runner.storage.marked_folder import MARKER, MARKER_FORMAT, RETAINED, MarkedFolder
from iobench.runner.storage.old_versions import OldVersions

Row = dict[str, Any]


class Cleaned(NamedTuple):
    # One for each marked folder, with what became of it.
    rows: list[Row]
    # Why deleted bytes stay, where that bears on the rows or on what they cannot show.
    retention: Retention | None


async def clean(connection: Connection, dry_run: bool, stale_after: float) -> Cleaned:
    found = await MarkedFolder.find(connection)
    retention, old = await connection.call(connection.target.retention), await OldVersions.of(connection)
    try:
        found += await MarkedFolder.find_deleted(connection, old, {marked.name for marked in found}) if old else []
    except StorageError:
        if not retention:
            raise
        old = None
    alive = [marked for marked in found if marked.is_in_use(stale_after)]
    users = {name: marked for marked in alive for name in (marked.name, *marked.marker.get("uses", []))}
    rows, retains = [], retention is not None and retention.is_certain
    # The folder that made the target itself goes last, and takes it along if it is then empty.
    for marked in sorted(found, key=lambda marked: marked.marker.get("levels_made", 0)):
        row: Row = {"url": marked.url, "kind": marked.marker.get("kind"), "objects": None, "reason": None}
        if old_bytes := await _old_bytes(marked, old):
            row["old_version_bytes"] = old_bytes
        if spared := await _why_not(marked, users.get(marked.name)):
            rows.append(row | spared)
        else:
            rows.append(row | await (_foresee(marked, old, retains) if dry_run else _remove(marked, old, retains)))
    return Cleaned(rows, retention if not old or any(RETAINED in row for row in rows) else None)


async def _old_bytes(marked: MarkedFolder, old: OldVersions | None) -> int:
    """Where they cannot be listed, the marker may have an estimate."""
    if old:
        return await old.size(marked.folder, lambda one: not one.is_latest and one.key != marked.folder + MARKER)
    return marked.marker.get(RETAINED) or 0


async def _why_not(marked: MarkedFolder, user: MarkedFolder | None) -> Row | None:
    if user:
        owner = user.marker["owner"]
        return {"outcome": "in use", "reason": f"process {owner['pid']} on {owner['host']} is using it"}
    if "unreadable" in marked.marker:
        return {"outcome": "skipped", "reason": f"its marker cannot be read: {marked.marker['unreadable']}"}
    if marked.marker.get("format") != MARKER_FORMAT:
        return {"outcome": "failed", "reason": "a newer iobench made it. Upgrade to remove it"}
    # iobench deletes a marker last, so someone else has deleted this one, and may mean to keep the rest.
    if marked.is_deleted and (await marked.contents()).objects:
        return {"outcome": "skipped", "reason": "its marker has been deleted, but it holds other objects"}
    return None


async def _foresee(marked: MarkedFolder, old: OldVersions | None, retains: bool) -> Row:
    contents = await marked.contents()
    row: Row = {"outcome": "would remove", "objects": contents.objects}
    if RETAINED in marked.marker and not old:
        return row | {RETAINED: marked.marker[RETAINED]}
    return row | {RETAINED: contents.bytes + await _old_bytes(marked, old)} if retains else row


async def _remove(marked: MarkedFolder, old: OldVersions | None, retains: bool) -> Row:
    removal = await marked.remove()
    outcome = "emptied" if removal.is_unsure else "failed" if removal.problem else "removed"
    row = {"outcome": outcome, "objects": removal.objects, "reason": removal.problem}
    if removal.has_versions_left:
        return row | {RETAINED: removal.version_bytes_left}
    return row | {RETAINED: removal.bytes} if retains and not (old or removal.problem) else row
