"""From a run's figures and `job:` to MFU, goodput and money. All of it is modelled, and says on what."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from iobench.analysis.goodput import Failures, Strategy, TierTimes, as_configured, best_interval, choices, goodput
from iobench.analysis.job import JobSpec
from iobench.analysis.run import Run
from iobench.analysis.saves import tier_figures
from iobench.base.units import format_share, format_time
from iobench.results.measurement import Span
from iobench.results.parts import CurvePoint, Goodput, TierChoice
from iobench.results.workload import Saving

# The curve reaches this many powers of ten either side of the best interval.
_CURVE_POINTS, _CURVE_DECADES = 61, 1.5


@dataclass(frozen=True)
class FullSizeSaves:
    """The measured saves, at the job's full size where the run scaled them down."""

    tiers: list[TierTimes]
    staging: float | None = None
    is_scaled: bool = False

    @classmethod
    def of(cls, saving: Saving | None, spans: Sequence[Span]) -> "FullSizeSaves":
        if saving is None:
            return cls([])
        tiers = []
        for tier in saving.tiers:
            figures = tier_figures(tier, spans)
            if figures.write_time is None:
                break
            write, restore = figures.write_time / saving.scale, (figures.restore_time or 0.0) / saving.scale
            tiers.append(TierTimes(tier.name, write, restore, tier.survives_node_loss, tier.every))
        staging = None if saving.staging_time is None else saving.staging_time / saving.scale
        return cls(tiers, staging, saving.scale != 1)


@dataclass(frozen=True)
class Sample:
    """What a run says of the job."""

    gpus: int
    utilization: float
    saves: FullSizeSaves
    # The share of the time that saves blocked.
    saving: float = 0.0
    # None where the run only saves, and does so every few seconds just to be quick.
    step_time: float | None = None


@dataclass
class JobModel:
    metrics: dict[str, float] = field(default_factory=dict)
    assumptions: list[str] = field(default_factory=list)
    goodput: Goodput | None = None
    ideal_mfu: float | None = None
    cost_per_day: float | None = None
    # The share of the job's time that saves block, over the share that they blocked in the run.
    saving_weight: float = 1.0


def _choice(strategy: Strategy, failures: Failures, interval: float | None = None) -> TierChoice:
    best = best_interval(strategy, failures)
    interval = interval or best
    second = strategy.second
    return TierChoice(
        tiers=[tier.name for tier in (strategy.first, second) if tier],
        goodput=goodput(strategy, failures, interval),
        interval=interval,
        best_interval=best,
        best_goodput=goodput(strategy, failures, best),
        blocked_time=strategy.blocked,
        drain_every=second.every if second else None,
        drain_interval=second.every * (interval + strategy.blocked) if second else None,
        survives_node_loss=bool(strategy.first.survives_node_loss or second or not failures.node_loss_share),
    )


def _goodput(saves: FullSizeSaves, failures: Failures, interval: float | None) -> Goodput:
    strategy = as_configured(saves.tiers, saves.staging)
    configured = _choice(strategy, failures, interval)
    powers = (_CURVE_DECADES * (2 * point / (_CURVE_POINTS - 1) - 1) for point in range(_CURVE_POINTS))
    intervals = [configured.best_interval * 10**power for power in powers]
    ranked = [_choice(other, failures) for other in choices(saves.tiers, saves.staging, failures)]
    ranked.sort(key=lambda choice: -choice.goodput)
    return Goodput(
        **configured.model_dump(),
        mttf=failures.mttf,
        restart=failures.restart,
        node_loss_share=failures.node_loss_share,
        curve=[CurvePoint(interval=one, goodput=goodput(strategy, failures, one)) for one in intervals],
        choices=ranked,
        recommended=ranked[0],
    )


def model_run(run: Run) -> JobModel:
    loader, saving, times = run.workload.loader, run.workload.saving, run.step_times()
    if loader:
        step_time: float | None = loader.step_time
    elif saving or not times.steps:
        step_time = None
    else:
        step_time = times.compute / times.steps
    if run.job is None or "gpu.utilization" not in run.metrics or step_time == 0:
        return JobModel()
    saves = FullSizeSaves.of(saving, run.measurement.spans)
    sample = Sample(run.gpus, run.metrics["gpu.utilization"], saves, run.metrics["gpu.checkpoint_stall"], step_time)
    return model_job(run.job, sample)


def model_job(job: JobSpec, sample: Sample) -> JobModel:
    model, saves, gpus = JobModel(), sample.saves, sample.gpus
    busy, interval = sample.utilization, job.interval
    if saves.tiers and job.mttf:
        model.goodput = _goodput(saves, Failures(job.mttf, job.restart, job.node_loss_share), interval)
        interval = model.goodput.interval
        model.metrics |= {"job.goodput": model.goodput.goodput, "job.interval": interval}
        model.assumptions += _goodput_assumptions(job, saves)
    if saves.tiers and interval and sample.step_time is None:
        strategy = as_configured(saves.tiers, saves.staging)
        busy = interval / (max(interval, strategy.shortest_interval) + strategy.blocked)
        model.saving_weight = (1 - busy) / sample.saving if sample.saving else 0.0
        model.assumptions.append(
            f"MFU and cost are those of saving every {format_time(interval)}, with no data stalls."
        )
    if ideal := job.ideal_mfu(gpus, sample.step_time):
        model.ideal_mfu = ideal
        model.metrics["job.mfu"] = ideal * busy
        model.assumptions.append(
            f"MFU is {format_share(ideal)} with perfect storage, times the share of time computing."
        )
    model.cost_per_day = job.cost_per_day(gpus)
    if model.cost_per_day is not None:
        model.metrics["job.storage_cost_per_day"] = model.cost_per_day * (1 - busy)
        model.assumptions.append(
            f"Cost is stalled time on {job.gpus or gpus:,} GPUs at {job.price_per_gpu_hour:g} an hour."
        )
    if model.metrics and (job.gpus or 0) > gpus:
        model.assumptions.append(
            f"The job's figures assume that storage scales from the {gpus:,} GPUs measured to {job.gpus:,}."
        )
    return model


def _goodput_assumptions(job: JobSpec, saves: FullSizeSaves) -> list[str]:
    tiers = saves.tiers
    notes = [
        f"Goodput assumes a failure every {format_time(job.mttf or 0)} on average, at random, and "
        f"{format_time(job.restart)} to restart before the restore."
    ]
    if job.node_loss_share and not any(tier.survives_node_loss for tier in tiers):
        notes.insert(0, "No tier survives the loss of a node, which then takes all the work, so goodput is 0; add one.")
    if not all(tier.survives_node_loss for tier in tiers):
        notes.append(
            f"{job.node_loss_share:.0%} of failures are taken to lose node-local copies (job.node_loss_share)."
        )
    if len(tiers) > 1:
        notes.append("Saving straight to a later tier is taken to last as long as draining to it did.")
    if not all(tier.restore for tier in tiers):
        notes.append("No restore was measured, so its time counts only as far as the restart includes it.")
    if saves.is_scaled:
        notes.append("The job's figures take save and restore times to grow in step with the size, up to full scale.")
    return notes
