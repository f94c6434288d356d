"""The time that a command spends around its measurement."""

import time

from benchmarks.speed import Row


def rows(iobench, ram, disk):
    start = time.monotonic()
    iobench("--help")
    yield Row("`iobench --help`", "0.3 s", 1, time.monotonic() - start, 0.3, "s", at_most=True)
