"""Reads of a kept dataset that was damaged."""

import pytest

from tests.support.in_process import commands_in_process  # noqa: F401
from tests.support.workloads import SAMPLES

pytestmark = pytest.mark.usefixtures("without_html")


@pytest.mark.parametrize(("harm", "complaint"), [("swap", "wrong bytes"), ("cut", "the storage lost data")])
def test_samples_that_are_wrong_or_missing_stop_the_run(iobench, tmp_path, harm, complaint):
    # One shard in the middle of so many is not among those whose size is looked at before a dataset is reused.
    pattern = SAMPLES | {"target": "data", "dataset": {"shards": 40, "samples_per_shard": 8, "sample_size": 4096}}
    iobench.run(pattern, "--keep")
    shards = sorted(tmp_path.glob("data/*/shard-*"))
    shards[1].write_bytes(shards[2].read_bytes() if harm == "swap" else shards[1].read_bytes()[:-100])
    outcome = iobench.run(pattern, expect=3)
    assert complaint in outcome.complaint and shards[1].name in outcome.complaint
