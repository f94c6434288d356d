"""megatron-core's own model, optimizer and checkpoint beside the imitation, by the kernel's counts. None is timed."""

from pytest import approx

from tests.jobs.megatron_job import run_megatron
from tests.support.libraries import one_save, transformer
from tests.support.needs import need_modules
from tests.support.simulation import Store, at_rate, simulate

# 78 MB of state, of which two replicas both have the 11 MB of weights.
MODEL = transformer(256, 704, 2, 8000, "bf16", 12) | {"zero_stage": 1}


def test_the_imitation_writes_the_same_files_and_reads_as_much(iobench, tmp_path, without_html):
    need_modules("megatron")
    real, ours = tmp_path / "real", tmp_path / "ours"
    steps = [("save", real), ("restore", real), ("restore_in_parallel", real)]
    _, *restores = run_megatron(MODEL, 2, steps)

    for is_parallel, restore in zip((False, True), restores, strict=True):
        pattern = one_save("megatron", MODEL, 2, {"fully_parallel_load": is_parallel}, target=str(ours))
        metrics = iobench.run(pattern).metrics
        # The library's small reads are buffered, and so fetch some bytes twice.
        assert metrics["read.bytes"] == approx(restore["read"], rel=0.06)
    assert restores[0]["read"] - restores[1]["read"] == approx(metrics["checkpoint.bytes"] / 7, rel=0.1)

    sizes = {file.name: file.stat().st_size for file in real.iterdir()}
    assert metrics["write.bytes"] == approx(sum(sizes.values()), rel=0.001)
    # A run removes its files, so their sizes come from the same pattern on a virtual clock.
    simulate(pattern, store := Store(at_rate(1e9)))
    written = {key: offset + size for _, key, offset, size, *_ in store.of("write")}
    assert written.pop("checkpoint-000001.metadata") == approx(sizes.pop(".metadata"), rel=0.15)
    del sizes["common.pt"], sizes["metadata.json"]
    assert sorted(written.values()) == approx(sorted(sizes.values()), rel=0.02)
