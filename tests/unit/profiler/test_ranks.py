"""Ranks that wait for each other, on one host and on several, against answers worked out by hand."""

import shutil

import pytest
from pytest import approx

from iobench import InputError, load_result
from iobench.profiler.job.pattern_files import write_patterns
from iobench.profiler.job.profile import Profile
from iobench.results.files.host_profile_files import load_part, save_part
from tests.support.files import call
from tests.support.paths import FIXTURES
from tests.support.profiles import FORK, Script, note, recorded, summary_of
from tests.support.simulation import Store, limited, simulate

SHARES = ("gpu.utilization", "gpu.data_stall", "gpu.peer_wait", "gpu.checkpoint_stall")


def rank(number, steps, start=0.0):
    """`steps` are each one's wait for its own data, and all its other time."""
    job = Script(number + 1, start, RANK=number, WORLD_SIZE=2)
    for wait, rest in steps:
        job.train(wait, rest, reads=True)
    return job


def on_two_hosts(folder, first, second):
    """The second host's clock is a day ahead."""
    parts = recorded(folder / "a", first.calls, host="a"), recorded(folder / "b", second.calls, host="b", clock=86_500)
    return Profile(parts[::-1])


def shares(profile):
    return [profile.metrics[name] for name in SHARES]


def test_a_wait_in_a_collective_for_anothers_data_is_a_stall_and_the_slow_host_is_named(tmp_path):
    profile = on_two_hosts(tmp_path, rank(0, [(0.01, 0.19)] * 21), rank(1, [(0.15, 0.05)] * 21, start=3))
    summary = summary_of(profile)
    assert shares(profile) == approx([0.25, 0.4, 0.35, 0])
    assert profile.metrics["profile.step_time"] == approx(0.05)
    assert [(gpu.rank, gpu.host, gpu.metrics["gpu.data_stall"]) for gpu in summary.per_gpu] == [
        (0, "a", approx(0.05)),
        (1, "b", approx(0.75)),
    ]
    assert summary.findings[0].id == "straggler" and "rank 1 on b" in summary.findings[0].title
    assert [finding.id for finding in summary.findings].count("straggler") == 1
    assert profile.elapsed == approx(4.2)
    assert (
        profile.metrics["read.bytes"]
        == 42 * 2**20
        == approx(profile.measurement.timeline.total("read/load/files").sum())
    )


def test_ranks_that_stall_in_turn_all_wait_for_every_stall(tmp_path):
    turns = [(0.15, 0.05), (0, 0.2)]
    profile = on_two_hosts(tmp_path, rank(0, [(0, 0.05), *turns * 10]), rank(1, [(0, 0.05), *turns[::-1] * 10]))
    assert shares(profile) == approx([0.25, 0.375, 0.375, 0])
    assert "straggler" not in [finding.id for finding in summary_of(profile).findings]


def test_a_wait_that_comes_a_step_after_the_stall_is_still_one(tmp_path):
    late = [(0, 0.1), *[(0.4, 0.1), (0, 0.1)] * 5]
    at_a_barrier = [(0, 0.1), *[(0, 0.1), (0, 0.5)] * 5]
    assert shares(on_two_hosts(tmp_path, rank(0, at_a_barrier), rank(1, late))) == approx([1 / 3, 1 / 3, 1 / 3, 0])


@pytest.mark.parametrize(
    ("first", "second", "busy"),
    [
        # Without a stall to wait for, uneven compute is compute.
        ([(0, 0.1), (0, 0.3)] * 10 + [(0, 0.1)], [(0, 0.3), (0, 0.1)] * 10 + [(0, 0.3)], 1),
        # Ranks that do not step together.
        ([(0, 0.2)] * 21, [(0.7, 0.1)] * 21, 0.3),
    ],
)
def test_no_wait_for_another_rank_is_made_up(tmp_path, first, second, busy):
    profile = on_two_hosts(tmp_path, rank(0, first), rank(1, second))
    assert (profile.metrics["gpu.utilization"], profile.metrics["gpu.peer_wait"]) == approx((busy, 0))


def test_the_others_wait_for_a_rank_that_saves(tmp_path):
    saves, waits = rank(0, []), rank(1, [])
    for _ in range(3):
        saves.train(0, 0.1).train(0, 0.1).save(0.5)
        waits.train(0, 0.1).train(0, 0.1).compute(0.5)
    assert shares(on_two_hosts(tmp_path, saves, waits)) == approx([0.25, 0, 0, 0.75])


@pytest.mark.parametrize(("others_fetch", "is_named"), [(0.19, False), (0.02, True)])
def test_a_rank_is_slow_only_if_the_others_have_time_to_spare(tmp_path, others_fetch, is_named):
    jobs = [Script(1, RANK=0), Script(2, RANK=1)]
    for job, wait, fetch in zip(jobs, (0, 0.15), (others_fetch, 0.2), strict=True):
        job.call(FORK.format(9))
        for _ in range(21):
            job.train(wait, 0.2 - wait)
            job.calls.append((9, job.now + 1e-3, 0, note(f"fetched/{round(fetch * 1e6)}")))
    found = [finding.id for finding in summary_of(on_two_hosts(tmp_path, *jobs)).findings]
    assert ("straggler" in found) == is_named and found


def test_ranks_with_uneven_data_wait_for_each_other_while_both_have_some(tmp_path):
    profile = on_two_hosts(tmp_path, rank(0, [(0, 0.2)] * 11 + [(0, 0.05)] * 20), rank(1, [(0.15, 0.05)] * 11))
    assert shares(profile) == approx([0.4, 0.3, 0.3, 0])


def test_a_launchers_own_rank_is_none_of_the_jobs(tmp_path):
    launcher = Script(1, RANK=1).call(FORK.format(9))
    job = Script(9, 0.1, RANK=8, LOCAL_RANK=0).train(0, 1).train(0, 1)
    assert [one.rank for one in recorded(tmp_path, launcher.calls + job.calls).facts.ranks] == [8]


def test_the_hosts_shares_of_a_save_are_one_checkpoint(tmp_path):
    jobs = [rank(0, []), rank(1, [], start=3)]
    for job in jobs:
        for _ in range(2):
            job.train(0, 1).call('write(9</out/a>, ""..., 2000000) = 2000000', 0.1).call("close(9</out/a>) = 0")
    profile = on_two_hosts(tmp_path, *jobs)
    assert [profile.metrics[name] for name in ("checkpoint.count", "checkpoint.bytes", "write.bytes")] == [2, 4e6, 8e6]
    assert (sum(profile.figures.request_sizes.write.bytes), profile.figures.request_sizes.up_to[0]) == (8e6, 4096)


def test_two_runs_of_one_rank_are_not_merged(tmp_path):
    with pytest.raises(InputError, match="rank 0 is in several profiles"):
        on_two_hosts(tmp_path, rank(0, [(0, 1)] * 3), rank(0, [(0, 1)] * 3))


def test_a_part_is_the_same_once_saved(tmp_path):
    part = recorded(tmp_path, rank(0, [(0.1, 0.2)] * 5).calls)
    save_part(tmp_path, part)
    assert summary_of(Profile([load_part(tmp_path)])) == summary_of(Profile([part]))


@pytest.mark.parametrize(("latency", "busy"), [(0, 1), (0.05, 0.5), (0.45, 0.1)])
def test_a_replay_computes_as_the_job_did_and_waits_as_its_own_storage_makes_it(tmp_path, latency, busy):
    write_patterns(tmp_path, on_two_hosts(tmp_path, rank(0, [(0.01, 0.19)] * 21), rank(1, [(0.15, 0.05)] * 21)))
    pattern = {"pattern": "replay", "trace": str(tmp_path / "trace.bin"), "target": "null://", "gpus": 4}
    metrics = simulate(pattern, Store(limited(wait=latency)))["metrics"]
    assert (metrics["steps"], metrics["gpu.utilization"]) == (21, approx(busy, abs=0.001))


def test_a_replay_books_its_saves_as_saves(tmp_path):
    job = Script()
    for _ in range(5):
        job.train(0.1, 0.1, reads=True).save(0.3)
    write_patterns(tmp_path, Profile([recorded(tmp_path / "host", job.calls)]))
    pattern = {"pattern": "replay", "trace": str(tmp_path / "trace.bin"), "target": "null://"}
    metrics = simulate(pattern, Store(limited(wait=0.1)))["metrics"]
    assert [metrics[name] for name in SHARES] == approx([0.2, 0.2, 0, 0.6], abs=0.001)


def test_hosts_parts_of_format_1_merge(tmp_path):
    """The fixture is the job of the first test."""
    done = call("profile", "--merge", *sorted((FIXTURES / "hosts-1").iterdir()), "--out", tmp_path / "out", "--json")
    assert done.code == 0
    assert [load_result(tmp_path / "out").metrics[name] for name in SHARES] == approx([0.25, 0.4, 0.35, 0])


def test_a_trace_of_format_2_replays_its_steps():
    pattern = {"pattern": "replay", "trace": str(FIXTURES / "trace-2/trace.bin"), "target": "null://", "gpus": 2}
    assert simulate(pattern, Store(limited(wait=0.05)))["metrics"]["gpu.utilization"] == approx(0.5, abs=0.001)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("host.json", b"{", "host.json is damaged"),
        ("host.json", b'{"format": 9}', "Upgrade iobench"),
        ("host.json", b'{"format": 1}', "host.json is damaged"),
        ("steps.parquet", b"PAR1", "steps.parquet is damaged"),
        ("trace.bin", b"iobench trace\n", "trace.bin is damaged"),
    ],
)
def test_a_damaged_part_is_named_and_nothing_is_written(tmp_path, file, content, message):
    shutil.copytree(FIXTURES / "hosts-1/a", tmp_path / "a")
    (tmp_path / "a/hosts/a" / file).write_bytes(content)
    done = call("profile", "--merge", tmp_path / "a", "--out", tmp_path / "out")
    assert (done.code, message in done.err, (tmp_path / "out").exists()) == (2, True, False)
