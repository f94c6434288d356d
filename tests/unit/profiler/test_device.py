"""The hook's CUDA events, on a model of a stream: queued work runs in order, and an event passes when it is reached."""

import collections
import sys
from types import SimpleNamespace

import pytest

from iobench.profiler.hook.iobench_hook import device


class Gpu:
    def __init__(self):
        self.now = self.free = 0.0
        self.has_context, self.is_capturing, self.events = True, False, 0

    def queue(self, seconds):
        self.free = max(self.free, self.now) + seconds
        return self.free

    def event(self, enable_timing):
        self.events += 1
        event = SimpleNamespace(at=None)
        event.record = lambda: setattr(event, "at", self.queue(0))
        event.query = lambda: event.at <= self.now
        event.elapsed_time = lambda later: 1000 * (later.at - event.at) if later.query() else 1 / 0
        return event


@pytest.fixture
def gpu(monkeypatch):
    gpu = Gpu()
    cuda = SimpleNamespace(
        is_initialized=lambda: True,
        current_device=lambda: 0,
        is_current_stream_capturing=lambda: gpu.is_capturing,
        Event=gpu.event,
    )
    contexts = SimpleNamespace(_cuda_hasPrimaryContext=lambda _: gpu.has_context)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda, _C=contexts))
    monkeypatch.setattr(device, "time", SimpleNamespace(monotonic=lambda: gpu.now))
    monkeypatch.setattr(device, "_unread", collections.deque())
    gpu.notes = []
    monkeypatch.setattr(device, "note", lambda *words: gpu.notes.append(words))
    return gpu


@pytest.mark.parametrize(("wait", "hidden"), [(0.02, [20_000]), (0.08, [50_000])])
def test_a_wait_is_hidden_for_as_long_as_work_is_queued(gpu, wait, hidden):
    gpu.queue(0.05)
    entered = device.mark()
    gpu.now += wait
    device.measure("loader", entered)
    gpu.now += 1
    device.report()
    assert gpu.notes == [("hidden", "loader", microseconds) for microseconds in hidden]


def test_nothing_is_hidden_once_the_job_has_synchronized(gpu):
    gpu.now = gpu.queue(0.05)
    entered = device.mark()
    gpu.now += 0.08
    device.measure("loader", entered)
    assert (gpu.events, gpu.notes) == (2, [])


@pytest.mark.parametrize("state", [{"has_context": False}, {"is_capturing": True}])
def test_no_event_is_made_where_it_could_harm_the_job(gpu, state):
    vars(gpu).update(state)
    device.measure("loader", device.mark())
    assert gpu.events == 0
