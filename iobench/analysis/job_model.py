"""From a run's figures and `job:` to MFU, goodput and money. All of it is modelled, and says on what."""

from dataclasses import dataclass, field
from typing import NamedTuple

from iobench.analysis.designs import compare_designs
from iobench.analysis.goodput import Failures, best_interval
from iobench.analysis.job import JobSpec
from iobench.analysis.run import Run
from iobench.analysis.saves import FullSizeSaves
from iobench.base.units import counted, format_share, format_time
from iobench.results.parts import Goodput


@dataclass(frozen=True)
class Sample:
    """What a run says of the job."""

    gpus: int
    utilization: float
    saves: FullSizeSaves
    # The share of the time that saves blocked.
    saving: float = 0.0
    # None where the run only saves.
    step_time: float | None = None

    def job_gpus(self, job: JobSpec) -> int:
        return job.gpus or self.saves.job_gpus or self.gpus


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


def _sample_of(run: Run) -> Sample | None:
    loader, saving, times = run.workload.loader, run.workload.saving, run.step_times()
    if loader:
        step_time: float | None = loader.step_time
    elif saving or not times.steps:
        step_time = None
    else:
        step_time = times.compute / times.steps
    if "gpu.utilization" not in run.metrics or step_time == 0:
        return None
    saves = FullSizeSaves.of(saving, run.measurement.spans)
    return Sample(run.gpus, run.metrics["gpu.utilization"], saves, run.metrics["gpu.checkpoint_stall"], step_time)


def _failures(job: JobSpec, sample: Sample) -> Failures | None:
    mttf = job.time_to_failure(sample.job_gpus(job))
    return Failures(mttf, job.restart, job.node_loss_share) if mttf else None


def _stall(job: JobSpec, sample: Sample) -> JobStall | None:
    if not sample.saves.tiers:
        return None
    strategy, failures = sample.saves.configured, _failures(job, sample)
    interval = job.interval or (best_interval(strategy, failures) if failures else None)
    if interval is None:
        return None
    period = strategy.period(interval)
    return JobStall(interval, 1 - interval / period, max(0.0, strategy.shortest_interval - interval) / period)


def stall_in_job(run: Run) -> JobStall | None:
    """None unless the run saved, and `job:` gives an interval or a failure rate."""
    sample = _sample_of(run) if run.job else None
    return _stall(run.job, sample) if run.job and sample else None


def model_run(run: Run) -> JobModel:
    sample = _sample_of(run) if run.job else None
    return model_job(run.job, sample) if run.job and sample else JobModel()


def model_job(job: JobSpec, sample: Sample) -> JobModel:
    saves, job_gpus, busy = sample.saves, sample.job_gpus(job), sample.utilization
    model = JobModel(cost_per_day=job.cost_per_day(job_gpus), stall=_stall(job, sample))
    if saves.tiers and (failures := _failures(job, sample)):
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
            "The job's MFU and cost are those of saving as often as this run did. A finding about saves is priced at "
            f"the job's interval of {format_time(model.stall.interval)}."
        )
    if ideal := job.ideal_mfu(sample.gpus, sample.step_time):
        model.ideal_mfu = ideal
        model.metrics["job.mfu"] = ideal * busy
        model.assumptions.append(
            f"MFU is {format_share(ideal)} with perfect storage, times the share of time computing."
        )
    if model.cost_per_day is not None:
        model.metrics["job.storage_cost_per_day"] = model.cost_per_day * (1 - busy)
        model.assumptions.append(f"Cost is stalled time on {job_gpus:,} GPUs at {job.price_per_gpu_hour:g} an hour.")
    if model.metrics and job_gpus > sample.gpus:
        model.assumptions.append(
            f"The job's figures assume that storage scales from the {sample.gpus:,} GPUs measured to {job_gpus:,}."
        )
    return model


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
