"""The latency that iobench records on a GCS emulator and on Azurite, beside that of gcsfs and adlfs alone.

The two take turns, request by request, on one event loop.
"""

import contextlib
import os
import statistics
import tempfile
import time
from functools import partial

import click
import uvloop

from iobench.base.units import KIB, MIB, format_size
from iobench.engine.io.payload import Blob, Payload
from iobench.engine.io.target_registry import target_at
from tests.support import clouds, servers
from tests.support.proxy import Proxy
from tests.support.target_contract import opened

# How many turns each size gets.
TURNS = {4 * KIB: 60, 256 * KIB: 60, 8 * MIB: 12}
GOAL = 0.1
# In seconds. The second is about what a request takes in either cloud.
DELAYS = (0.0, 0.02)


@contextlib.asynccontextmanager
async def bare_library(store, endpoint):
    if isinstance(store, clouds.GcsBucket):
        import gcsfs

        system = gcsfs.core.GCSFileSystem(asynchronous=True, **store.options(endpoint))
        async with await system._set_session():
            yield system
    else:
        import adlfs

        system = adlfs.AzureBlobFileSystem(skip_instance_cache=True, **store.options(endpoint))
        async with system.service_client:
            yield system


async def timed(request):
    start = time.monotonic()
    await request()
    return time.monotonic() - start


async def recorded(storage, request):
    await request()
    (row,) = (rows.pop() for rows in storage._recorder.rows.values() if rows)
    return row[4] - row[2]


async def rows(store, endpoint):
    found = []
    async with (
        opened(target_at(**store.target(endpoint))) as (storage, _, folder),
        bare_library(store, endpoint) as bare,
    ):
        path = f"{store.name}/trial/{folder}theirs"
        for size, turns in TURNS.items():
            blob, data = Blob("ours", size, Payload(1)), os.urandom(size)
            work = {
                "Write": (partial(storage.write, blob), partial(bare._pipe_file, path, data)),
                "Read": (partial(storage.read, [(blob, 0, size)]), partial(bare._cat_file, path, 0, size)),
            }
            for operation, (ours, theirs) in work.items():
                sides = [partial(recorded, storage, ours), partial(timed, theirs)]
                times = [[], []]
                for turn in range(turns):
                    for side in (turn % 2, 1 - turn % 2):
                        times[side].append(await sides[side]())
                found.append((f"{operation} {format_size(size)}", *map(statistics.median, times)))
    return found


def verdict(ratio):
    return "yes" if abs(ratio - 1) <= GOAL else f"**no**, {'slower' if ratio > 1 else 'faster'}"


@click.command()
def main():
    """Needs the extras gcs and azure, gcp-storage-emulator, and azurite-blob on PATH."""
    servers.isolate_environment()
    print(f"| Library | Added delay | Request | iobench | Alone | Ratio | Within {GOAL:.0%} |\n{'|---' * 7}|")
    kinds = {"gcsfs": (clouds.gcs_emulator, clouds.GcsBucket), "adlfs": (clouds.azurite, clouds.AzureContainer)}
    for library, (start, new_store) in kinds.items():
        with tempfile.TemporaryDirectory() as folder, start(folder) as server, Proxy(server) as proxy:
            for proxy.delay in DELAYS:
                for request, ours, theirs in uvloop.run(rows(new_store(server), proxy.url if proxy.delay else server)):
                    ratio = ours / theirs
                    cells = [library, f"{proxy.delay * 1e3:.0f} ms", request, f"{ours * 1e3:.2f} ms"]
                    cells += [f"{theirs * 1e3:.2f} ms", f"{ratio:.2f}", verdict(ratio)]
                    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
