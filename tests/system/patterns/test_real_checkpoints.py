"""Each real checkpoint and model-load library beside its imitation, by the proxy's counts. Nothing here is timed."""

import re
from collections import Counter
from functools import partial

import pytest
from pytest import approx

from tests.support.libraries import STATE_MODULES, one_load, one_save, run_state_job, stored_weights, transformer
from tests.support.needs import need_modules, need_programs

MIB = 2**20
# 51 MB of state, and 32 MB of weights.
STATE = transformer(hidden_size=256, ffn_size=704, layers=3, vocabulary=4000)
WEIGHTS = transformer(hidden_size=384, ffn_size=1024, layers=6, vocabulary=8000, precision="bf16")
SMALL_BLOCKS = {"block_size": 5 * MIB}
# The library, its settings, and the ranks that save and restore.
SAVES = {
    "dcp": ("dcp", {}, 2, 2),
    "dcp-small-blocks-on-more-ranks": ("dcp", SMALL_BLOCKS, 2, 3),
    "dcp-nested-with-threads-on-fewer": ("dcp", SMALL_BLOCKS | {"flat_state": False, "thread_count": 2}, 2, 1),
    "connector-on-more-ranks": ("dcp-s3torchconnector", {}, 2, 3),
    "torch-save": ("torch-save", SMALL_BLOCKS, 2, 2),
}


@pytest.fixture(autouse=True)
def _libraries(without_html, monkeypatch):
    monkeypatch.setenv("JOB_IS_NOT_TIMED", "1")
    need_modules(*STATE_MODULES)


def kind_of(request):
    query = request.path.partition("?")[2]
    if "list-type" in query:
        return "list"
    if request.method == "DELETE" or query == "delete":
        return "delete"
    if request.method == "POST":
        return "begin" if query.startswith("uploads") else "complete"
    return "part" if "partNumber" in query else request.method


def counted(proxy, work, counts=lambda request: True):
    """What `work` gives, the requests by kind, and the bytes up and down."""
    kinds = Counter()
    proxy.reset_counts()
    proxy.rule = lambda request: kinds.update([kind_of(request)] if counts(request) else [])
    found = work()
    proxy.rule = lambda request: None
    return found, kinds, proxy.bytes_up, proxy.bytes_down


def is_of_the_checkpoint(request):
    """iobench also notes each upload for its clean-up, and looks for its own marker before a restore."""
    is_own = "uploads" in request.path and request.method != "POST"
    is_look = request.method == "HEAD" and request.path.endswith(".committed")
    return "checkpoint-000001" in request.path and not (is_own or is_look)


@pytest.mark.parametrize(("library", "settings", "ranks", "restore_ranks"), SAVES.values(), ids=SAVES)
def test_an_imitation_saves_and_restores_as_its_library_does(
    iobench, bucket, proxy, library, settings, ranks, restore_ranks
):
    def real_job():
        url = f"s3://{bucket.name}/real"
        if ranks == restore_ranks:
            return run_state_job(proxy.url, library, STATE, url, ["save", "restore"], ranks, settings)
        run_state_job(proxy.url, library, STATE, url, ["save"], ranks, settings)
        return run_state_job(proxy.url, library, STATE, url, ["restore"], restore_ranks, settings)

    _, real, real_up, real_down = counted(proxy, real_job)
    pattern = one_save(library, STATE, ranks, settings, restore_gpus=restore_ranks, target=bucket.target(proxy.url))
    done, ours, up, down = counted(proxy, lambda: iobench.run(pattern), is_of_the_checkpoint)

    if library == "torch-save":
        # iobench's commit marker. The others have the copy of their index in its place.
        real["PUT"] += 1
    assert ours == real
    assert (up, down) == (approx(real_up, rel=0.05), approx(real_down, rel=0.05))
    assert (done.metrics["write.bytes"], done.metrics["read.bytes"]) == (up, down)
    assert done.metrics["restore.read_amplification"] == approx(real_down / done.metrics["checkpoint.bytes"], rel=0.05)
    planned = iobench("plan", iobench.write(pattern), "--json").metrics
    assert (planned["write.bytes"], planned["read.bytes"]) == (up, down)


def is_a_read_of_weights(request):
    return request.method == "GET" and "/weights-" in request.path


@pytest.mark.parametrize(
    ("library", "settings"), [("tensorizer", {"num_readers": 1}), ("runai-streamer", {"chunk_size": 5 * MIB})]
)
def test_an_imitation_loads_as_its_library_does(iobench, bucket, proxy, tmp_path, library, settings):
    need_programs("curl")
    url = stored_weights(proxy.url, bucket, tmp_path, library, WEIGHTS)
    real_job = partial(run_state_job, proxy.url, library, WEIGHTS, url, ["load"], 1, settings)
    _, real, _, real_down = counted(proxy, real_job)
    pattern = one_load(library, WEIGHTS, settings, target=bucket.target(proxy.url))
    done, ours, _, down = counted(proxy, lambda: iobench.run(pattern), is_a_read_of_weights)
    assert ours == real
    assert done.metrics["read.bytes"] == down == approx(real_down, rel=0.05)


def test_tensorizers_two_readers_share_the_file_as_its_imitations_do(iobench, bucket, proxy, tmp_path):
    """How much more the first gets before it hangs up is a matter of timing, so the ranges are compared."""
    need_programs("curl")
    url = stored_weights(proxy.url, bucket, tmp_path, "tensorizer", WEIGHTS)
    requests = []
    proxy.rule = requests.append
    run_state_job(proxy.url, "tensorizer", WEIGHTS, url, ["load"])
    real = [request.headers.get("range") for request in requests]
    iobench.run(one_load("tensorizer", WEIGHTS, target=bucket.target(proxy.url)))
    _, ours = sorted(request.headers["range"] for request in requests if is_a_read_of_weights(request))
    assert len(real) == 2 and real[0] is None
    our_range, real_range = (list(map(int, re.findall(r"\d+", text))) for text in (ours, real[1]))
    assert our_range == approx(real_range, rel=0.05)


@pytest.mark.parametrize(("library", "settings"), [("dcp", {"thread_count": 2}), ("torch-save", {})])
def test_on_a_folder_an_imitation_writes_the_same_files(iobench, tmp_path, library, settings):
    (real := tmp_path / "real").mkdir()
    run_state_job("http://127.0.0.1:9", library, STATE, real, ["save"], 2, settings)
    sizes = [file.stat().st_size for file in real.iterdir()]
    metrics = iobench.run(one_save(library, STATE, 2, settings, verify="full")).metrics
    assert metrics["write.bytes"] == approx(sum(sizes), rel=0.001)
    # Each file is begun, flushed and renamed, but for the index, which is one write. Then comes the marker.
    data_files = len(sizes) - (library == "dcp")
    # What `torch.save` only closed is flushed before the restore, so that it can be evicted.
    flushed_later = data_files * (library == "torch-save")
    assert metrics["commit.requests"] == 3 * data_files + 1 + flushed_later
    assert metrics["restore.read_amplification"] == approx(1, abs=0.02)


@pytest.mark.parametrize("library", ["safetensors", "tensorizer"])
def test_on_a_folder_an_imitation_reads_a_file_of_the_real_size_once(iobench, tmp_path, library):
    run_state_job("http://127.0.0.1:9", library, WEIGHTS, file := tmp_path / "weights", ["write"])
    metrics = iobench.run(one_load(library, WEIGHTS, verify="full")).metrics
    assert metrics["read.bytes"] == approx(file.stat().st_size, rel=0.001)
    assert metrics["open.requests"] == {"safetensors": 2, "tensorizer": 8}[library]
