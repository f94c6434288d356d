"""The hook's CUDA events, on a model of a stream: queued work runs in order, and an event passes when it is reached."""

import sys
from types import SimpleNamespace

import pytest
from pytest import approx

from iobench.profiler.hook.iobench_hook import device, steps
from tests.support.profiles import Script, analyse

STEPS, STEP, LAUNCH = 21, 0.05, 0.001


class Event:
    def __init__(self, job):
        self.job, self.at = job, None

    def query(self):
        return self.at <= self.job.now

    def elapsed_time(self, later):
        assert self.query() and later.query()
        return 1000 * (later.at - self.at)


class Stream:
    device = 0

    def __init__(self, job, stream_id):
        self.job, self.stream_id, self.free, self.events = job, stream_id, 0.0, 0

    def queue(self, seconds):
        self.free = max(self.free, self.job.now) + seconds
        return self.free

    def record_event(self, event):
        self.events += 1
        event.at = self.queue(0)
        return event


class Job(Script):
    """A loop whose calls go through the hook."""

    def __init__(self):
        super().__init__()
        self.current = self.main = Stream(self, 0)
        self.has_context, self.is_capturing = True, False
        self.take = steps.as_stretch(self.compute, "loader", lambda _: ("batch", 7))
        self.store = steps.as_stretch(lambda seconds: self.synchronize().compute(seconds), "save", lambda _: ())

    def synchronize(self, stream=None):
        self.now = max(self.now, (stream or self.main).free)
        return self

    def step(self, wait, stream=None, optimizes=True):
        self.take(wait)
        self.current = stream or self.main
        self.current.queue(STEP)
        self.compute(LAUNCH)
        if optimizes:
            steps.end_step("optimizer")
        self.current = self.main

    def figures(self, folder, stream=None):
        self.synchronize(stream)
        device.report()
        metrics = analyse(folder, self.calls).metrics
        return [metrics[name] for name in ("gpu.data_stall", "gpu.checkpoint_stall", "profile.step_time")]


@pytest.fixture
def job(monkeypatch):
    job = Job()
    cuda = SimpleNamespace(
        is_initialized=lambda: True,
        current_device=lambda: 0,
        current_stream=lambda: job.current,
        is_current_stream_capturing=lambda: job.is_capturing,
        Event=lambda enable_timing: Event(job),
    )
    contexts = SimpleNamespace(_cuda_hasPrimaryContext=lambda _: job.has_context)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda, _C=contexts))
    monkeypatch.setattr(device, "time", SimpleNamespace(monotonic=lambda: job.now))
    monkeypatch.setattr(device, "_marks", {})
    monkeypatch.setattr(device, "_optimizer_stream", None)
    monkeypatch.setattr(steps.waits, "begin_step", lambda: None)
    monkeypatch.setattr(steps.ranks, "report_from_torch", lambda: None)
    for module, name in ((steps, "note"), (device, "note"), (device, "note_once")):
        monkeypatch.setattr(module, name, lambda *words: job.say("/".join(map(str, words))))
    return job


def near(*figures):
    return approx(figures, abs=1e-4)


@pytest.mark.parametrize("optimizes", [True, False])
@pytest.mark.parametrize(("wait", "stall"), [(0.002, 0), (0.04, 0), (0.099, 0.5)])
def test_a_wait_is_a_stall_only_once_the_queued_work_is_done(job, tmp_path, wait, stall, optimizes):
    for _ in range(STEPS):
        job.step(wait, optimizes=optimizes)
    job.take(0)
    assert job.figures(tmp_path) == near(stall, 0, STEP)


@pytest.mark.parametrize(("every", "stalls"), [(1, 20), (5, 4)])
def test_nothing_is_hidden_once_the_job_has_synchronized(job, tmp_path, every, stalls):
    for step in range(STEPS):
        job.step(0.02)
        if step % every == 0:
            job.synchronize()
    assert job.figures(tmp_path) == near(stalls * 0.02 / (20 * STEP + stalls * 0.02), 0, STEP)


def test_a_save_stalls_only_from_the_end_of_the_queued_steps(job, tmp_path):
    for step in range(STEPS):
        job.step(0)
        if step in (8, 16):
            job.store(0.5)
    assert job.figures(tmp_path) == near(0, 0.5, STEP)


def test_compute_on_another_stream_than_the_loaders_is_seen(job, tmp_path):
    side = Stream(job, 3)
    for _ in range(STEPS):
        job.step(0.099, side)
    assert job.figures(tmp_path, side) == near(0.5, 0, STEP)


def test_the_stream_of_a_warm_up_does_not_stand_for_the_job(job, tmp_path):
    job.step(0, side := Stream(job, 3))
    job.synchronize(side).calls.clear()
    job.say("gpu").compute(1)
    for _ in range(STEPS):
        job.step(0.099, optimizes=False)
    job.take(0)
    assert job.figures(tmp_path) == near(0.5, 0, STEP)


def test_another_librarys_stream_is_used_only_while_it_is_current(job):
    job.step(0, foreign := Stream(job, 0x7F00))
    job.take(0)
    assert foreign.events == 1


@pytest.mark.parametrize("state", [{"has_context": False}, {"is_capturing": True}])
def test_no_event_is_made_where_it_could_harm_the_job(job, state):
    vars(job).update(state)
    job.step(0.1)
    assert job.main.events == 0
