"""A training loop on a real loader library, for the profiler to watch. It takes a pattern's keys as JSON.

It prints its steps, and its utilization from the first step's start to the last one's end.
"""

import json
import sys
import tempfile
import time

from tests.jobs.real_loaders import Source, loader_of


def train(loader, step_time):
    steps = []
    for _ in loader:
        start = time.monotonic()
        time.sleep(step_time)
        steps.append((start, time.monotonic()))
    computing = sum(end - start for start, end in steps)
    return {"steps": len(steps), "utilization": computing / (steps[-1][1] - steps[0][0])}


if __name__ == "__main__":
    keys = json.loads(sys.argv[1])
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        source = Source(keys["dataset"]["url"], keys | keys["dataset"] | {"cache": folder}, keys["batch_size"])
        print(json.dumps(train(loader_of(source, keys["readers"], prefetch=2), keys["step_time"])))
