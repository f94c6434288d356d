"""What a job gets that is larger than its trial, against that whole job on the same storage."""

import random

import pytest
from pytest import approx

from iobench.analysis.diagnosis.totals import fills_the_hosts_links
from iobench.reports import markdown
from iobench.reports.outline import outline
from iobench.results.network import HostNetwork, LinkFigures
from iobench.results.summary import RunSummary
from tests.support.planted import Job
from tests.support.simulation import Store, limited, simulate

PRICED = {"price_per_gpu_hour": 1}


def text_of(summary):
    return markdown.write(outline(RunSummary(**summary)))


def spread(usual):
    draw = random.Random(3)
    return lambda key, now: usual * draw.lognormvariate(0, 0.6)


# Each GPU takes 4 MB/s, in 20 requests a second, and a request may take 100 ms.
STORAGE = {
    "a link for 5 GPUs": lambda: limited(bandwidth=20e6),
    "a link that the trial fills": lambda: limited(bandwidth=6e6),
    "a cap on requests": lambda: limited(request_rate=130),
    "slow answers on a wide link": lambda: limited(wait=0.14, bandwidth=400e6),
    # The mean wait of 72 ms would stall no one.
    "answers that vary": lambda: limited(wait=0.0, extra=spread(0.06)),
}


@pytest.mark.parametrize("storage", STORAGE.values(), ids=STORAGE)
def test_two_gpus_and_their_probes_say_what_16_get(storage):
    trial = simulate(Job(steps=480).pattern(job={"gpus": 16}), Store(storage()), probes=True)
    whole = simulate(Job(gpus=16, steps=480).pattern(), Store(storage()))["metrics"]["gpu.utilization"]
    # A trial of 960 requests has only a few of the slowest, which decide how often one of 16 GPUs is late.
    within = 0.04 if storage is STORAGE["answers that vary"] else 0.02
    assert whole < 0.9 and trial["metrics"]["job.utilization_unscaled"] == approx(whole, abs=within)


def with_credit(rate, seconds):
    """A link that saves up unused time, so that a lone request after a pause goes through at once."""
    free = 0.0

    def timing(operation, key, size, now):
        nonlocal free
        free = max(free, now - seconds) + size / rate
        return max(0.001 + size / (50 * rate), free - now)

    return timing


def test_a_lone_request_that_spends_a_links_credit_is_not_its_total():
    trial = simulate(Job(steps=480).pattern(job={"gpus": 16}), Store(with_credit(6e6, 0.1)), probes=True)
    assert trial["findings"][0]["id"] == "bandwidth-limit"
    assert trial["metrics"]["job.utilization_unscaled"] == approx(6e6 / (16 * 4e6), rel=0.05)


def test_an_outage_in_the_trial_does_not_come_more_often_for_more_gpus():
    store = Store(limited(bandwidth=100e6, extra=lambda key, now: 7 - now if 4 <= now < 7 else 0.0))
    metrics = simulate(Job().pattern(job={"gpus": 16}), store, probes=True)["metrics"]
    assert metrics["job.utilization_unscaled"] == approx(metrics["gpu.utilization"]) == approx(12 / 15, abs=0.02)


def test_a_job_that_the_storage_has_room_for_loses_nothing_more():
    trial = simulate(Job().pattern(job={"gpus": 16} | PRICED), Store(limited(bandwidth=100e6)), probes=True)
    assert trial["metrics"]["job.lost_cost_per_day_unscaled"] == approx(0, abs=1)


@pytest.mark.parametrize(
    ("probes", "reason"), [(False, "no probe measured the limit"), (True, "a probe reached no limit")]
)
def test_without_a_measured_limit_it_is_not_known(probes, reason):
    job = Job(size=40_000_000, steps=16)
    trial = simulate(job.pattern(job={"gpus": 100_000} | PRICED), Store(limited(wait=0.05)), probes=probes)
    assert [name for name in trial["metrics"] if name.endswith("_unscaled")] == []
    assert f"not known beyond 2 GPUs, since {reason} of reads" in text_of(trial)


def test_a_probe_that_meets_another_storage_answers_nothing():
    slower = limited(bandwidth=20e6, extra=lambda key, now: 0.5 * (not key.startswith("shard-")))
    trial = simulate(Job().pattern(job={"gpus": 16}), Store(slower), probes=True)
    assert trial["costs"]["unscaled"] is None and len(trial["probes"]) == 1
    assert "proves nothing: the storage was slower in it than in the run" in text_of(trial)


@pytest.mark.parametrize(
    ("speed", "rate", "is_the_links"), [(125e6, 118e6, True), (125e6, 90e6, False), (None, 1e9, False)]
)
def test_a_limit_at_the_speed_of_the_hosts_links_is_not_the_storages(speed, rate, is_the_links):
    counters = dict.fromkeys(
        ("received", "sent", "packets", "dropped", "seconds_full_receiving", "seconds_full_sending"), 0
    )
    link = LinkFigures(name="eth0", speed=speed, sending_limit=None, **counters)
    network = HostNetwork(seconds=1, links=[link], segments_sent=0, retransmits=0)
    assert fills_the_hosts_links([network], "read", rate) == is_the_links
