"""How many hosts `plan` asks for, from a check whose figures are round."""

import shutil

import pytest
from platformdirs import user_state_path

import iobench
from iobench.analysis.host_capacity import CoreTimes, driven, throughput_of
from iobench.commands import plan
from iobench.commands.given import Given
from iobench.results.files import host_capacity_files
from iobench.results.host_capacity import HostCapacity
from tests.support.paths import FIXTURES

# 10 GB/s in reads of 1 MB, 100,000 reads of 1 kB a second, and 2 GB/s in writes of 1 MB, on /checked.
CHECK = FIXTURES / "check-1"
READS = {"pattern": "throughput", "object_size": "1GB", "request_size": "1MB", "gpus": 100, "target": "/checked"}
SAVES = {"pattern": "checkpoint", "size_per_gpu": "10GB", "gpus": 8, "target": "/checked"}
DATASET = {"shards": 1000, "samples_per_shard": 1000, "sample_size": "1MB"}
LOADER = {"pattern": "training-read", "dataset": DATASET, "order": "random-samples", "batch_size": 10, "step_time": 0.1}


@pytest.fixture
def capacity():
    shutil.copytree(CHECK, user_state_path("iobench") / "checks")
    (found,) = host_capacity_files.saved()
    return found


def notes(pattern):
    return " ".join(plan.plan(Given(pattern))[0].notes)


def test_idle_cores_raise_the_figure_by_their_share_of_the_loads_cost():
    assert driven(1000, 10**9, 0.5, CoreTimes(own=1.0, busy=1.0, idle=0.0)).possible == 2000
    # A mount's threads took as much again as the workers, and half of all time was idle.
    found = driven(1000, 10**9, 0.5, CoreTimes(own=0.5, busy=1.0, idle=1.0))
    assert (found.reached, found.possible, found.possible_throughput) == (2000, 4000, 4e9)
    # The host's other work has ended meanwhile.
    assert driven(1000, 10**9, 0.5, CoreTimes(own=0.5, busy=-0.2, idle=1.5)).possible == 8000


@pytest.mark.parametrize(("size", "rate"), [(100, 1e7), (1000, 1e8), (500_500, 9.1e9), (1e6, 1e10), (1e8, 1e10)])
def test_a_requests_cost_lies_between_that_of_a_small_and_of_a_large_one(capacity, size, rate):
    """Half-way, it is the mean of 10 and 100 µs."""
    assert throughput_of(capacity, "read", size) == pytest.approx(rate)


@pytest.mark.parametrize(
    ("pattern", "hosts"),
    [
        # 100 GB/s, at 7.5 GB/s a host.
        (LOADER | {"gpus": 1000, "target": "/checked"}, 14),
        (READS | {"rate": "1GB/s", "duration": 10}, 14),
        (READS | {"require": {"read.throughput": ">= 100 GB/s"}}, 14),
        (READS | {"require": {"read.throughput_per_gpu": ">= 2 GB/s"}}, 27),
        # A million requests a second, at 75,000 a host.
        (READS | {"request_size": "1kB", "require": {"read.requests_per_second": ">= 1000000"}}, 14),
        # 8 GB/s, at 1.5 GB/s a host. The restore comes afterwards, and needs 3 hosts.
        (SAVES | {"require": {"checkpoint.durable_time": "<= 10s", "restore.time": "<= 4s"}}, 6),
        (SAVES | {"require": {"restore.time": "<= 4s"}}, 3),
        (READS | {"require": {"read.throughput": "<= 100 GB/s"}}, None),
        (LOADER | {"target": "null://"}, None),
        (LOADER | {"target": "s3://bucket"}, None),
        (LOADER | {"target": {"url": "/checked", "client": "mmap"}}, None),
    ],
)
def test_hosts_are_counted_where_a_rate_and_a_check_are_known(capacity, pattern, hosts):
    assert iobench.plan(pattern).get("plan.hosts") == hosts


def test_without_a_rate_the_plan_gives_that_of_one_host(capacity):
    assert "take a host for each 7.5 GB/s" in notes(READS)


def test_without_a_check_the_plan_names_the_command():
    assert "It is not known how many hosts can send this load. `iobench check`" in notes(READS)


def test_the_targets_own_check_comes_before_a_later_one_and_a_damaged_one_is_left_out(capacity):
    later = capacity.model_dump() | {"url": "/other", "date": "2030-01-01T00:00:00.000+00:00"}
    host_capacity_files.save(HostCapacity.model_validate(later))
    (user_state_path("iobench") / "checks" / "cut.json").write_text('{"format": 1, "ho')
    assert "as checked on /checked on 2027-01-02" in notes(READS)
    assert "as checked on /other on 2030-01-01" in notes(READS | {"target": "/third"})
