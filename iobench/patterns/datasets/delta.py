"""A Delta table's folder keeps removed files until a vacuum. Its log says which are live."""

import json
import re
from collections import defaultdict
from typing import Any
from urllib.parse import unquote

from iobench.base.errors import InputError
from iobench.engine.io.payload import Blob
from iobench.engine.runtime import for_each
from iobench.patterns.datasets.formats import Look
from iobench.patterns.datasets.listing import AT_ONCE
from iobench.patterns.datasets.tables import DELTA_LOG

_COMMIT = re.compile(r"(\d{20})\.json")
# The version, and for a checkpoint in several parts their number.
_CHECKPOINT = re.compile(r"(\d{20})\.checkpoint(?:\.\d{10}\.(\d{10}))?\.parquet")
_ABSOLUTE = re.compile(r"/|[a-z0-9]+:/")
Action = dict[str, Any]


async def live_files(look: Look, files: list[Blob]) -> list[Blob]:
    import pyarrow

    for table in sorted(look.delta_tables):
        try:
            live = await _live(look, table)
        except (ValueError, LookupError, TypeError, AttributeError, OSError, pyarrow.ArrowException) as error:
            raise InputError(
                f"cannot tell the live files from {table}{DELTA_LOG} ({error}). List the live files in dataset.url"
            ) from error
        await _check_that_they_exist(look, live.keys() - {file.key for file in files})
        removed = {file.key for file in files if file.key.startswith(table) and file.key not in live}
        for key in removed:
            look.left_out.add("not live in the Delta table", key)
        files = [file for file in files if file.key not in removed]
        if any(added.get("deletionVector") for added in live.values()):
            look.assumptions.append("Rows that the Delta table's deletion vectors hide are counted as samples.")
    return files


async def _check_that_they_exist(look: Look, unmatched: set[str]) -> None:
    """A glob may have passed over these. A few show whether the table is whole."""
    for key in sorted(unmatched)[:AT_ONCE]:
        if not await look.find(key):
            raise InputError(
                f"the Delta table's log names {key}, which does not exist. Fetch the table again, or list the live "
                "files in dataset.url"
            )


async def _live(look: Look, table: str) -> dict[str, Action]:
    log = f"{table}{DELTA_LOG}/"
    names = [name async for page in look.connection.pages(log) for name in page.objects]
    in_order, read = _files_to_replay(names), {}

    async def fetch(name: str) -> None:
        file = await look.find(log + name)
        read[name] = _actions(name, await look.read(file, 0, file.size)) if file else []

    await for_each(in_order, fetch, AT_ONCE)
    live: dict[str, Action] = {}
    for actions in map(read.__getitem__, in_order):
        # One commit may remove a file and add it again.
        for removed in filter(None, (action.get("remove") for action in actions)):
            live.pop(table + unquote(removed["path"]), None)
        for added in filter(None, (action.get("add") for action in actions)):
            if _ABSOLUTE.match(added["path"]):
                raise ValueError("it names files by absolute paths, as a shallow clone does")
            live[table + unquote(added["path"])] = added
    return live


def _files_to_replay(names: list[str]) -> list[str]:
    """The newest whole checkpoint, and the commits after it."""
    parts = defaultdict(list)
    for match in filter(None, map(_CHECKPOINT.fullmatch, names)):
        parts[int(match[1]), int(match[2] or 1)].append(match[0])
    whole = [(version, found) for (version, wanted), found in parts.items() if len(found) == wanted]
    version, checkpoint = max(whole, default=(-1, []))
    commits = {int(match[1]): match[0] for match in filter(None, map(_COMMIT.fullmatch, names))}
    later = range(version + 1, max(commits, default=0) + 1)
    if any(number not in commits for number in later):
        raise ValueError("a version is missing")
    return checkpoint + [commits[number] for number in later]


def _actions(name: str, content: bytes) -> list[Action]:
    import pyarrow.parquet

    if name.endswith(".json"):
        return [json.loads(line) for line in content.splitlines() if line.strip()]
    checkpoint = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content))
    actions: list[Action] = checkpoint.read(["add.path", "add.deletionVector", "sidecar"]).to_pylist()
    if any(action.get("sidecar") for action in actions):
        raise ValueError("its checkpoint has sidecar files")
    return actions
