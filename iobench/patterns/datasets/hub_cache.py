"""Hugging Face's cache of a repository: each file once in `blobs`, and again in the snapshot of every revision."""

from iobench.base.errors import InputError
from iobench.engine.io.connection import Connection
from iobench.engine.io.target import Listing

SNAPSHOTS = "snapshots"
_LONGEST_REF = 128


def is_one(listing: Listing) -> bool:
    folders = set(listing.folders)
    return SNAPSHOTS in folders and "blobs" in folders


async def current(connection: Connection, folder: str, revisions: list[str]) -> str:
    """The snapshot that the library loads by default."""
    main = (await connection.get(f"{folder}refs/main", _LONGEST_REF) or b"").decode(errors="replace").strip()
    if main in revisions:
        return main
    if len(revisions) == 1:
        return revisions[0]
    raise InputError(
        f"{folder or 'dataset.url'} is a Hugging Face cache whose refs/main names no snapshot. "
        f"Give one folder of {folder}{SNAPSHOTS}/ as dataset.url"
    )
