"""Do keys that expire show in the latency? Small reads from MinIO, with fixed keys and with keys that live 3 s.

Each fetch takes 300 ms. The runs of both kinds take turns, and the figures are their medians.
"""

import os
import statistics
import tempfile
from pathlib import Path

from tests.support import expiring_keys, servers
from tests.support.command import PROGRAM_WITHOUT_HTML, Command

_LIFE, _FETCH, _SECONDS, _ROUNDS = 3, 0.3, 5, 3
# At this pace, one request that waits for each fetch is enough to move the p99.
_PATTERN = {"pattern": "throughput", "objects": 16, "object_size": "16KiB", "concurrency": 2, "processes": 1}
_PATTERN |= {"duration": _SECONDS, "requests_per_second": 40, "probes": False}
_FIGURES = ("read.latency_p50", "read.latency_p99", "read.latency_max", "requests.retries")


def main() -> None:
    servers.isolate_environment()
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name, servers.start_minio(Path(name) / "minio") as server:
        folder, bucket, iobench = Path(name), server.new_bucket(), Command(name)
        iobench.program = PROGRAM_WITHOUT_HTML
        keys = (servers.ACCESS_KEY, servers.SECRET_KEY)
        kinds = {"fixed": {}, "expiring": expiring_keys.environment(folder, _LIFE, f"sleep {_FETCH}", keys)}
        print("| Client | Keys | p50 | p99 | Slowest | Retries |\n|---|---|---|---|---|---|")
        for client in ("native", "s3fs"):
            pattern = _PATTERN | {"target": bucket.target(client=client)}
            rounds = [
                {kind: iobench.run(pattern, env=os.environ | variables).metrics for kind, variables in kinds.items()}
                for _ in range(_ROUNDS)
            ]
            for kind in kinds:
                *times, retries = (statistics.median(one[kind][figure] for one in rounds) for figure in _FIGURES)
                print(f"| {client} | {kind} | {' | '.join(f'{1000 * time:.1f} ms' for time in times)} | {retries:g} |")
        print(f"\nThe keys were fetched {len(expiring_keys.fetches(folder))} times in {2 * _ROUNDS} runs.")


if __name__ == "__main__":
    main()
