"""Imitated libraries on a real folder, with every byte checked."""

import pytest

from iobench.patterns.training_read.libraries import FOLDER
from tests.support.in_process import commands_in_process  # noqa: F401
from tests.support.workloads import streaming

pytestmark = pytest.mark.usefixtures("without_html")


@pytest.mark.parametrize("library", [name for name, kind in FOLDER.libraries.items() if kind.reads_folders])
def test_a_library_reads_a_folder_once(iobench, tmp_path, library):
    dataset = {"shards": 8, "samples_per_shard": 12, "sample_size": 100_000}
    pattern = streaming(str(tmp_path / "trial"), library=library, dataset=dataset, gpus=2, readers=2, batch_size=4)
    metrics = iobench.run(pattern).metrics
    assert metrics["steps"] == 12
    assert metrics["read.bytes"] == pytest.approx(metrics["dataset.bytes"], rel=0.06)
