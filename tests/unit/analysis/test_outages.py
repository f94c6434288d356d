"""Storage that stops answering, on the virtual clock: how long iobench holds on, and what it says afterwards."""

import re

import pytest
from pytest import approx

from iobench.base.errors import StorageError, TransientError
from tests.support.planted import Job, warnings
from tests.support.simulation import Store, simulate

# It computes for 12 s.
JOB = Job()


def down(start, seconds, attempts=None):
    def answer(operation, key, size, now):
        if start <= now < start + seconds:
            if attempts is not None:
                attempts.append(now)
            raise TransientError("connection reset")
        return 0.005

    return Store(answer)


def silent(start, seconds):
    return Store(lambda operation, key, size, now: 0.005 + (start + seconds - now) * (start <= now < start + seconds))


@pytest.mark.parametrize("seconds", [5, 90])
@pytest.mark.parametrize("kind", [down, silent])
def test_an_outage_is_ridden_out_and_reported_with_its_start_length_and_cost(kind, seconds):
    summary = simulate(JOB.pattern(job={"gpus": 100, "price_per_gpu_hour": 1}), kind(4, seconds), probes=True)
    assert warnings(summary) == ["outage"] and summary["metrics"]["requests.errors"] == 0
    outage = summary["findings"][0]
    length, start = re.search(r"for ([\d.]+) s from ([\d.]+) s into the run", outage["evidence"]).groups()
    # Requests that back off notice the end up to a second late.
    assert float(start) == approx(4, abs=0.1) and seconds - 0.1 <= float(length) <= seconds + 1
    assert outage["gpu_time_lost"] == approx(seconds / (seconds + 12), abs=0.05)
    assert outage["gpu_time_lost"] == approx(1 - summary["metrics"]["gpu.utilization"], abs=0.01)
    assert outage["cost_per_day"] == approx(2400 * outage["gpu_time_lost"])


@pytest.mark.parametrize("late_answer", [0.8, 1.5, 3.8])
def test_an_outage_with_503s_is_no_throttling_though_one_older_request_is_answered_in_it(late_answer):
    slow = [late_answer]

    def answer(operation, key, size, now):
        if 4 <= now < 8.5:
            raise TransientError("unavailable", "503")
        return slow.pop() if now > 3.94 and slow else 0.005

    assert warnings(simulate(JOB.pattern(), Store(answer))) == ["outage"]


def test_a_hiccup_under_two_seconds_is_no_outage():
    assert "outage" not in warnings(simulate(JOB.pattern(), silent(4, 1.8)))


@pytest.mark.parametrize(("keys", "seconds"), [({}, 120), ({"retry_time": "10s"}, 10), ({"retry_time": "10min"}, 600)])
def test_the_retry_time_decides_when_to_give_up(keys, seconds):
    attempts = []
    with pytest.raises(ExceptionGroup) as raised:
        simulate(JOB.pattern(target={"url": "null://"} | keys), down(4, 1000, attempts))
    assert raised.group_contains(StorageError, match=r"target\.retry_time is")
    assert seconds <= attempts[-1] - attempts[0] <= seconds + 1


@pytest.mark.parametrize("retries", [0, 2, 30])
def test_an_explicit_count_of_retries_holds_however_long_they_take(retries):
    attempts, pattern = [], JOB.pattern(gpus=1, readers=1, target={"url": "null://", "retries": retries})
    with pytest.raises(ExceptionGroup) as raised:
        simulate(pattern, down(4, 1000, attempts))
    assert raised.group_contains(StorageError, match=f"gave up after {retries + 1} attempt")
    assert len(attempts) == retries + 1


def with_slow_parts(seconds):
    """Parts take 0.5 s, but those of the second of four saves take `seconds`. Reads are always quick."""

    def answer(operation, key, size, now):
        if operation != "write":
            return 0.005
        return seconds if 9 < now < 11 else 0.5

    saves = {"size_per_gpu": "20MiB", "every": 100, "mode": "async", "restore": False}
    urls = dict.fromkeys(["target", "checkpoint"], "s3://bucket")
    return simulate(Job(steps=440).pattern(checkpoint=saves), Store(answer), urls=urls)


def test_large_writes_that_queue_while_the_same_storage_serves_reads_are_no_outage():
    assert "outage" not in warnings(with_slow_parts(2.7))


def test_an_outage_of_the_saves_alone_does_not_claim_that_reads_failed():
    outage = next(finding for finding in with_slow_parts(30)["findings"] if finding["id"] == "outage")
    assert outage["evidence"].startswith("No request for the `checkpoint` files at s3://bucket succeeded for 30")


def test_look_ups_that_an_outage_held_up_are_not_slow_metadata():
    pattern = {"pattern": "small-files", "gpus": 2, "files": 2000, "missing_share": 0.9}
    quiet = simulate(pattern, Store(lambda *_: 0.002))
    looking = next(span for span in quiet["spans"] if span["name"] != "create" and span["start"] > 0)
    start = (looking["start"] + looking["end"]) / 2
    summary = simulate(
        pattern, Store(lambda *words: 0.002 + (start + 60 - words[3]) * (start <= words[3] < start + 60))
    )
    assert [one["id"] for one in summary["findings"]] == ["outage", *(one["id"] for one in quiet["findings"])]
