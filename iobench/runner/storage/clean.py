"""Removes the marked folders of a target that no living run uses."""

from typing import Any

from iobench.engine.io.connection import Connection
from iobench.runner.storage.marked_folder import MARKER_FORMAT, MarkedFolder


async def clean(connection: Connection, dry_run: bool, stale_after: float) -> list[dict[str, Any]]:
    """One row for each marked folder, with what became of it."""
    found = await MarkedFolder.find(connection)
    alive = [marked for marked in found if marked.is_in_use(stale_after)]
    users = {name: marked for marked in alive for name in (marked.name, *marked.marker.get("uses", []))}
    rows = []
    # The folder that made the target itself goes last, and takes it along if it is then empty.
    for marked in sorted(found, key=lambda marked: marked.marker.get("levels_made", 0)):
        row: dict[str, Any] = {
            "url": marked.url,
            "kind": marked.marker.get("kind"),
            "objects": None,
            "reason": None,
        }
        if user := users.get(marked.name):
            owner = user.marker["owner"]
            row |= {"outcome": "in use", "reason": f"process {owner['pid']} on {owner['host']} is using it"}
        elif "unreadable" in marked.marker:
            row |= {"outcome": "skipped", "reason": f"its marker cannot be read: {marked.marker['unreadable']}"}
        elif marked.marker.get("format") != MARKER_FORMAT:
            row |= {"outcome": "failed", "reason": "a newer iobench made it; upgrade to remove it"}
        elif dry_run:
            row |= {"outcome": "would remove", "objects": await marked.count()}
        else:
            removal = await marked.remove()
            row |= {
                "outcome": "failed" if removal.problem else "removed",
                "objects": removal.objects,
                "reason": removal.problem,
            }
        rows.append(row)
    return rows
