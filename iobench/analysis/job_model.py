"""From a run's metrics and `job:` to MFU, goodput and money. All of it is modelled, and says on what."""

from dataclasses import dataclass, field
from typing import Any

from iobench.analysis.goodput import Failures, Strategy, TierTimes, as_configured, best_interval, choices, goodput
from iobench.core.job import JobSpec
from iobench.core.units import format_share, format_time

_CURVE_POINTS, _CURVE_DECADES = 61, 1.5


@dataclass
class JobModel:
    metrics: dict[str, float] = field(default_factory=dict)
    assumptions: list[str] = field(default_factory=list)
    # The configured tiers' goodput, their curve over intervals, and all tier choices, best first.
    goodput: dict[str, Any] | None = None
    ideal_mfu: float | None = None
    cost_per_day: float | None = None
    # The share of the job's time that saves block, over the share that they blocked in the run.
    checkpoint_weight: float = 1.0


def describe(strategy: Strategy, failures: Failures, interval: float | None = None) -> dict[str, Any]:
    best = best_interval(strategy, failures)
    interval = interval or best
    second = strategy.second
    return {
        "tiers": [strategy.first.name, *([second.name] if second else [])],
        "goodput": goodput(strategy, failures, interval),
        "interval": interval,
        "best_interval": best,
        "best_goodput": goodput(strategy, failures, best),
        "blocked_time": strategy.blocked,
        "drain_every": second.every if second else None,
        "drain_interval": second.every * (interval + strategy.blocked) if second else None,
        "survives_node_loss": bool(strategy.first.survives_node_loss or second or not failures.node_loss_share),
    }


def goodput_report(
    tiers: list[TierTimes], staging: float | None, failures: Failures, interval: float | None
) -> dict[str, Any]:
    configured = as_configured(tiers, staging)
    report = describe(configured, failures, interval)
    spread = (_CURVE_DECADES * (2 * point / (_CURVE_POINTS - 1) - 1) for point in range(_CURVE_POINTS))
    curve = [report["best_interval"] * 10**power for power in spread]
    ranked = sorted(
        (describe(choice, failures) for choice in choices(tiers, staging, failures)), key=lambda c: -c["goodput"]
    )
    return report | {
        "mttf": failures.mttf,
        "restart": failures.restart,
        "node_loss_share": failures.node_loss_share,
        "curve": [{"interval": tau, "goodput": goodput(configured, failures, tau)} for tau in curve],
        "choices": ranked,
        "recommended": ranked[0],
    }


def _measured_tiers(metrics: dict[str, float], facts: dict[str, Any]) -> list[TierTimes]:
    """At the checkpoint's full size, where the run scaled it down."""
    tiers = []
    for tier in facts.get("tiers", []):
        write, restore = (metrics.get(f"tier.{tier['name']}.{key}_time") for key in ("write", "restore"))
        if write is None:
            break
        times = (write / facts["scale"], (restore or 0.0) / facts["scale"])
        tiers.append(TierTimes(tier["name"], *times, tier["survives_node_loss"], tier["every"]))
    return tiers


def model_job(job: JobSpec | None, metrics: dict[str, float], facts: dict[str, Any], gpus: int) -> JobModel:
    model = JobModel()
    if job is None or "gpu.utilization" not in metrics or facts.get("step_time") == 0:
        return model
    busy = metrics["gpu.utilization"]
    tiers = _measured_tiers(metrics, facts)
    staging = facts["staging_time"] / facts["scale"] if facts.get("mode") == "async" else None
    interval = job.interval
    if tiers and job.mttf:
        model.goodput = goodput_report(tiers, staging, Failures(job.mttf, job.restart, job.node_loss_share), interval)
        interval = model.goodput["interval"]
        model.metrics |= {"job.goodput": model.goodput["goodput"], "job.interval": model.goodput["interval"]}
        model.assumptions += _goodput_assumptions(job, tiers, facts)
    if tiers and interval and "interval" in facts:
        # A checkpoint pattern saves every few seconds only to be quick. The job does not.
        strategy = as_configured(tiers, staging)
        busy = interval / (max(interval, strategy.shortest_interval) + strategy.blocked)
        model.checkpoint_weight = (1 - busy) / max(1e-12, metrics["gpu.checkpoint_stall"])
        model.assumptions.append(
            f"MFU and cost are those of saving every {format_time(interval)}, with no data stalls."
        )
    if ideal := job.ideal_mfu(gpus, facts.get("step_time")):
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


def _goodput_assumptions(job: JobSpec, tiers: list[TierTimes], facts: dict[str, Any]) -> list[str]:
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
    if facts["scale"] != 1:
        notes.append("The job's figures take save and restore times to grow in step with the size, up to full scale.")
    return notes
