"""What becomes of the bytes that iobench replaces or deletes in a store, and the words for that."""

import math
from typing import NamedTuple

from iobench.base.errors import StorageError
from iobench.base.units import format_size
from iobench.engine.io.connection import Connection
from iobench.engine.io.target import Retention
from iobench.runner.storage.old_versions import OldVersions
from iobench.runner.storage.preflight import OWN_OBJECTS


class Keeping(NamedTuple):
    """With neither, deleted bytes go at once."""

    # Why they stay after the clean-up.
    retention: Retention | None
    # Where they are versions, which stay at least until then.
    versions: OldVersions | None

    def note(self, label: str, written: float, stored: float) -> str | None:
        """For a run that writes so much in all, and holds so much at once."""
        if self.retention:
            return staying(self.retention, label, written)
        if not self.versions or written <= stored:
            return None
        if written == math.inf:
            return (
                f"{label} is versioned. About once a second, iobench removes the versions that the run has replaced "
                "or deleted, so they take a little more space. Those requests are neither timed nor counted."
            )
        return (
            f"{label} is versioned, so what the run replaces or deletes takes space until the clean-up removes it. "
            f"That makes {format_size(written)} in all."
        )


def staying(retention: Retention, label: str, written: float) -> str:
    size = "how much is not known beforehand" if written == math.inf else f"about {format_size(written)}"
    stays = f"all that iobench writes under {label} {'stays' if retention.is_certain else 'may stay'}"
    return f"{retention.cause} So {stays} after the clean-up: {size}. {retention.remedy}"


async def look_up(connection: Connection) -> Keeping:
    """Nothing is written."""
    retention, versions = await connection.call(connection.target.retention), await OldVersions.of(connection)
    return Keeping(retention, versions if versions and versions.keeps_bytes else None)


async def try_out(connection: Connection, folder: str) -> Keeping:
    """After the checks in this marked folder. Their deleted objects show what a look at the settings can miss."""
    found = await look_up(connection)
    if found.versions and not found.retention:
        try:
            await found.versions.remove(folder + OWN_OBJECTS, lambda version: True)
        except StorageError as error:
            cause = f"The bucket is versioned, and a version could not be removed: {error}."
            return found._replace(retention=Retention(cause, "Run `iobench clean` once that is mended."))
    return found
