"""`kv-cache`: hand-worked times on the virtual clock, and hits against a plain count."""

from collections import OrderedDict

import pytest

import iobench as api
from iobench.base.errors import InputError
from tests.support.kv_cache import ids_of, line, prompts, with_trace
from tests.support.simulation import Store, at_rate, simulate


def reads_at(rate):
    return Store(at_rate(rate, ["read"]), has_only_what_was_put=True)


def test_times_and_the_break_even_are_those_worked_by_hand(tmp_path):
    # 0.4 s to compute. Then four fetches of 0.025 s and 0.1 s to compute. Then two fetches and 0.05 s.
    lines = [line(0, range(4)), line(1, range(5)), line(2, [0, 1, 9], tokens=250)]
    summary = simulate(with_trace(tmp_path, *lines), reads_at(4e6))
    found = summary["metrics"]
    assert found["kv.ttft_mean"] == pytest.approx((0.4 + 0.2 + 0.1) / 3)
    assert found["kv.recompute_ttft_mean"] == pytest.approx((0.4 + 0.5 + 0.25) / 3)
    assert (found["kv.ttft_p50"], found["kv.ttft_max"]) == (pytest.approx(0.2, rel=0.01), pytest.approx(0.4))
    assert (found["kv.fetch_rate"], found["kv.break_even_bandwidth"]) == pytest.approx((4e6, 1e6))
    assert found["kv.gpu_time_saved"] == pytest.approx(1 - 0.7 / 1.15)
    assert (found["kv.max_request_rate"], found["kv.recompute_max_request_rate"]) == pytest.approx((3 / 0.7, 3 / 1.15))
    assert (found["kv.hit_chunks"], found["kv.chunks"], found["kv.queue_time"]) == (6, 12, 0)
    assert (found["read.bytes"], found["write.bytes"]) == (600_000, 600_000)
    assert summary["headline"][0].startswith("Fetching beats recomputing") and ids_of(summary) == []
    assert {"kv.break_even_bandwidth", "kv.recompute_ttft_p50"} < set(summary["modelled"])


def test_at_the_break_even_nothing_is_gained_also_with_a_partial_chunk(tmp_path):
    pattern = with_trace(tmp_path, line(0, [0, 1], tokens=150), line(1, [0, 1], tokens=150))
    # Two whole chunks are fetched, to save 0.15 s.
    assert simulate(pattern, reads_at(1e9))["metrics"]["kv.break_even_bandwidth"] == pytest.approx(200_000 / 0.15)
    found = simulate(pattern, reads_at(200_000 / 0.15))["metrics"]
    assert found["kv.ttft_mean"] == pytest.approx(found["kv.recompute_ttft_mean"])
    assert found["kv.gpu_time_saved"] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("overshoot", [0, 0.003])
def test_under_overload_the_queue_counts_and_arrivals_do_not_slow(tmp_path, overshoot):
    # One request a second, and from the second on each fetches for 2 s. The nth of those waits n - 1 s for its turn.
    pattern = with_trace(tmp_path, *(line(second, range(4)) for second in range(11)))
    summary = simulate(pattern, reads_at(200_000), overshoot=overshoot)
    found = summary["metrics"]
    assert found["kv.ttft_max"] == pytest.approx(11)
    assert found["kv.ttft_mean"] == pytest.approx((0.4 + sum(range(2, 12))) / 11)
    assert found["kv.queue_time"] == pytest.approx(45 / 11)
    assert (found["kv.recompute_ttft_max"], found["kv.request_rate"]) == pytest.approx((0.4, 1))
    assert (found["kv.max_request_rate"], found["kv.break_even_bandwidth"]) == pytest.approx((11 / 20.4, 1e6))
    assert ids_of(summary) == ["recompute-is-faster", "request-overload"]
    assert "Without the cache they would keep up" in summary["findings"][1]["remedy"]


def test_recomputing_has_a_queue_of_its_own(tmp_path):
    pattern = with_trace(tmp_path, *(line(second, range(4)) for second in range(4)), speedup=10)
    found = simulate(pattern, reads_at(8e6))["metrics"]
    # Arrivals are 0.1 s apart. Recomputing ends at 0.4, 0.8, 1.2 and 1.6 s, and fetching at 0.4, 0.45, 0.5 and 0.55 s.
    assert (found["kv.recompute_ttft_mean"], found["kv.ttft_mean"]) == pytest.approx((0.85, 0.325))


@pytest.mark.parametrize("gpus", [1, 2])
def test_a_chunk_whose_write_has_not_ended_is_not_on_the_storage(tmp_path, gpus):
    # The writes end at 5.4 s.
    pattern = with_trace(tmp_path, *(line(second, range(4)) for second in (0, 1, 2, 5, 6, 7)), gpus=gpus)
    summary = simulate(pattern, Store(at_rate(20_000, ["write"]), has_only_what_was_put=True), gpus)
    found = summary["metrics"]
    assert (found["kv.hit_chunks"], found["kv.late_chunks"], found["write.requests"]) == (8, 12, 4)
    assert found["requests.errors"] == 0 and ids_of(summary) == ["late-writes"]


def test_ram_in_front_takes_the_recent_chunks(tmp_path):
    lines = [line(0, [0, 1]), line(1, [0, 1]), line(2, [2, 3]), line(3, [0, 1])]
    found = simulate(with_trace(tmp_path, *lines, ram=200_000, scale=0.5), reads_at(1e9))["metrics"]
    assert (found["kv.ram_hit_chunks"], found["kv.storage_hit_chunks"], found["read.bytes"]) == (2, 2, 100_000)


def hits_in_an_lru(of_requests, capacity):
    held, hits = OrderedDict(), 0
    for block in (block for ids in of_requests for block in ids):
        hits += held.pop(block, False)
        held[block] = True
        if len(held) > capacity:
            held.popitem(last=False)
    return hits


@pytest.mark.parametrize(
    ("capacity", "gpus", "seed"), [(10**6, 1, 1), (25, 1, 2), (3, 1, 3), (10**6, 3, 4), (25, 3, 5)]
)
def test_hits_are_those_of_a_plain_lru(tmp_path, capacity, gpus, seed):
    of_requests, store = list(prompts(seed)), reads_at(1e9)
    lines = [line(10 * number, ids) for number, ids in enumerate(of_requests)]
    pattern = with_trace(tmp_path, *lines, capacity=capacity * 100_000, gpus=gpus, readers=4)
    found = simulate(pattern, store, gpus)["metrics"]
    assert found["kv.hit_chunks"] == hits_in_an_lru(of_requests, capacity) > 0
    assert len(store.objects) <= api.plan(pattern)["plan.space"] / 100_000
    assert gpus > 1 or len(store.objects) <= capacity


@pytest.mark.parametrize(("chunk_tokens", "hits"), [(50, 6), (100, 3), (200, 1), (150, 2)])
def test_chunks_need_not_be_the_traces_blocks(tmp_path, chunk_tokens, hits):
    pattern = with_trace(tmp_path, line(0, [0, 1, 2, 3]), line(1, [0, 1, 2, 7]), chunk_tokens=chunk_tokens)
    assert simulate(pattern, reads_at(1e9))["metrics"]["kv.hit_chunks"] == hits


@pytest.mark.parametrize(("model", "size"), [("llama3-8b", 131_072), ("Llama3_70B", 327_680), ("deepseek-v3", 70_272)])
def test_a_chunks_size_follows_from_the_model(model, size):
    assert api.plan("kv-cache", {"model": model, "chunk_tokens": 64})["kv.chunk_bytes"] == 64 * size


def test_a_misspelt_model_is_offered_those_that_are_only_served():
    with pytest.raises(InputError, match="Did you mean 'deepseek-v3'"):
        api.plan("kv-cache", {"model": "deepsek-v3"})


def test_the_default_prefill_speed_is_half_of_an_h100s_peak():
    # Meta gives 8.03 billion parameters, and NVIDIA 989 dense TFLOPS in bf16.
    assert api.plan("kv-cache")["kv.prefill_speed"] == pytest.approx(0.5 * 989e12 / (2 * 8.03e9), rel=0.001)


def test_percentiles_of_the_time_to_first_token(tmp_path):
    # A hundred prompts with nothing in common, far apart. The nth has n chunks, and so takes n / 10 s.
    lines = [line(20 * n, range(100 * n, 101 * n)) for n in range(1, 101)]
    found = simulate(with_trace(tmp_path, *lines), reads_at(1e9))["metrics"]
    for prefix in ("kv.ttft", "kv.recompute_ttft"):
        assert [found[f"{prefix}_p{n}"] for n in (50, 90, 99)] == pytest.approx([5, 9, 9.9], rel=0.01)


def test_smaller_chunks_give_no_verdict_that_their_size_could_change(tmp_path):
    pattern = with_trace(tmp_path, line(0, range(12)), line(2, range(12)), scale=0.1, require={"kv.ttft_max": "<= 2s"})
    summary = simulate(pattern, reads_at(500_000))
    assert "only a run with `scale: 1` can tell" in summary["headline"][0] and ids_of(summary) == []
    assert summary["checks"][0]["verdict"] == "inconclusive" and "kv.gpu_time_saved" not in summary["metrics"]
    assert ids_of(simulate(pattern, reads_at(50_000)))[0] == "recompute-is-faster"
    assert simulate(pattern, reads_at(2e6))["metrics"]["kv.gpu_time_saved"] == pytest.approx(1 - 1.8 / 2.4)


def test_chunks_that_another_gpu_still_computes_are_not_blamed_on_the_writes():
    busy = {"requests_per_second": 8, "at_once": 2}
    summary = simulate({"pattern": "kv-cache", "gpus": 4, "prefill_speed": 1500, "conversations": busy}, reads_at(1e12))
    assert summary["metrics"]["kv.late_chunks"] > 50 and "late-writes" not in ids_of(summary)
    assert summary["metrics"]["read.latency_max"] == pytest.approx(2**25 / 1e12)


def test_the_generator_is_seeded_and_keeps_its_rate():
    keys = {"pattern": "kv-cache", "requests": 400, "conversations": {"requests_per_second": 5}, "scale": 0.001}
    first, again, other = (simulate(keys | {"seed": seed}, Store())["metrics"] for seed in (1, 1, 2))
    assert first == again and first["kv.hit_chunks"] != other["kv.hit_chunks"]
    assert first["kv.request_rate"] == pytest.approx(5, rel=0.15)
    assert first["read.bytes"] == api.plan(keys | {"seed": 1})["read.bytes"]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ('{"timestamp": 5000, "input_le', "not a JSON object"),
        ("[1, 2]", "not a JSON object"),
        ('{"timestamp": 5000, "input_length": 100}', "hash_ids: field required"),
        ('{"timestamp": "soon", "input_length": 100, "hash_ids": [1]}', "timestamp"),
        ('{"timestamp": NaN, "input_length": 100, "hash_ids": [1]}', "timestamp"),
        (line(0.5, [1]), "Sort the trace"),
        (line(5, [1, 2], tokens=900), "block_tokens"),
        pytest.param("x" * 2**22, "longer than", id="long"),
    ],
)
def test_a_bad_line_is_named_by_its_number(tmp_path, bad, cause):
    with pytest.raises(InputError, match=f"trace.jsonl:3: .*{cause}"):
        api.plan(with_trace(tmp_path, line(1, [0]), "", bad))


def test_a_trace_as_windows_saves_it_and_with_dates_for_times_is_the_same(tmp_path):
    pattern = with_trace(tmp_path, line(0, [0, 1]), line(3, [0, 2]))
    clean = api.plan(pattern)
    text = f"{line(1.7e9, [0, 1])}\r\n\r\n{line(1.7e9 + 3, [0, 2])}"
    (tmp_path / "trace.jsonl").write_bytes(text.encode("utf-8-sig"))
    assert api.plan(pattern) == clean and clean["plan.time"] == 3
