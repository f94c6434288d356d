"""A running job's waits, from invented samples."""

from pytest import approx

from iobench.profiler.job.merging import Rank
from iobench.profiler.job.timing import Timing
from iobench.profiler.steps.sampled import sampled_tables
from iobench.profiler.watching.stacks import stepping_thread
from iobench.results.host_profile import RankFacts

SITE = "/env/site-packages/"
MAIN, LOADER = ("train.py", "<module>"), (f"{SITE}torch/utils/data/dataloader.py", "_BaseDataLoaderIter.__next__")
SAVE, GET = (f"{SITE}torch/serialization.py", "save"), (f"{SITE}botocore/client.py", "_make_api_call")


def frames(*stretches, tid=1):
    """Each is a frame, its start and its end. They nest."""
    edges = [(start, -end, "B", frame) for frame, start, end in stretches]
    edges += [(end, -start - 1e9, "E", frame) for frame, start, end in stretches]
    return [
        {"ph": phase, "ts": moment * 1e6, "tid": tid, "name": name, "args": {"filename": file}}
        for moment, _, phase, (file, name) in sorted(edges)
    ]


def shares(table):
    return [table[name][0] / table["seconds"][0] for name in ("data", "peer", "saving")]


def test_the_main_threads_loader_requests_and_saves_count_once():
    background = frames((("threading.py", "run"), 0, 10), (LOADER, 0, 9), tid=2)
    events = frames((MAIN, 0, 10), (LOADER, 1, 3), (GET, 2, 2.5), (GET, 4, 5), (SAVE, 6, 8), (GET, 6.5, 7))
    thread = stepping_thread(background + events, 50.0, 100)
    assert shares(sampled_tables({1: thread}, {1: 0.0}, 10)[1]) == approx([0.3, 0, 0.2])


def test_ranks_with_collectives_all_wait_while_one_does():
    threads = {
        1: stepping_thread(frames((MAIN, 0, 10), (LOADER, 0, 2), (SAVE, 8, 9)), 50.0, 100),
        2: stepping_thread(frames((MAIN, 0, 10), (LOADER, 0, 1), (LOADER, 4, 7)), 50.0, 100),
    }
    assert shares(sampled_tables(threads, {1: 0.0, 2: 0.0}, 10)[1]) == approx([0.2, 0, 0.1])
    for thread in threads.values():
        thread.has_collectives = True
    tables = sampled_tables(threads, {1: 0.0, 2: 0.0}, 10)
    assert [*shares(tables[1]), *shares(tables[2])] == approx([0.2, 0.3, 0.1, 0.4, 0.1, 0.1])


def test_the_sampling_error_is_that_of_a_poll():
    table = sampled_tables({1: stepping_thread(frames((MAIN, 0, 10), (LOADER, 0, 5)), 0.0, 100)}, {1: 0.0}, 10)[1]
    # A thousand answers that split evenly leave the well-known margin of 3.1 points.
    timing = Timing([Rank(0, "a", RankFacts(rank=0, samples=1000), 0.0, table)])
    assert timing.sampling_error == approx(0.031, abs=0.0002)
