"""The user's own save, restore and load."""

import pytest
from pytest import approx

from tests.support.command import tree
from tests.support.users_code import files, loader, notes, saves, write_code

pytestmark = pytest.mark.usefixtures("without_html")
MIB = 2**20
CODE = """
    from concurrent.futures import ThreadPoolExecutor

    def state(rank):
        note("states", rank)
        return os.urandom((1 + 2 * rank) * 2**21)

    def save(state, path, rank):
        note("paths", [path, os.path.isdir(path), len(list(Path(path).parents[1].glob("*/*/*/*")))])
        os.makedirs(f"{path}/deep", exist_ok=True)
        Path(f"{path}/deep/{rank}").write_bytes(state)
        time.sleep(0.2)

    def save_later(state, path, rank):
        return ThreadPoolExecutor().submit(lambda: [time.sleep(0.4), save(state, path, rank)])

    def restore(state, path, rank):
        assert Path(f"{path}/deep/{rank}").read_bytes() == state
        note("restored", path)

    def batches():
        return range(100)
"""
ALL = {"state": "state", "save": "save", "restore": "restore"}


def test_saves_are_sized_restored_cold_and_removed(iobench, tmp_path):
    (tmp_path / "target").mkdir()
    (tmp_path / "target/theirs").write_text("stays")
    pattern = saves(code=ALL, gpus=2, count=3, interval=0.3, keep=1, target="target")
    result = iobench.run(pattern, "--code", write_code(tmp_path, CODE)).json
    metrics, paths = result["metrics"], notes(tmp_path, "paths")
    assert (metrics["checkpoint.bytes"], metrics["write.bytes"], metrics["checkpoint.count"]) == (8 * MIB, 24 * MIB, 3)
    assert [gpu["metrics"]["write.bytes"] for gpu in result["per_gpu"]] == approx([6 * MIB, 18 * MIB], rel=0.01)
    assert metrics["restore.bytes"] == approx(8 * MIB, rel=0.01) and "write.requests" not in metrics
    assert metrics["page_cache.resident_share"] == (1 if result["targets"][0]["kind"] == "RAM" else 0)
    assert metrics["checkpoint.blocked_time"] >= metrics["tier.target.write_time"] >= 0.2
    assert sorted(notes(tmp_path, "states")) == [0, 1] and len({path for path, *_ in paths}) == 3
    assert all(path.startswith(f"{tmp_path}/target/iobench-run-") and is_folder for path, is_folder, _ in paths)
    # One earlier save is kept, beside the other rank's file of this one.
    assert max(held for *_, held in paths) <= 3
    assert notes(tmp_path, "restored") == [paths[-1][0]] * 2
    assert tree(tmp_path / "target") == {"theirs": b"stays"}


@pytest.mark.parametrize(
    "pattern",
    [
        saves(code=ALL | {"save": "save_later"}, count=2, interval=1),
        loader(
            code={"loader": "batches"} | ALL | {"save": "save_later"}, checkpoint={"every": 10}, steps=20, step_time=0.1
        ),
        loader(
            code=None,
            dataset={"shards": 1, "samples_per_shard": 640, "sample_size": 100},
            checkpoint={"every": 10, "code": ALL | {"save": "save_later"}},
            step_time=0.1,
        ),
    ],
    ids=["alone", "beside-their-loader", "beside-the-plain-loader"],
)
def test_a_future_blocks_only_until_it_is_returned(iobench, tmp_path, pattern):
    pattern = pattern | {"job": {"mttf": "1h"}}
    result = iobench.run(pattern, "--code", write_code(tmp_path, CODE), "--out", "out").json
    metrics = result["metrics"]
    assert metrics["checkpoint.blocked_time"] < 0.3 and metrics["checkpoint.durable_time"] >= 0.6
    assert (metrics["checkpoint.count"], metrics["write.bytes"], result["problems"]) == (2, 4 * MIB, [])
    assert len(notes(tmp_path, "restored")) == 1
    assert iobench("goodput", "out", "--json").metrics["job.goodput"] == metrics["job.goodput"]


def test_a_save_beside_the_loader_takes_none_of_its_bytes_or_its_cpu_time(iobench, tmp_path, ram):
    text = """
        def work(seconds):
            until = time.thread_time() + seconds
            while time.thread_time() < until:
                pass

        def batches(data):
            return (work(0.1) or path.read_bytes() for path in sorted(Path(data).iterdir()))

        def save(path):
            Path(path, "state").write_bytes(bytes(2**21))
    """
    pattern = loader(code={"loader": "batches", "save": "save"}, dataset={"url": files(ram / "data", 12, MIB)})
    metrics = iobench.run(pattern | {"checkpoint": {"every": 2}}, "--code", write_code(tmp_path, text)).metrics
    assert (metrics["read.bytes"], metrics["write.bytes"]) == (approx(12 * MIB, rel=0.01), 12 * MIB)
    assert metrics["code.cpu_time"] == approx(1.2, abs=0.15)


def test_a_later_tier_gets_a_copy_that_the_code_can_restore(iobench, tmp_path):
    tiers = [{"name": "near", "target": "near"}, {"name": "far", "target": "far"}]
    metrics = iobench.run(saves(code=ALL, gpus=2, tiers=tiers), "--code", write_code(tmp_path, CODE)).metrics
    assert metrics["tier.near.write_bytes"] == metrics["tier.far.write_bytes"] == 8 * MIB
    assert [path.split("/")[-5] for path in notes(tmp_path, "restored")] == ["near", "near", "far", "far"]


def test_what_a_link_in_the_save_points_to_is_left_alone(iobench, tmp_path):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/file").write_text("stays")
    text = """
        def save(path):
            Path(path, "own").write_bytes(bytes(1000))
            Path(path, "folder").symlink_to(Path("theirs").absolute())
            Path(path, "file").symlink_to(Path("theirs/file").absolute())
    """
    pattern = saves(count=3, keep=1, interval=0.2, target="target")
    iobench.run(pattern, "--code", write_code(tmp_path, text))
    assert tree(tmp_path / "theirs") == {"file": b"stays"} and not (tmp_path / "target").exists()


def test_a_save_that_leaves_nothing_is_no_quick_save(iobench, tmp_path):
    done = iobench.run(saves(), "--code", write_code(tmp_path, "def save(path): pass"), expect=3)
    assert "left no data at `path`" in done.complaint


LOADS = """
    def save(path, rank):
        Path(path, f"{rank}.bin").write_bytes(os.urandom(2**22))

    def load(path):
        for file in sorted(Path(path).iterdir()):
            data = file.read_bytes()
            if file.suffix == ".safetensors":
                length = int.from_bytes(data[:8], "little")
                ends = [tensor["data_offsets"][1] for tensor in json.loads(data[8 : 8 + length]).values()]
                assert max(ends) == len(data) - 8 - length == 2**23
            yield data
"""


@pytest.mark.parametrize(
    "keys", [{"size": "8MiB", "code": {"load": "load"}}, {"code": {"save": "save", "load": "load"}}]
)
def test_a_load_reads_generated_weights_or_its_own(iobench, tmp_path, keys):
    pattern = {"pattern": "model-load", "gpus": 2, "probes": False} | keys
    result = iobench.run(pattern, "--code", write_code(tmp_path, LOADS)).json
    metrics = result["metrics"]
    assert metrics["dataset.bytes"] == approx(8 * MIB, rel=0.001) and metrics["model_load.time"] > 0
    assert metrics["read.bytes"] == approx(16 * MIB, rel=0.01) and not result["problems"]
    assert not (tmp_path / "iobench-data").exists()
