"""The S3 client beside s3fs, s5cmd, obstore and a bare socket loop. Each group yields one round's rows.

Bytes and CPU time are read from outside a steady run. Large GETs beat the bare loop because iobench keeps only the
bytes that it checks. Small GETs of these few objects share signatures, so a dataset of many costs a little more. MinIO
takes uploads slowly, and the bare loop's figure then varies severalfold, so the bare store's rows are the steadier.
"""

import contextlib
import os
import shutil
import sys
from pathlib import Path

import trustme

from benchmarks import outside
from benchmarks.outside import ON_SERVER_CORE
from benchmarks.speed import KIB, MIB, Row
from tests.support import servers
from tests.support.command import PROGRAM

UNIT = "GB per CPU-second"
# s3fs hashes a whole upload and then sends it, so a short look could see more of one than of the other.
LONGER_FOR_S3FS = 3


@contextlib.contextmanager
def store(ram, secure, start=servers.start_minio):
    folder = ram / "store"
    with start(folder, authority=trustme.CA() if secure else None, launcher=ON_SERVER_CORE) as server:
        yield server.new_bucket(), os.environ | ({"AWS_CA_BUNDLE": str(folder / "ca.pem")} if secure else {})
    shutil.rmtree(folder)


def start_bare_store(folder, authority, launcher):
    folder.mkdir()
    port = servers.free_port()
    command = [*launcher, sys.executable, Path(__file__).with_name("bare_store.py"), str(port)]
    if authority:
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "own.pem")
        authority.cert_pem.write_to_path(folder / "ca.pem")
        command.append(folder / "own.pem")
    url = f"{'https' if authority else 'http'}://127.0.0.1:{port}"
    return servers.Server(command, url, folder, verify=authority and str(folder / "ca.pem"))


STORES = {"MinIO": servers.start_minio, "a bare store": start_bare_store}


def of_iobench(iobench, bucket, environment, **keys):
    pattern = {"pattern": "throughput", "duration": 60, "target": bucket.target()} | keys
    command = [*PROGRAM, "run", iobench.write(pattern)]
    return outside.bytes_per_cpu_second(command, "Measuring", cwd=iobench.folder, env=environment) / 1e9


def of_peer(iobench, bucket, environment, client, operation, size, keys):
    arguments = [client, operation, bucket.server.url, bucket.name, size, *keys]
    command = [sys.executable, "-m", "benchmarks.s3_peers", *arguments]
    if client == "s5cmd":
        script = iobench.folder / "s5cmd"
        script.write_text("".join(f"cat s3://{bucket.name}/{key}\n" for key in keys * 500))
        command = ["s5cmd", "--endpoint-url", bucket.server.url, "--numworkers", 16, "run", script]
    longer = LONGER_FOR_S3FS if (client, operation) == ("s3fs", "put") else 1
    return outside.bytes_per_cpu_second(command, None, longer, env=environment) / 1e9


def _name(client):
    return "bare socket loop" if client == "bare" else client


def gets(iobench, ram, disk):
    goals = {
        ("MinIO", False): {8 * MIB: {"s3fs": 2.5, "s5cmd": 1.5, "bare": None}, 110 * KIB: {"s3fs": 7, "bare": 0.85}},
        ("MinIO", True): {size: {"obstore": 0.95, "bare": None} for size in (8 * MIB, 110 * KIB)},
        ("a bare store", False): {110 * KIB: {"bare": 0.85}},
    }
    for (server, secure), sizes in goals.items():
        with store(ram, secure, STORES[server]) as (bucket, environment):
            for size, peers in sizes.items():
                work = f"GET of {'8 MiB' if size > MIB else '110 KiB'} from {server}{' over TLS' * secure}"
                rate = of_iobench(iobench, bucket, environment, objects=32, object_size=size, concurrency=16)
                keys = [key for key, (found, _) in bucket.objects().items() if found == size]
                for client, goal in peers.items():
                    theirs = of_peer(iobench, bucket, environment, client, "get", size, keys)
                    yield Row(work, _name(client), goal, rate, theirs, UNIT)


def uploads(iobench, ram, disk):
    load = {"operation": "write", "objects": 1, "object_size": "128MiB", "concurrency": 4}
    for server, start in STORES.items():
        for secure in (False, True):
            peers = {"bare": 0.8} | ({"s3fs": 4} if server == "MinIO" and not secure else {})
            with store(ram, secure, start) as (bucket, environment):
                rate = of_iobench(iobench, bucket, environment, **load)
                for client, goal in peers.items():
                    keys = ["peer"] if client == "s3fs" else "abcd"
                    theirs = of_peer(iobench, bucket, environment, client, "put", 16 * MIB, keys)
                    yield Row(
                        f"Multipart upload to {server}{' over TLS' * secure}", _name(client), goal, rate, theirs, UNIT
                    )
