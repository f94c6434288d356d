"""`page-cache`: a mapped loader found its samples in RAM, since earlier page faults had fetched them."""

from iobench.analysis.diagnosis.case import MUCH_IN_RAM, Case
from iobench.analysis.diagnosis.finding import Finding
from iobench.analysis.diagnosis.kinds import PageCache
from iobench.analysis.hooks import Turn, in_turn


@in_turn(Turn.CACHES)
def fetched_ahead(case: Case) -> Finding | None:
    """Among random samples, what a fault fetched in vain serves later ones, as far as the dataset is small."""
    run, fetched = case.run, case.metrics.get("read.fetched_bytes")
    if not (fetched and run.workload.loader and run.workload.loader.maps_at_random):
        return None
    watched = run.measurement.sum_of(f"page_cache.checked/{case.feed_flows[0].activity}/target")
    in_the_job = run.job.dataset_size if run.job else None
    is_the_jobs = not run.planned.get("plan.space") and (in_the_job or 0) <= case.metrics["dataset.bytes"]
    share = min(1.0, fetched / watched) if watched else 0.0
    if share < MUCH_IN_RAM or is_the_jobs:
        return None
    return PageCache(
        "RAM served samples that earlier page faults had fetched",
        f"The run fetched {share:.0%} of the dataset, so many samples were in RAM before they were asked for. A "
        "job whose dataset is far larger than RAM gains none of that.",
        "Use more shards, or fewer `steps`, so that the run fetches under a fifth of the dataset.",
        fixed_severity="warning",
        doubts=["read.", "gpu.", "job."],
    )
