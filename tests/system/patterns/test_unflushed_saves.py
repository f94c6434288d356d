"""`torch.save` calls no fsync, and neither does its imitation while it saves."""

import re

import pytest

from tests.support.libraries import one_save
from tests.support.needs import need_programs


@pytest.mark.parametrize(
    ("library", "restore", "flushed"),
    [
        ("dcp", False, {"gpu-000000-0.unfinished", "metadata.unfinished", "committed.unfinished"}),
        ("torch-save", False, set()),
        # Under its final name, and so after the save's end.
        ("torch-save", True, {"gpu-000000-0"}),
    ],
)
@pytest.mark.usefixtures("without_html")
def test_a_save_is_flushed_only_where_its_library_or_a_cold_restore_needs_that(
    iobench, tmp_path, library, restore, flushed
):
    need_programs("strace")
    tracing = ["strace", "--seccomp-bpf", "-fy", "-e", "trace=fsync,fdatasync", "-o", tmp_path / "calls"]
    pattern = one_save(library, None, 1, size="20MiB", restore=restore, target=str(tmp_path / "data"))
    del pattern["model"]
    iobench.run(pattern, launcher=tracing)
    assert set(re.findall(r"checkpoint-\d+\.([^>]+)>", (tmp_path / "calls").read_text())) == flushed
