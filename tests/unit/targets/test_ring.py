"""The io_uring ring, on a pipe whose writer decides when each request ends."""

import contextlib
import mmap
import os
import select
import threading
import time

import pytest

from iobench.base import memory_order
from iobench.targets.folder import ring
from tests.support.needs import need_privilege

# In seconds. A wait that sleeps through a completion lasts so long.
PATIENCE = 20


@pytest.fixture
def pipe():
    with contextlib.ExitStack() as stack:
        ends = os.pipe()
        for end in ends:
            stack.callback(os.close, end)
        yield ends


def new_ring():
    try:
        return contextlib.closing(ring.Ring([memoryview(mmap.mmap(-1, mmap.PAGESIZE))]))
    except OSError:
        need_privilege(False, "io_uring")


class DeafPoll:
    """As on the kernels that wake no poller for a deferred completion."""

    def register(self, descriptor, events):
        pass

    def poll(self, milliseconds):
        time.sleep(milliseconds / 1000)


@pytest.mark.parametrize("kernel", ["5.10", "6.8"])
def test_a_wait_with_a_time_limit_ends_at_the_limit_or_with_the_request(pipe, monkeypatch, kernel):
    if kernel == "5.10":
        for missing in ("_SINGLE_ISSUER", "_DEFER_WORK", "_FEATURE_TIME_LIMIT"):
            monkeypatch.setattr(ring, missing, 0)
    else:
        need_privilege(tuple(map(int, os.uname().release.split(".")[:2])) >= (5, 11), "Linux 5.11")
        monkeypatch.setattr(select, "poll", DeafPoll)
    with new_ring() as queue:
        queue.add(0, False, pipe[0], 0, 100)
        start = time.monotonic()
        early = [*queue.reap(-1.0), *queue.reap(0.05)]
        waited = time.monotonic() - start
        threading.Timer(0.05, os.write, (pipe[1], b"seven b")).start()
        assert not early and waited >= 0.05
        assert list(queue.reap(PATIENCE)) == [(0, 7)]
        assert time.monotonic() - start < PATIENCE / 2


def test_with_a_weak_memory_order_a_completion_is_read_between_two_fences(pipe, monkeypatch):
    """Its bytes are right only between them, as they may be on Arm, and the kernel gets its place back later."""
    real_fence, results, heads = memory_order.fence, [7, -1], []
    with new_ring() as queue, monkeypatch.context() as patch:

        def fence():
            real_fence()
            queue._ends[ring._RESULT] = results.pop(0)
            heads.append(queue._end_head[0])

        patch.setattr(memory_order, "IS_WEAK", True)
        patch.setattr(memory_order, "fence", fence)
        os.write(pipe[1], b"x")
        queue.add(0, False, pipe[0], 0, 100)
        assert list(queue.reap()) == [(0, 7)]
        assert (heads, queue._end_head[0]) == ([0, 0], 1)
