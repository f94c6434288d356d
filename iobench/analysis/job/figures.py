"""All that a result says of the job, with what that takes for granted."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from iobench.analysis.checks import Requirement
from iobench.analysis.job.designs import compare_designs
from iobench.analysis.job.goodput import Failures
from iobench.analysis.job.guarantees import reads_and_saves
from iobench.analysis.job.model import JobModel
from iobench.analysis.job.needs import need_of
from iobench.analysis.job.saves import SaveTimes
from iobench.base.units import counted, format_rate, format_share, format_time
from iobench.results.costs import JobCosts
from iobench.results.parts import Goodput

# Shards count as uneven where the largest has this many times the mean.
_UNEVEN = 1.5


@dataclass
class JobFigures:
    costs: JobCosts
    goodput: Goodput | None = None
    assumptions: list[str] = field(default_factory=list)

    @property
    def metrics(self) -> dict[str, float]:
        return self.costs.metrics | ({"job.interval": self.goodput.interval} if self.goodput else {})


def job_figures(model: JobModel, requirements: Sequence[Requirement], with_needs: bool = True) -> JobFigures:
    facts, saves, failures = model.facts, model.saves, model.facts.failures
    figures = JobFigures(model.costs())
    if with_needs and (facts.loader or facts.saves):
        figures.costs.guarantee = need_of(facts, requirements).guarantee
        if model.stored and model.stored.guarantee:
            figures.costs.guarantee = reads_and_saves(model.stored.guarantee, figures.costs.guarantee)
    if saves and failures:
        figures.goodput = compare_designs(facts, saves, model.trial.fed)
        figures.assumptions += [_of_failures(model, failures), *_of_goodput(model, saves)]
    figures.assumptions += _of_costs(model, figures.costs) + _of_growth(model, figures.costs)
    return figures


def _of_costs(model: JobModel, costs: JobCosts) -> list[str]:
    notes = []
    if model.interval:
        stalls = ", with no data stalls" if model.trial.fed is None else ""
        notes.append(f"The job's figures are those of saving every {format_time(model.interval)}{stalls}.")
    if model.saves and model.measured_saves and not model.saves.is_as_measured:
        notes.append("The job's save and restore times are the measured ones, grown in step with its bytes.")
    if costs.ideal_mfu:
        notes.append(f"MFU is {format_share(costs.ideal_mfu)} with perfect storage, times the job's utilization.")
    return notes


def _of_growth(model: JobModel, costs: JobCosts) -> list[str]:
    if not model.is_larger:
        return []
    notes = [
        f"The job's figures assume that storage scales from the {counted(costs.trial_gpus, 'GPU')} measured to "
        f"{costs.job_gpus:,}, unless they say otherwise."
    ]
    if model.facts.loader:
        notes.append(
            "Where it scales, steps are taken to stall as in the run, though a slow request holds up more GPUs."
        )
    for probe in model.trial.probed:
        got = f"{format_rate(probe.model.bandwidth or 0)} of {probe.operation}s on {probe.place}"
        if probe.is_full:
            notes.append(f"A probe got at most {got}. That is taken to be the storage's limit, and not the network's.")
        else:
            notes.append(f"A probe got {got}, and the storage may give more.")
    if model.measured_saves and model.facts.saves and not model.facts.saves.is_gathered:
        write, _ = model.measured_saves.timed[0]
        if write.job.most_bytes > _UNEVEN * write.job.bytes / costs.job_gpus:
            rate = format_rate(write.job.most_bytes / write.seconds)
            notes.append(f"The job's shards are uneven, and the GPU with the largest is taken to write at {rate}.")
    return notes


def _of_failures(model: JobModel, failures: Failures) -> str:
    job, origin = model.facts.spec, ""
    if rate := job.failures_per_1000_node_days:
        origin = f" ({rate:g} in 1,000 node-days, on {counted(job.nodes(model.facts.gpus), 'node')})"
    return (
        f"Goodput assumes a failure every {format_time(failures.mttf)} on average{origin}, at random, and "
        f"{format_time(job.restart)} to restart before the restore."
    )


def _of_goodput(model: JobModel, saves: SaveTimes) -> list[str]:
    job, tiers, notes = model.facts.spec, saves.tiers, []
    if job.node_loss_share and not any(tier.survives_node_loss or tier.replicas for tier in tiers):
        notes.append("No tier survives the loss of a node, which then takes all the work, so goodput is 0. Add one.")
    if not all(tier.survives_node_loss for tier in tiers):
        notes.append(
            f"{job.node_loss_share:.0%} of failures are taken to lose node-local copies (job.node_loss_share)."
        )
    if any(tier.replicas for tier in tiers):
        notes.append("No failure is taken to lose a node and its replicas at once.")
    if len(tiers) > 1:
        notes.append("Saving straight to a later tier is taken to last as long as draining to it did.")
    if saves.background:
        notes.append("A save is taken to last as long in the background as when it blocks.")
    if not all(tier.restore for tier in tiers):
        notes.append("No restore was measured, so its time counts only as far as the restart includes it.")
    return notes
