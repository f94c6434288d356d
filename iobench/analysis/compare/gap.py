"""Where the throughput went between a recipe and a job."""

from iobench.analysis.job.needs import USUAL_UTILIZATION
from iobench.base.units import format_rate, format_share
from iobench.results.metric import Metric
from iobench.results.summary import ExplainedRung, ExplanationSummary, RunSummary

DEFINITIONS = {
    "explain.recipe_throughput": Metric("bytes_per_second", "higher", title="The recipe"),
    "explain.job_throughput": Metric("bytes_per_second", "higher", title="The job"),
    "explain.share": Metric("ratio", title="The job's share of it"),
}
# Two runs of one load differ by up to this share.
CHANCE = 0.05


def _throughput(rung: ExplainedRung, operation: str | None) -> float:
    """A recipe's figure counts its reads and its writes. All later rungs count what the job does."""
    operations = [operation] if operation else ["read", "write"]
    return sum(rung.metrics.get(f"{one}.throughput", 0.0) for one in operations)


def _where_it_went(rungs: list[ExplainedRung], is_fed: bool) -> str | None:
    # What well-fed GPUs leave unread is no loss.
    losses = [rung for rung in (rungs[:-1] if is_fed else rungs) if rung.lost and rung.throughput is not None]
    worst = max(losses, key=lambda rung: rung.lost or 0.0, default=None)
    if worst is None or worst.lost is None or worst.throughput is None:
        return None
    before = worst.throughput + worst.lost
    if worst.lost < CHANCE * before:
        return None
    return (
        f"The most is lost at this step: {worst.title.lower()} ({worst.change}), from {format_rate(before)} to "
        f"{format_rate(worst.throughput)}."
    )


def _of_the_steps(job: RunSummary) -> tuple[str | None, bool]:
    demand, busy = job.metrics.get("read.demand_per_gpu"), job.metrics.get("gpu.utilization")
    if not (demand and busy and job.gpus):
        return None, False
    need = format_rate(demand * job.gpus)
    if busy >= USUAL_UTILIZATION:
        return f"The job's GPUs ask for only {need}, and were busy {format_share(busy)} of the time.", True
    return f"The job's GPUs need {need}, so they were busy only {format_share(busy)} of the time.", False


def add_losses(summary: ExplanationSummary, operation: str | None, job: RunSummary | None) -> None:
    """Give each rung its throughput and its loss, and the summary its metrics and its headline."""
    before = None
    for rung in summary.rungs:
        rung.throughput = _throughput(rung, operation if before is not None else None) if rung.folder else before
        if before is not None and rung.throughput is not None and summary.is_complete:
            rung.lost = before - rung.throughput
        before = rung.throughput
    if not (summary.is_complete and job):
        return
    recipe, own = summary.rungs[0].throughput or 0.0, summary.rungs[-1].throughput or 0.0
    summary.definitions = DEFINITIONS
    summary.metrics = {"explain.recipe_throughput": recipe, "explain.job_throughput": own}
    share = ""
    if recipe:
        summary.metrics["explain.share"] = own / recipe
        share = f", which is {own / recipe:.0%} of that"
    of_the_steps, is_fed = _of_the_steps(job)
    opening = f"The recipe gets {format_rate(recipe)}. The job gets {format_rate(own)}{share}."
    summary.headline = list(filter(None, [opening, _where_it_went(summary.rungs, is_fed), of_the_steps]))
