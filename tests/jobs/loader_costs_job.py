"""Times a real loader library's own work. It takes its `settings` and a list of `trials` as JSON."""

import gc
import json
import multiprocessing
import resource
import sys
import tempfile
import time
from functools import partial
from statistics import fmean

from tests.jobs.real_loaders import Source, joined, loader_of


def cpu(build, step):
    """The CPU time of one reader up to its last batch: of the thread that builds batches, and in all."""
    used = multiprocessing.RawArray("d", 2)

    def collate(samples):
        size = len(joined(samples))
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        used[:] = time.thread_time(), time.process_time() + children.ru_utime + children.ru_stime
        return size

    loader = build(collate)
    # One collection of all that the reader inherits would fall into some trials and not into others.
    gc.freeze()
    for _ in loader:
        pass
    gc.unfreeze()
    return list(used)


def taking(build, step):
    """The mean time between two steps, once the readers are ahead."""
    waits, ended = [], time.monotonic()
    for _ in build(joined):
        waits.append(time.monotonic() - ended)
        time.sleep(step)
        ended = time.monotonic()
    return [fmean(waits[len(waits) // 4 :])]


def restart(build, step):
    """From an epoch's last batch to the next one's first: the time, and the stepping thread's CPU time."""
    loader = build(joined)
    for _ in loader:
        time.sleep(step)
        ended = time.monotonic(), time.thread_time()
    first, *_ = [(time.monotonic(), time.thread_time()) for _ in loader]
    return [now - before for now, before in zip(first, ended, strict=True)]


def carry_out(trial, settings):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        source = Source(trial["url"], settings | {"cache": folder}, trial["batch_size"])
        return globals()[trial["measure"]](partial(loader_of, source, trial["readers"], 2), trial["step"])


if __name__ == "__main__":
    job = json.loads(sys.argv[1])
    print(json.dumps([carry_out(trial, job["settings"]) for trial in job["trials"]]))
