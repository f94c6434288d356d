"""Charts keep their labels apart, as a browser lays them out."""

import numpy as np

from iobench.reports import render
from iobench.results.files.result import Result
from iobench.results.files.tables import save_tables
from iobench.results.measured.measurement import Flow, Measurement
from iobench.results.summary import RunSummary
from tests.support.browser import Browser
from tests.support.needs import need_programs
from tests.support.summaries import sweep_of


def test_no_tick_label_overprints_another(tmp_path):
    need_programs("chromium")
    # A billion requests squeeze the lowest percentiles together.
    found = Measurement.empty(range(1))
    latency = found.traffic[Flow("read", "load", "target")].by_gpu[0].latency
    latency.add(np.array([1e-6, 1e-3, 5000.0]))
    latency.counts = {bin_: 10**9 if bin_ == min(latency.counts) else 1 for bin_ in latency.counts}
    save_tables(tmp_path, found)
    run = RunSummary(name="", status="complete", metrics={"read.requests": 10**9})
    crowded = sweep_of("gpus", {str(gpus): 1.0 for gpus in (1, 2, 4, 8, 16, 1000, 1024)})
    with Browser() as browser:
        for summary, name in ((run, "latency"), (crowded, "sweep")):
            (tmp_path / "page.html").write_text(render(Result.of(tmp_path, summary), "html"))
            chart = browser.open(tmp_path / "page.html").charts[name]
            assert chart["crowded"] == [] and {"p50", "1"} & set(chart["text"])
