"""`kv-cache` in a sweep and on a folder."""

from tests.support.in_process import commands_in_process  # noqa: F401
from tests.support.kv_cache import ids_of, line, with_trace


def test_a_sweep_shows_the_time_to_first_token(iobench, tmp_path, without_html):
    pattern = iobench.write(with_trace(tmp_path, line(0, [0]), target="null://"))
    shown = iobench("sweep", pattern, "--vary", "prefill_speed=1000,500").out
    assert "100 ms" in shown and "200 ms" in shown


def test_chunks_from_a_folder_in_ram_are_not_taken_for_the_storages(iobench, tmp_path, ram, without_html):
    pattern = with_trace(tmp_path, line(0, range(12)), line(0.5, range(12)), prefill_speed=10**5, target=str(ram))
    summary = iobench.run(pattern | {"require": {"kv.fetch_rate": ">= 1 kB/s"}}, expect=1).json
    assert "page-cache" in ids_of(summary) and summary["checks"][0]["verdict"] == "inconclusive"
