"""What a load that prefetches is told of its page faults, from hand-made counts."""

import pytest

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.kinds import PageFaults
from iobench.analysis.run import Run
from iobench.patterns.model_load.libraries.safetensors import Safetensors
from iobench.patterns.model_load.prefetching import advice
from iobench.results.measured.measurement import Flow, Measurement

FILES = 2**30


@pytest.mark.parametrize(
    ("fetched", "remedy", "waiting"),
    [(1.01 * FILES, "The prefetch works", 0), (1.9 * FILES, "were gone again", 0.5), (None, "is not known", 0.5)],
)
def test_prefetched_pages_are_blamed_only_for_bytes_that_were_fetched_again(fetched, remedy, waiting):
    found, flow = Measurement.empty(range(1)), Flow("read", "load", "target")
    found.traffic[flow].by_gpu[0].bytes = found.traffic[flow].by_epoch[0].bytes = 2 * FILES
    found.sums["page_cache.checked/load/target", 0] = FILES
    metrics = {"elapsed": 10.0, "model_load.time": 10.0} | ({"read.fetched_bytes": fetched} if fetched else {})
    case = Case(Run(found, ["host"], metrics=metrics))
    finding = advice(PageFaults("", "", "", 0.5), case, Safetensors(prefetch=8), "model_load.time")
    assert remedy in finding.remedy and finding.waiting == waiting
