"""Calls an S3 client without a run."""

import uvloop

from iobench.engine.io.target_registry import target_at
from iobench.engine.runtime import Runtime
from iobench.runner.storage import preflight


def round_trip(**settings):
    async def main():
        connection = await preflight.connect(target_at(**settings), Runtime())
        try:
            await preflight.check_round_trip(connection, "folder/", 0)
            return await preflight.describe(connection)
        finally:
            await preflight.disconnect(connection)

    return uvloop.run(main())
