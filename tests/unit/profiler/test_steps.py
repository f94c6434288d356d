"""Steps that the hook finds, and the verdict where it finds none, against answers worked out by hand."""

import pytest
import yaml
from pytest import approx

from iobench import InputError, plan
from iobench.profiler.job.pattern_files import write_patterns
from iobench.reports.outline import outline
from iobench.results.document import Paragraph
from tests.support.profiles import END, FORK, READ, STEP, THREAD, Script, analyse, note, summary_of


def figures(folder, script):
    metrics = analyse(folder, script.calls).metrics
    return tuple(map(metrics.get, ("steps", "gpu.utilization", "profile.step_time")))


def test_accumulated_batches_are_one_step(tmp_path):
    job = Script()
    for _ in range(10):
        for _ in range(4):
            job.batch(0.03).compute(0.02)
        job.say("optimizer")
    assert figures(tmp_path, job) == approx((10, 0.4, 0.08))


def test_a_slow_first_step_is_not_taken_for_compute(tmp_path):
    job = Script().train(1, 60)
    for _ in range(9):
        job.train(0.3, 0.1)
    assert figures(tmp_path, job) == approx((10, 0.25, 0.1))


def test_a_validation_counts_in_the_utilization_but_in_no_step(tmp_path):
    job = Script()
    for step in range(1, 11):
        job.train(0.1, 0.1)
        for _ in range(20 if step % 5 == 0 else 0):
            job.batch(0.01, loader=8).compute(0.04)
    # Nine steps and two validations. The end of the very last batch's compute is not seen.
    assert figures(tmp_path, job) == approx((10, (0.9 + 39 * 0.04) / (1.8 + 40 * 0.01 + 39 * 0.04), 0.1))


@pytest.mark.parametrize("stops_early", [False, True])
def test_without_an_optimizer_the_busiest_loaders_batches_are_the_steps(tmp_path, stops_early):
    job = Script().batch(0, loader=8)
    for _ in range(10):
        job.batch(0.3).compute(0.1)
    if not stops_early:
        job.batch(5, is_there=False)
    assert figures(tmp_path, job) == approx((10, 0.25, 0.1))


@pytest.mark.parametrize(("flags", "stall"), [("O_WRONLY|O_TRUNC", "checkpoint"), ("O_RDONLY", "data")])
def test_a_slow_open_is_part_of_a_save_only_if_it_is_for_writing(tmp_path, flags, stall):
    job = Script()
    for _ in range(5):
        job.call(f'openat(AT_FDCWD</data>, "O_TRUNC", {flags}) = 3</data/O_TRUNC>', 0.1)
        job.call(READ).compute(0.3).call(STEP)
    assert analyse(tmp_path, job.calls).metrics[f"gpu.{stall}_stall"] == approx(0.25)


def test_marked_steps_come_before_an_optimizers(tmp_path):
    job = Script()
    for _ in range(5):
        job.train(0.1, 0.1).train(0.1, 0.1).call(STEP)
    assert figures(tmp_path, job) == approx((5, 0.5, 0.2))


@pytest.mark.parametrize(("every", "saving"), [(5, 2 / 2.9), (10, 0)])
def test_a_last_save_counts_only_if_the_job_saves_as_it_goes(tmp_path, every, saving):
    job = Script()
    for step in range(1, 11):
        job.train(0, 0.1)
        if step % every == 0:
            job.say("enters/save").compute(0.7).call('write(9</out/a>, ""..., 9) = 9', 0.3).say("leaves/save/1")
    metrics = analyse(tmp_path, job.calls).metrics
    assert (metrics["gpu.checkpoint_stall"], metrics["profile.step_time"]) == approx((saving, 0.1))


def test_where_a_gpu_may_hide_the_waits_they_are_a_bound_and_the_step_is_not_known(tmp_path):
    job = Script()
    for _ in range(11):
        job.train(0.09, 0.01)
    profile = analyse(tmp_path, job.calls)
    profile.ranks[0].facts.may_be_hidden = True
    assert "busy at least 10.0%" in summary_of(profile).headline[0]
    assert "profile.step_time" not in profile.metrics


def test_a_warm_up_before_a_cuda_graph_does_not_stand_for_the_job(tmp_path):
    job = Script()
    for _ in range(3):
        job.compute(0.1).say("optimizer")
    for _ in range(50):
        job.batch(0.3).compute(0.1)
    assert figures(tmp_path, job) == approx((50, 0.25, 0.1))


@pytest.mark.parametrize("ending", [END, note("leaves/loader/2/batch/7")])
def test_a_job_that_dies_in_a_long_wait_for_a_batch_was_starved(tmp_path, ending):
    job = Script()
    for _ in range(11):
        job.train(0, 0.1)
    job.say("enters/loader/batch/7").compute(9).call(ending)
    assert figures(tmp_path, job) == approx((11, 0.1, 0.1))


def test_a_wait_for_readers_counts_beside_a_loader_of_names(tmp_path):
    job = Script().call(THREAD.format(2))
    for _ in range(11):
        job.batch(0.001)
        job.calls += [(2, job.now, 0.299, READ), (2, job.now + 0.2995, 0, note("wakes/0"))]
        job.compute(0.3).say("waited/300000").say("takes").compute(0.1).say("optimizer")
    assert figures(tmp_path, job) == approx((11, 0.25, 0.1), abs=0.005)


def starved_without_steps():
    return [(1, at, 0.9, READ) for at in range(40)]


def starved_behind_a_bare_lock():
    calls = [(1, 0, 0, THREAD.format(2))]
    return calls + [call for at in range(40) for call in ((2, at, 0.9, READ), (1, at + 0.99, 0, note("optimizer")))]


def starved_beside_a_validations_loader():
    return starved_behind_a_bare_lock() + Script(start=20.5).batch(0.01).batch(0.01).say("takes").calls


def steps_on_one_rank_alone():
    return one_of_two_ranks() + Script(2, RANK=1).call(READ, 40).calls


def one_of_two_ranks():
    job = Script(RANK=0, WORLD_SIZE=2)
    for _ in range(40):
        job.train(0.001, 1, reads=True)
    return job.calls


@pytest.mark.parametrize(
    ("job", "remedy"),
    [
        (starved_without_steps, "--step"),
        (starved_behind_a_bare_lock, "DataLoader"),
        (starved_beside_a_validations_loader, "DataLoader"),
        (one_of_two_ranks, "--merge"),
        (steps_on_one_rank_alone, "every rank"),
    ],
)
def test_no_job_is_cleared_without_evidence_and_its_pattern_does_not_run(tmp_path, job, remedy):
    profile = analyse(tmp_path / "host", job())
    document = outline(summary_of(profile))
    assert document.verdict.text == "Inconclusive"
    assert document.answers[0].lead == "Not known." and remedy in " ".join(map(str, document.answers))
    assert Paragraph("No findings.") not in [block for section in document.sections for block in section.blocks]
    assert not {"gpu.utilization", "profile.step_time"} & set(profile.metrics)
    write_patterns(tmp_path, profile)
    with pytest.raises(InputError, match="step_time"):
        plan(tmp_path / "training-read.yaml")
    assert plan(tmp_path / "training-read.yaml", {"step_time": "50ms"})["steps"] > 0


@pytest.mark.parametrize(("look_ups", "library"), [(False, "boto3"), (True, "s3fs")])
def test_a_map_style_loader_on_s3_is_written_as_its_library(tmp_path, look_ups, library):
    job, requests = Script().call(FORK.format(2)).say("loader/7/1/2/4"), []
    for step in range(20):
        job.batch(0.1).batch(0.1).compute(0.05).say("optimizer")
        for sample in range(4):
            start = step * 0.25 + sample * 0.0625
            for operation, size in [("stat", 0)] * look_ups + [("read", 5000)]:
                words = f"s3/{operation}/{round((100 + start) * 1e6)}/60000/0/0/{size}/0/s3%3A%2F%2Fb%2F{step}-{sample}"
                requests.append((2, start + 0.06, 0, note(words)))
    write_patterns(tmp_path, analyse(tmp_path / "host", job.calls + requests))
    model = yaml.safe_load((tmp_path / "training-read.yaml").read_text())
    assert model["dataset"] == {"shards": 80, "samples_per_shard": 1, "sample_size": 5000}
    keys = ("library", "batch_size", "step_time", "readers", "prefetch", "steps")
    assert [model[key] for key in keys] == [library, 4, 0.05, 1, 2, 20]


def test_the_first_batchs_wait_counts_from_the_loaders_start(tmp_path):
    job = Script().say("enters/loader/start/7").compute(0.5).say("leaves/loader/1/start/7").train(2, 0.1).train(3, 0.1)
    assert analyse(tmp_path, job.calls).metrics["loader.first_batch_time"] == approx(2.5)


def test_readers_that_mostly_decode_give_the_pattern_its_decode_time(tmp_path):
    job = Script().call(FORK.format(2)).say("loader/7/1/1/2")
    for step in range(41):
        job.calls.append((2, job.now, 0.02, f'pread64(3</data/{step}>, ""..., 99999, 0) = 99999'))
        job.train(0.15, 0.05)
    write_patterns(tmp_path, analyse(tmp_path / "host", job.calls))
    # The one worker hands over a sample every 0.2 s, and reads for 0.02 s of them.
    assert yaml.safe_load((tmp_path / "training-read.yaml").read_text())["decode_time"] == approx(0.18, rel=0.04)


@pytest.mark.parametrize(("read_time", "is_named"), [(0.02, True), (0.1, False)])
def test_busy_workers_are_the_cause_only_if_they_hardly_wait_for_reads(tmp_path, read_time, is_named):
    job = Script().call(FORK.format(2)).say("loader/7/1/1/2")
    for step in range(41):
        job.calls.append((2, job.now, read_time, f'pread64(3</data/{step}>, ""..., 99999, 0) = 99999'))
        job.train(0.15, 0.05)
    profile = analyse(tmp_path, job.calls)
    profile.ranks[0].facts.readers_on_cpu = 0.6
    assert ("decode-bound" in [finding.id for finding in summary_of(profile).findings]) == is_named


def test_waits_for_files_are_no_page_faults_where_nothing_was_mapped(tmp_path):
    job = Script()
    for _ in range(11):
        job.train(0.1, 0.1)
    profile = analyse(tmp_path, job.calls)
    profile.ranks[0].facts.readers_in_faults = 1.0
    assert "page-faults" not in [finding.id for finding in summary_of(profile).findings]
