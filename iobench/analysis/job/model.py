"""From a run's figures and `job:` to MFU, goodput and money. All of it is modelled, and says on what."""

from dataclasses import dataclass, field
from typing import NamedTuple

from iobench.analysis.job.bill import bill_of, has_prices
from iobench.analysis.job.designs import compare_designs
from iobench.analysis.job.goodput import Failures
from iobench.analysis.job.needs import Goal, guarantee_for
from iobench.analysis.job.sample import JobSample, sample_of
from iobench.analysis.job.saves import FullSizeSaves
from iobench.analysis.job.spec import JobSpec
from iobench.analysis.job.time_breakdown import job_interval, scaled_time_breakdown, unscaled_time_breakdown
from iobench.analysis.run import Run
from iobench.base.units import counted, format_share, format_time
from iobench.results.costs import JobCosts
from iobench.results.parts import Goodput


class JobStall(NamedTuple):
    """What saves cost a job that makes them at its own interval, where a run makes them often just to be quick."""

    interval: float
    # Shares of the job's time: all that goes into saves, and of that the wait for earlier ones to end.
    share: float
    backlog: float


@dataclass
class JobModel:
    metrics: dict[str, float] = field(default_factory=dict)
    assumptions: list[str] = field(default_factory=list)
    goodput: Goodput | None = None
    ideal_mfu: float | None = None
    cost_per_day: float | None = None
    stall: JobStall | None = None
    costs: JobCosts | None = None


def _stall(job: JobSpec, sample: JobSample) -> JobStall | None:
    if not sample.saves.tiers:
        return None
    strategy = sample.saves.configured
    interval = job_interval(job, strategy, job.failures(sample.job_gpus))
    if interval is None:
        return None
    period = strategy.period(interval)
    return JobStall(interval, 1 - interval / period, max(0.0, strategy.shortest_interval - interval) / period)


def stall_in_job(run: Run) -> JobStall | None:
    """None unless the run saved, and `job:` gives an interval or a failure rate."""
    sample = sample_of(run, run.job) if run.job else None
    return _stall(run.job, sample) if run.job and sample else None


def model_run(run: Run) -> JobModel:
    if run.job is None and not has_prices(run):
        return JobModel()
    job = run.job or JobSpec()
    sample = sample_of(run, job)
    if sample is None:
        no_bill = "The storage's bill is not known, since the run has no timed steps or saves to make a day of."
        return JobModel(assumptions=[no_bill] if has_prices(run) else [])
    model = model_job(job, sample)
    assert model.costs
    if model.costs.unscaled:
        model.costs.guarantee = guarantee_for(job, sample.job_gpus, run.workload, Goal.required_by(run.requirements))
        if not sample.shares_storage:
            model.costs.guarantee.read_throughput = None
    model.costs.bill, notes = bill_of(run, job, sample, model.costs.scaled)
    model.assumptions += notes
    model.metrics |= model.costs.money
    return model


def model_job(job: JobSpec, sample: JobSample) -> JobModel:
    saves, job_gpus, busy = sample.saves, sample.job_gpus, sample.utilization
    model = JobModel(cost_per_day=job.cost_per_day(job_gpus), stall=_stall(job, sample))
    if saves.tiers and (failures := job.failures(job_gpus)):
        model.goodput = compare_designs(saves, failures, job.interval, model.cost_per_day)
        model.metrics |= {"job.goodput": model.goodput.goodput, "job.interval": model.goodput.interval}
        model.assumptions += [_of_failures(job, job_gpus, failures), *_goodput_assumptions(job, saves)]
    if model.stall and sample.step_time is None:
        busy = 1 - model.stall.share
        model.assumptions.append(
            f"MFU and cost are those of saving every {format_time(model.stall.interval)}, with no data stalls."
        )
    elif model.stall:
        model.assumptions.append(
            "The job's MFU and job.storage_cost_per_day are those of saving as often as this run did. The lost GPU "
            f"time, and a finding about saves, are priced at the job's interval of {format_time(model.stall.interval)}."
        )
    if ideal := job.ideal_mfu(sample.gpus, sample.step_time):
        model.ideal_mfu = ideal
        model.metrics["job.mfu"] = ideal * busy
        model.assumptions.append(
            f"MFU is {format_share(ideal)} with perfect storage, times the share of time computing."
        )
    if model.cost_per_day is not None:
        model.metrics["job.storage_cost_per_day"] = model.cost_per_day * (1 - busy)
        price = f"{job.price_per_gpu_hour:g} {job.currency or ''}".strip()
        model.assumptions.append(f"Cost is lost time on {counted(job_gpus, 'GPU')} at {price} an hour.")
    model.costs = _costs(job, sample)
    model.metrics |= model.costs.money
    if model.costs.unscaled:
        model.metrics["job.utilization_unscaled"] = model.costs.unscaled.utilization
        model.assumptions.append(
            f"The job's figures assume that storage scales from the {sample.gpus:,} GPUs measured to {job_gpus:,}, "
            "unless they say otherwise."
        )
    return model


def _costs(job: JobSpec, sample: JobSample) -> JobCosts:
    return JobCosts(
        job_gpus=sample.job_gpus,
        trial_gpus=sample.gpus,
        currency=job.currency,
        cost_per_day=job.cost_per_day(sample.job_gpus),
        scaled=scaled_time_breakdown(job, sample),
        unscaled=unscaled_time_breakdown(job, sample),
    )


def _of_failures(job: JobSpec, job_gpus: int, failures: Failures) -> str:
    origin = ""
    if rate := job.failures_per_1000_node_days:
        origin = f" ({rate:g} in 1,000 node-days, on {counted(job.nodes(job_gpus), 'node')})"
    return (
        f"Goodput assumes a failure every {format_time(failures.mttf)} on average{origin}, at random, and "
        f"{format_time(job.restart)} to restart before the restore."
    )


def _goodput_assumptions(job: JobSpec, saves: FullSizeSaves) -> list[str]:
    tiers, notes = saves.tiers, []
    if job.node_loss_share and not any(tier.survives_node_loss or tier.replicas for tier in tiers):
        notes.append("No tier survives the loss of a node, which then takes all the work, so goodput is 0; add one.")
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
    if saves.is_scaled:
        notes.append("The job's figures take save and restore times to grow in step with the size, up to full scale.")
    return notes
