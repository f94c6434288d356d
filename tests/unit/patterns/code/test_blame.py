"""Whose limit it is, from hand-made counts. One GPU steps for 5 s and waits for 5 s, with one worker."""

import numpy as np
import pytest

from iobench.analysis.diagnosis.code_limits import Cause, all_evidence
from iobench.analysis.diagnosis.probes import LIMITS
from iobench.analysis.run import Run
from iobench.patterns.code.call import Call
from iobench.patterns.code.counters import Usage
from iobench.results import code as sums
from iobench.results.limits import Level, Limit, Limits
from iobench.results.measured.measurement import Flow, Measurement, Role, Span, StepTimes, WorkerHealth
from iobench.results.parts import Probe, TargetFacts
from iobench.results.workload import Loader, Workload

BYTES, REQUESTS = 100_000_000, 1000


def probe(bandwidth=None, request_rate=None, wait=0.001):
    """A lone request of 100 kB takes the wait and 1 ms."""
    levels = [Level("stream", 100_000, 1, 1, wait + 0.001, 0), Level("bandwidth", 100_000, 8, 300, 0, 0)]
    reached = {"latency": wait, "bandwidth": bandwidth, "request_rate": request_rate}
    limits = Limits(rungs=levels, **{name: Limit(value=at, bound="storage") for name, at in reached.items() if at})
    return {LIMITS: Probe(name=LIMITS, setting="the limits of reads", metrics={}, limits=limits)}


def cause(running=0.1, queued=0.0, in_files=None, probes=None):
    found, flow = Measurement.empty(range(1)), Flow("read", "load", "target")
    found.steps[0], found.spans = StepTimes(0, 100, 5, 5), [Span("load", "target", 0, 0, 10, role=Role.MAIN)]
    found.traffic[flow].by_gpu[0].bytes = found.traffic[flow].by_epoch[0].bytes = BYTES
    found.workers = [WorkerHealth("host", range(1), 1, 2)]
    series = {flow.series: BYTES, "waiting": 5, "data_stall": 5}
    for name, amount in (series | {sums.BUSIEST_RUNNING: 10 * running, sums.BUSIEST_QUEUED: 10 * queued}).items():
        found.timeline.add(name, *(np.array([value]) for value in (0, 0.0, 10.0, amount)))
    counts = {sums.IN_CALLS: 5, sums.READER_SECONDS: 10, sums.PACKETS_SENT: REQUESTS, sums.IN_FILES: in_files or 0}
    found.sums.update({(sums.of_purpose(name, "load/target"), 0): amount for name, amount in counts.items()})
    target = TargetFacts(url="it", client="native", mount_point=None if in_files is None else "/")
    workload = Workload(Loader(0.05, 1, 2), code=sums.CodeFacts(1, reads=True))
    (evidence,) = all_evidence(Run(found, ["host"], workload, targets={"target": target}, probes=probes or {}))
    return evidence.verdict().cause


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        # It got 10 MB/s, in 100 requests a second.
        ({"probes": probe(bandwidth=11e6)}, Cause.BANDWIDTH),
        ({"probes": probe(bandwidth=11e6), "running": 0.9}, Cause.BANDWIDTH),
        ({"probes": probe(bandwidth=50e6, request_rate=105)}, Cause.REQUEST_RATE),
        ({"probes": probe(bandwidth=20e6), "running": 0.9}, Cause.CPU),
        ({"running": 0.9}, Cause.CPU),
        # Without the queue, a step and its wait would take 0.8 or 0.5 of the time: 40% or all of the wait would go.
        ({"running": 0.8, "queued": 0.2}, Cause.CPU),
        ({"running": 0.5, "queued": 0.5}, Cause.HOST),
        # Its requests take 9 s of the worker's 10, or 2 s.
        ({"probes": probe(wait=0.008)}, Cause.LATENCY),
        ({"probes": probe()}, Cause.UNKNOWN),
        ({"probes": probe(), "in_files": 8}, Cause.LATENCY),
        ({"probes": probe(wait=0.008), "in_files": 1}, Cause.UNKNOWN),
        # Nothing says whether the storage was full, or the probe met a storage that cannot have given the run's rate.
        ({"in_files": 8}, Cause.UNKNOWN),
        ({"probes": probe(bandwidth=3e6)}, Cause.UNKNOWN),
    ],
)
def test_the_cause_follows_from_the_counts(counts, expected):
    assert cause(**counts) is expected


@pytest.mark.parametrize(
    ("may_compute", "later", "is_silent"),
    [
        (False, {}, True),
        (False, {"received": 1e6}, False),
        (False, {"cpu_time": 9}, True),
        (True, {"cpu_time": 9}, False),
        (False, {"in_files": 9}, False),
    ],
)
def test_a_call_hangs_when_it_shows_no_life(may_compute, later, is_silent):
    """It writes 20 MB in its first second, which may take 20 s to flush."""
    call = Call(0, 5, may_compute)
    call.look(Usage(0.1), 0.1)
    call.look(Usage(1, written_by_calls=2e7), 1)
    call.look(Usage(10, written_by_calls=2e7, **later), 10)
    assert call.is_silent == is_silent
