"""The user's own loader under simulated GPUs, with nothing but the standard library."""

import hashlib
import os
import sys
import venv

import pytest
from pytest import approx

import iobench as api
from tests.support.command import tree
from tests.support.users_code import files, loader, notes, write_code

pytestmark = pytest.mark.usefixtures("without_html")
READS_FILES = """
    def batches(data, rank, world_size):
        for name in sorted(Path(data).glob("*.*g"))[rank::world_size]:
            yield name.read_bytes()
"""


def test_all_gpus_wait_for_the_slowest_loader(iobench, tmp_path):
    text = """
        def batches(rank):
            for _ in range(6):
                time.sleep(0.2 * rank)
                yield 1
    """
    result = iobench.run(loader(gpus=2, step_time=0.1), "--code", write_code(tmp_path, text)).json
    metrics = result["metrics"]
    # Six steps, and five waits of at least 0.2 s between them. A busy machine can only add to those.
    assert metrics["steps"] == 6 and 0.25 < metrics["gpu.utilization"] <= 0.6 / 1.6
    assert metrics["code.utilization"] == metrics["gpu.utilization"]
    assert metrics["loader.first_batch_time"] >= 0.2
    quick, slow = (gpu["metrics"] for gpu in result["per_gpu"])
    assert quick["gpu.peer_wait"] > 0.5 and slow["gpu.data_stall"] > 0.5
    assert [finding["id"] for finding in result["findings"] if finding["severity"] != "info"] == ["unexplained-stall"]
    assert not {"read.bytes", "read.requests", "requests.retries"} & metrics.keys()


def test_a_slow_start_does_not_hide_that_the_cpu_is_the_limit(iobench, tmp_path):
    text = """
        def batches():
            time.sleep(2)
            for _ in range(40):
                until = time.thread_time() + 0.01
                while time.thread_time() < until:
                    pass
                yield 1
    """
    result = iobench.run(loader(step_time=0.03), "--code", write_code(tmp_path, text)).json
    # On a busy machine, the process also queues for a core.
    assert result["findings"][0]["id"] in ("decode-bound", "client-bound")


@pytest.mark.parametrize(
    ("batches", "length", "steps", "epochs"),
    [
        ("range(3 + rank)", {}, 3, 1),
        ("iter(range(3 + rank))", {"epochs": 3}, 9, 3),
        ("range(4 - rank)", {"steps": 7}, 7, 3),
    ],
)
def test_an_epoch_ends_with_the_rank_that_has_least(iobench, tmp_path, batches, length, steps, epochs):
    code = write_code(tmp_path, f"def batches(rank): return {batches}")
    result = iobench.run(loader(gpus=2, **length), "--code", code).json
    assert (result["metrics"]["steps"], len(result["epochs"])) == (steps, epochs)


def test_another_environment_gets_torchruns_variables_and_none_of_iobenchs(iobench, tmp_path):
    venv.create(tmp_path / "theirs")
    text = """
        import importlib.util
        import sibling
        def batches(rank, world_size, batch_size, readers, prefetch, unknown=7):
            arguments = [rank, world_size, batch_size, readers, prefetch, unknown]
            note("seen", [arguments, dict(os.environ), sys.prefix, bool(importlib.util.find_spec("iobench"))])
            print("hello from", rank)
            return [1]
    """
    (tmp_path / "sibling.py").write_text("__version__ = '1.2'")
    code, iobench.forked = write_code(tmp_path, text), False
    plain = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "OPENBLAS_NUM_THREADS")}
    pattern = loader(gpus=2, batch_size=5, readers=3, prefetch=1)
    result = iobench.run(pattern, "--code", "mine.py", "--python", "theirs/bin/python", "--out", "out", env=plain).json

    seen = sorted(notes(tmp_path, "seen"), key=lambda one: one[0])
    for rank, (arguments, variables, prefix, has_iobench) in enumerate(seen):
        assert (arguments, prefix, has_iobench) == ([rank, 2, 5, 3, 1, 7], str(tmp_path / "theirs"), False)
        names = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_ADDR")
        assert [variables[name] for name in names] == [str(rank), str(rank), "2", "2", "127.0.0.1"]
        assert "OPENBLAS_NUM_THREADS" not in variables
        assert f"Rank {rank}: hello from {rank}" in (tmp_path / "out/iobench.log").read_text()
    assert seen[0][1]["MASTER_PORT"] == seen[1][1]["MASTER_PORT"]
    assert result["code"] == {
        "file": "mine.py",
        "sha256": hashlib.sha256(code.read_bytes()).hexdigest(),
        "versions": {"python": sys.version.split()[0], "sibling": "1.2"},
    }


def test_a_folders_bytes_are_counted_cold_in_each_epoch(iobench, tmp_path):
    data = files(tmp_path / "data", 20, 2**20)
    before = tree(data)
    pattern = loader(gpus=2, epochs=2, dataset={"url": data}, target={"url": "target", "direct": True})
    result = iobench.run(pattern, "--code", write_code(tmp_path, READS_FILES)).json
    assert [epoch["metrics"]["read.bytes"] for epoch in result["epochs"]] == approx([20 * 2**20] * 2, rel=0.01)
    assert [gpu["metrics"]["read.bytes"] for gpu in result["per_gpu"]] == approx([20 * 2**20] * 2, rel=0.01)
    assert result["metrics"]["read.demand_per_gpu"] == approx(2**20 / 0.01, rel=0.01)
    assert result["metrics"]["page_cache.resident_share"] == (1 if result["targets"][0]["kind"] == "RAM" else 0)
    assert tree(data) == before


@pytest.mark.parametrize(
    ("start", "name"), [("fork", "mine.py"), ("spawn", "mine.py"), ("spawn", "code.py"), ("spawn", "my loader.v2.txt")]
)
def test_bytes_that_workers_pass_on_through_pipes_count_once(iobench, tmp_path, ram, start, name):
    text = f"""
        import multiprocessing, pdb
        def read(path): return path.read_bytes()
        def batches(data):
            with multiprocessing.get_context("{start}").Pool(2) as pool:
                yield from pool.imap(read, sorted(Path(data).iterdir()))
    """
    pattern = loader(dataset={"url": files(ram / "data", 20, 2**20)})
    metrics = iobench.run(pattern, "--code", write_code(tmp_path, text, name)).metrics
    # The modules that multiprocessing and its own helper import on the way are read too.
    assert metrics["steps"] == 20 and 20 * 2**20 <= metrics["read.bytes"] < 23 * 2**20


def test_without_a_dataset_a_folders_figures_cannot_pass_a_clause(iobench, tmp_path):
    files(tmp_path / "data", 20, 2**17)
    code = write_code(tmp_path, READS_FILES.replace("data, rank", "rank").replace("(data)", "('data')"))
    required = {"gpu.utilization": ">= 1%", "read.latency_p99": "<= 1s"}
    checks = iobench.run(loader(require=required), "--code", code, expect=1).json["checks"]
    assert [check["verdict"] for check in checks] == ["inconclusive"] * 2
    assert "RAM" in checks[0]["reason"] and "not seen" in checks[1]["reason"]


def test_a_loader_that_fetched_all_before_its_first_batch_cannot_pass(iobench, tmp_path):
    text = """
        def batches(data):
            fetched = [file.read_bytes() for file in Path(data).iterdir()]
            time.sleep(1)
            yield from fetched
    """
    pattern = loader(dataset={"url": files(tmp_path / "data", 10, 2**17)}, step_time=0.1)
    pattern["require"] = {"gpu.utilization": ">= 70%"}
    result = iobench.run(pattern, "--code", write_code(tmp_path, text), expect=1).json
    (finding,) = [one for one in result["findings"] if one["id"] == "too-short"]
    assert result["checks"][0]["verdict"] == "inconclusive" and result["metrics"]["gpu.utilization"] > 0.7
    assert finding["worst_case"]["gpu.utilization"] == approx(
        1 / (1 + result["metrics"]["loader.first_batch_time"]), rel=0.1
    )


def test_there_is_no_bill_without_the_requests(iobench, tmp_path):
    target = {"url": "target", "prices": {"per_1000_gets": 1}}
    result = iobench.run(loader(target=target), "--code", write_code(tmp_path, "def batches(): return range(3)")).json
    assert "job.storage_bill_per_day" not in result["metrics"] and "are not seen" in result["assumptions"][-1]


CROWD = {"library": "webdataset", "dataset": {"shards": 8, "samples_per_shard": 40, "sample_size": 20_000}}
CROWD |= {"gpus": 4, "readers": 1, "batch_size": 2, "step_time": 0.04, "steps": 12, "job": {"gpus": 4}}
SLEEPS = """
    def batches(world_size, data):
        note("seen", [world_size, len(list(Path(data).rglob("*.tar")))])
        while True:
            time.sleep(0.12)
            yield 1
"""


def test_a_crowd_that_is_far_off_does_not_pass_for_the_job(iobench, tmp_path):
    pattern = loader(**CROWD, code={"loader": "batches", "gpus": 1}, require={"gpu.utilization": ">= 10%"})
    result = iobench.run(pattern, "--code", write_code(tmp_path, SLEEPS), expect=1).json
    metrics, (real, *crowd) = result["metrics"], [gpu["metrics"] for gpu in result["per_gpu"]]
    assert notes(tmp_path, "seen") == [[1, 8]]
    assert metrics["gpu.utilization"] == metrics["code.utilization"] == real["gpu.utilization"] < 0.27
    assert metrics["gpu.peer_wait"] == approx(0, abs=1e-9) and metrics["imitation.error"] > 0.3
    assert all(gpu["read.requests"] and "gpu.utilization" not in gpu for gpu in crowd)
    assert "imitation-error" in [finding["id"] for finding in result["findings"]]
    assert result["checks"][0]["verdict"] == "inconclusive" and "need.read_throughput" not in metrics


def test_with_no_crowd_the_imitation_runs_afterwards_and_counts_in_nothing_else(iobench, tmp_path):
    result = iobench.run(loader(**CROWD | {"gpus": 2}), "--code", write_code(tmp_path, SLEEPS)).json
    assert result["metrics"]["steps"] == 12 and result["metrics"]["imitation.error"] > 0.3
    assert "read.bytes" not in result["metrics"] and "too kind" in result["headline"][-1]


def test_the_api_takes_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = write_code(tmp_path, "def batches(): return range(3)")
    swept = api.sweep(loader(), {"gpus": [1, 2]}, code=code, python=sys.executable).summary
    assert [point["metrics"]["steps"] for point in swept["points"]] == [3, 3] and not swept["problems"]
    with pytest.raises(api.InputError, match="--code"):
        api.run(loader())
