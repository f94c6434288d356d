"""MLPerf Storage's accelerator utilization, and its rule on the dataset's size."""

from iobench.analysis.metrics.catalogue import COUNT, GAIN
from iobench.analysis.metrics.pace import LoaderPace
from iobench.analysis.run import Run

DEFINITIONS = {"mlperf.au": GAIN, "mlperf.size_rule_met": COUNT}
# A dataset must be this many times the hosts' RAM, and this many steps long.
_TIMES_RAM, FEWEST_STEPS_AN_EPOCH = 5, 500


def metrics(run: Run) -> dict[str, float]:
    times, loader = run.step_times(), run.workload.loader
    if not (loader and times.compute):
        return {}
    outgrows_ram = run.planned["dataset.bytes"] >= _TIMES_RAM * run.host_memory
    # MLPerf leaves out each epoch's first wait, and saves.
    waiting = times.waiting - LoaderPace(run, loader).refill_time
    return {
        "mlperf.au": times.compute / (times.compute + waiting),
        "mlperf.size_rule_met": int(outgrows_ram and loader.steps_per_epoch >= FEWEST_STEPS_AN_EPOCH),
    }


def headline(run: Run) -> list[str]:
    if "mlperf.au" not in run.metrics:
        return []
    rule = "meets" if run.metrics["mlperf.size_rule_met"] else "is too small for"
    return [f"MLPerf AU is {run.shown('mlperf.au')} (unofficial); the dataset {rule} MLPerf's size rule."]
