"""One rank of a job without iobench. It takes a pattern's keys as JSON, and the first rank prints the figures.

Its GPU is a sleep. Two ranks meet before each step, over the socket whose descriptor is in PEER.
"""

import inspect
import json
import os
import socket
import sys
import time
from pathlib import Path
from statistics import fmean

import functions


def everyone(flag=True):
    if "PEER" not in os.environ:
        return flag
    peer.sendall(bytes([flag]))
    return bool(peer.recv(1)[0]) and flag


def call(role, **more):
    function, given = getattr(functions, keys["code"][role]), arguments | more
    wanted = inspect.signature(function).parameters
    return function(**{name: value for name, value in given.items() if name in wanted or "given" in wanted})


def timed(role, path):
    """The seconds until all ranks have returned, and until all are done."""
    everyone()
    start, returned = time.monotonic(), call(role, path=path)
    everyone()
    blocked = time.monotonic() - start
    for name in ("result", "wait_until_finished"):
        getattr(returned, name, lambda: None)()
    everyone()
    return blocked, time.monotonic() - start


def new_path(number):
    if "://" not in (path := f"{keys['place']}/{number}"):
        os.makedirs(path, exist_ok=True)
    return path


def evict(place):
    for path in filter(Path.is_file, Path(place).rglob("*")):
        with path.open() as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def train():
    loader, steps = call("loader"), []
    evict(arguments["data"])
    everyone()
    for _ in range(keys.get("epochs", 1)):
        batches = iter(loader)
        while everyone(next(batches, None) is not None):
            start = time.monotonic()
            time.sleep(keys["step_time"])
            steps.append((start, time.monotonic()))
            if "checkpoint" in keys and len(steps) % keys["checkpoint"]["every"] == 0:
                timed("save", new_path(len(steps)))
                steps.append((time.monotonic(),) * 2)
    return {"gpu.utilization": sum(end - start for start, end in steps) / (steps[-1][1] - steps[0][0])}


def save_and_restore():
    times = []
    for number in range(keys.get("count", 1)):
        time.sleep(keys.get("interval", 0) - (times[-1][1] - times[-1][0] if times else 0))
        times.append(timed("save", path := new_path(number)))
    evict(path)
    if "load" in keys["code"]:
        return {"model_load.time": timed("load", path)[1]}
    blocked, durable = map(fmean, zip(*times, strict=True))
    found = {"checkpoint.blocked_time": blocked, "checkpoint.durable_time": durable}
    return found | {"restore.time": timed("restore", path)[1]} if "restore" in keys["code"] else found


if __name__ == "__main__":
    keys, peer = json.loads(sys.argv[1]), "PEER" in os.environ and socket.socket(fileno=int(os.environ["PEER"]))
    arguments = {"rank": int(os.environ["RANK"]), "world_size": keys["gpus"]}
    arguments |= {
        "data": keys.get("dataset", {}).get("url"),
        **{key: keys.get(key) for key in ("batch_size", "readers")},
    }
    arguments["state"] = call("state") if "state" in keys["code"] else None
    print(json.dumps(train() if "loader" in keys["code"] else save_and_restore()), flush=True)
    everyone()
