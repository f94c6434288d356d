"""The `replay` pattern, on damaged traces and on traces with known timing."""

import shutil

import numpy as np
import pytest

from iobench import InputError, plan
from iobench.results.files import trace
from tests.support.paths import FIXTURES
from tests.support.simulation import Store, limited, simulate

FIRST_FORMAT = FIXTURES / "trace-1"


def write_trace(folder, *streams):
    """One rank, whose streams read one file of 1,000 bytes."""
    reads = [sum(record[0] == trace.READ for record in records) for records in streams]
    rows = [(0, 0, len(records), count, 1000 * count, 0, 1000) for records, count in zip(streams, reads, strict=True)]
    chunks = [(np.full(len(records), at), np.array(records, trace.RECORD)) for at, records in enumerate(streams)]
    facts = {"ranks": 1, "seconds": 1, "think_seconds": 1}
    trace.write_trace(folder / "trace.bin", facts, np.array([1000]), np.array(rows, trace.STREAM), chunks)
    return {"pattern": "replay", "trace": "trace.bin"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content[:-1], "damaged"),
        (lambda content: content[:-1] + b"\xff", "damaged"),
        (lambda content: content[:40], "damaged"),
        (lambda content: b"pattern: replay", "not a trace"),
        (lambda content: content.replace(b'"format": 1', b'"format": 9'), "Upgrade iobench"),
    ],
)
def test_a_bad_trace_is_refused(tmp_path, change, message):
    shutil.copy(FIRST_FORMAT / "pattern.yaml", tmp_path)
    (tmp_path / "trace.bin").write_bytes(change((FIRST_FORMAT / "trace.bin").read_bytes()))
    with pytest.raises(InputError, match=message):
        plan(tmp_path / "pattern.yaml")


def test_a_missing_trace_is_refused():
    with pytest.raises(InputError, match="Keep the trace beside"):
        plan({"pattern": "replay", "trace": "nowhere.bin"})


def test_a_large_trace_is_read_from_its_file(tmp_path, monkeypatch):
    records = [(trace.READ, 0.0, 0, offset, 1) for offset in range(3000)]
    write_trace(tmp_path, records)
    monkeypatch.setattr(trace, "_LARGEST_CARRIED", 0)
    assert list(trace.Trace(tmp_path / "trace.bin").records(0)) == records


def elapsed(folder, streams, store, **options):
    pattern = write_trace(folder, *streams) | {"trace": str(folder / "trace.bin"), "target": "null://"}
    return simulate(pattern, store, **options)["metrics"]["elapsed"]


def test_late_timers_do_not_add_up(tmp_path):
    """Each of some 400 timers fires 2 ms late, and only the last one's delay may show."""
    reads = [(trace.READ, 0.0007, 0, 0, 1000)] * 1500
    assert elapsed(tmp_path, [reads], Store(), overshoot=0.002) == pytest.approx(1.05, abs=0.005)


@pytest.mark.parametrize(("latency", "expected"), [(0.05, 0.05 + 10 * 0.1), (0.2, 10 * 0.2 + 0.1)])
def test_prefetch_hides_reads_until_they_outlast_a_step(tmp_path, latency, expected):
    # The worker may read a batch once the main process has taken the one before.
    read = (trace.READ, 0, 0, 0, 1000)
    worker = [record for n in range(10) for record in ((trace.WAIT, 0, 1, max(0, 2 * n - 1), 0), read)]
    main = [record for n in range(10) for record in ((trace.WAIT, 0, 0, 2 * n + 2, 0), (trace.MARK, 0.1, 0, 0, 0))]
    assert elapsed(tmp_path, [worker, main], Store(limited(wait=latency))) == pytest.approx(expected)
