"""`iobench clean`: removes the marked folders of a target that no living run uses."""

from typing import Any

from iobench.engine.connection import Connection
from iobench.runner.workspace import MARKER_FORMAT, Workspace


async def clean(connection: Connection, dry_run: bool, stale_after: float) -> list[dict[str, Any]]:
    """One row for each marked folder, with what became of it."""
    found = await Workspace.find(connection)
    alive = [workspace for workspace in found if workspace.is_in_use(stale_after)]
    users = {name: workspace for workspace in alive for name in (workspace.name, *workspace.marker.get("uses", []))}
    rows = []
    # The folder that made the target itself goes last, and takes it along if it is then empty.
    for workspace in sorted(found, key=lambda workspace: workspace.marker.get("levels_made", 0)):
        row: dict[str, Any] = {
            "url": workspace.url,
            "kind": workspace.marker.get("kind"),
            "objects": None,
            "reason": None,
        }
        if user := users.get(workspace.name):
            owner = user.marker["owner"]
            row |= {"outcome": "in use", "reason": f"process {owner['pid']} on {owner['host']} is using it"}
        elif "unreadable" in workspace.marker:
            row |= {"outcome": "skipped", "reason": f"its marker cannot be read: {workspace.marker['unreadable']}"}
        elif workspace.marker.get("format") != MARKER_FORMAT:
            row |= {"outcome": "failed", "reason": "a newer iobench made it; upgrade to remove it"}
        elif dry_run:
            row |= {"outcome": "would remove", "objects": await workspace.count()}
        else:
            removal = await workspace.remove()
            row |= {
                "outcome": "failed" if removal.problem else "removed",
                "objects": removal.objects,
                "reason": removal.problem,
            }
        rows.append(row)
    return rows
