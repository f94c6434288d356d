"""What the recorder counts and keeps."""

import math

import numpy as np
from pytest import approx

from iobench.engine.recorder import Recorder, RequestBatch
from iobench.results.measured.measurement import SAMPLED_REQUESTS, Flow


def test_the_recorder_counts_every_request_and_keeps_few():
    recorder, channel = Recorder(range(2), 0.0), Flow("read", "load", "target")
    for index in range(10_000):
        latency = 5.0 if index == 1234 else 0.001
        recorder.rows[channel].append(
            (index % 2, 0, index / 100, math.nan, index / 100 + latency, 10, f"k{index}", 0, 0.0)
        )
        if index % 3000 == 0:
            recorder.flush()
    recorder.flush()
    found = recorder.measurement
    assert [found.traffic[channel].by_gpu[gpu].bytes for gpu in (0, 1)] == [50_000, 50_000]
    assert (len(found.sampled), found.slowest[0].key) == (SAMPLED_REQUESTS, "k1234")
    assert np.mean([request.start for request in found.sampled]) == approx(50, abs=4)


def test_batches_are_counted_whole_however_they_are_portioned():
    recorder, flow = Recorder(range(2), 0.0), Flow("read", "load", "target")
    # The first portion is all of one GPU and epoch, and the second is mixed.
    for gpu, epoch, count, latency in ((0, 0, 20_000, 0.001), (1, 0, 300, 0.002), (0, 1, 50, 0.004)):
        batch = RequestBatch(lambda row: ("key", row), np.full(count, 10), np.zeros(count), np.full(count, latency))
        recorder.request_batches[flow].append((gpu, epoch, "", batch))
    recorder.flush()
    traffic = recorder.measurement.traffic[flow]
    tallies = [*traffic.by_gpu.values(), *traffic.by_epoch.values()]
    assert [(tally.requests, tally.latency.count, tally.bytes) for tally in tallies] == [
        (count, count, 10 * count) for count in (20_050, 300, 20_300, 50)
    ]
    assert [tally.seconds for tally in tallies] == approx([20.2, 0.6, 20.6, 0.2])
    assert [tally.latency.maximum for tally in tallies] == [0.004, 0.002, 0.002, 0.004]
