"""Folders as runs leave them behind, and names that could be mistaken for theirs."""

import uvloop
from hypothesis import strategies as st

from iobench.engine.runtime import Runtime
from iobench.runner.storage import preflight
from iobench.runner.storage.clean import clean
from iobench.runner.storage.marked_folder import MARKER, MarkedFolder

LOOK_ALIKE = "iobench-run-20260101T000000-0123456789ab"
NAMES = st.sampled_from(["a", "b c", "*", "[a]", "a?", "é", "iobench-", "iobench-data", LOOK_ALIKE, MARKER, "uploads"])
PATHS = st.lists(NAMES, min_size=1, max_size=3).map("/".join)
PREFIXES = st.sampled_from(["t", "t*", "[t]", "t?"])


def on_target(spec, work):
    async def main():
        connection = await preflight.connect(spec, Runtime())
        try:
            return await work(connection)
        finally:
            await preflight.disconnect(connection)

    return uvloop.run(main())


def make(spec, **marker):
    """The name of a new marked folder that holds one object. By default its run has ended."""

    async def work(connection):
        workspace = MarkedFolder.new(connection, "run")
        await workspace.create()
        await workspace.save(**{"owner": None} | marker)
        await connection.call(lambda: connection.target.put(f"{workspace.folder}inner/own", memoryview(b"x")))
        return workspace.name

    return on_target(spec, work)


def cleaned(spec, dry_run=False):
    return [row["outcome"] for row in on_target(spec, lambda connection: clean(connection, dry_run, 600)).rows]
