"""What io_uring's ring adds to a request: `python -m benchmarks.ring [CHECKOUT]`.

With the folder of another checkout, the two take turns, and that one comes second in each row.
"""

import mmap
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

ROUNDS, WAKE_UPS, DEPTH, REQUESTS, BLOCK = 9, 10, 32, 100_000, 4096


def lateness(ring_class):
    """Seconds from a request's end until a wait with a time limit returns, as in a paced load."""
    (reader, writer), ring, ends, found = os.pipe(), ring_class([memoryview(mmap.mmap(-1, BLOCK))]), [], []

    def end_the_request():
        ends.append(time.monotonic())
        os.write(writer, b"x")

    for _ in range(WAKE_UPS):
        ring.add(0, False, reader, 0, 1)
        threading.Timer(0.01, end_the_request).start()
        while not list(ring.reap(0.05)):
            pass
        found.append(time.monotonic() - ends[-1])
    return statistics.median(found)


def cost(ring_class):
    """CPU seconds for each read of a cached block."""
    ring = ring_class([memoryview(mmap.mmap(-1, BLOCK)) for _ in range(DEPTH)])
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(bytes(BLOCK))
        descriptor, start, done, free = file.fileno(), time.thread_time(), 0, range(DEPTH)
        while done < REQUESTS:
            for slot in free:
                ring.add(slot, False, descriptor, 0, BLOCK)
            free = [slot for slot, _ in ring.reap()]
            done += len(free)
        ring.close()
        return (time.thread_time() - start) / done


def measure_in(checkout):
    command = [sys.executable, "-P", __file__, "--here"]
    return map(float, subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(checkout)}).split())


def main():
    if sys.argv[1:] == ["--here"]:
        from iobench.targets.folder.ring import Ring

        print(lateness(Ring), cost(Ring))
        return
    checkouts = [Path(__file__).parent.parent, *sys.argv[1:]]
    rounds = [[tuple(measure_in(checkout)) for checkout in checkouts] for _ in range(ROUNDS)]
    for at, name in enumerate(("A paced request ends late by", "CPU time for each request")):
        medians = (statistics.median(one[at] for one in column) for column in zip(*rounds, strict=True))
        print(f"{name}: " + ", ".join(f"{1e6 * seconds:,.2f} µs" for seconds in medians))


if __name__ == "__main__":
    main()
