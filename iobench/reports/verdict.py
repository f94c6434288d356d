"""The few sentences that every report opens with."""

from typing import Any

from iobench.core.result import Summary
from iobench.core.units import counted, format_rate, format_share, format_size, format_time


def exit_code(summary: Summary) -> int:
    """For a command that was not interrupted."""
    if summary["status"] != "complete" or summary.get("left_behind"):
        return 3
    return int(any(check["verdict"] != "pass" for check in summary["checks"]))


def _busy(metrics: dict[str, float], stage: str = "") -> str:
    need, got = metrics.get("read.demand_per_gpu"), metrics.get(f"{stage}read.throughput_per_gpu")
    busy = f"busy {format_share(metrics[f'{stage}gpu.utilization'])} of the time"
    return f"{busy}. Each needed {format_rate(need)} and got {format_rate(got)}." if need and got else f"{busy}."


def _flat_out(metrics: dict[str, float], stage: str = "") -> str:
    moved = [
        f"{verb} {format_rate(metrics[f'{stage}{operation}.throughput'])} "
        f"({format_rate(metrics[f'{stage}{operation}.throughput_per_gpu'])} a GPU)"
        for operation, verb in (("read", "read"), ("write", "wrote"))
        if f"{stage}{operation}.throughput" in metrics
    ]
    return f"{' and '.join(moved)}."


def _saves(metrics: dict[str, float]) -> str:
    text = (
        f"A save of {format_size(metrics['checkpoint.bytes'])} stopped training for "
        f"{format_time(metrics['checkpoint.blocked_time'])}"
    )
    if "checkpoint.durable_time" in metrics:
        text += f" and was committed after {format_time(metrics['checkpoint.durable_time'])}"
    return (
        f"{text}. A restore took {format_time(metrics['restore.time'])}." if "restore.time" in metrics else f"{text}."
    )


def headline(summary: Summary) -> list[str]:
    """What a run showed. Cold and warm epochs are never blended."""
    metrics: dict[str, Any] = summary["metrics"]
    if not (metrics.get("read.requests") or metrics.get("write.requests")):
        return ["Nothing was measured."]
    gpus = summary.get("gpus", len(summary["per_gpu"]))
    subject = counted(gpus, "GPU")
    paced = metrics.get("gpu.utilization", 0) > 0
    stages = [stage for stage in ("cold", "warm") if f"{stage}.read.throughput" in metrics]
    lines = []
    for stage in [f"{stage}." for stage in stages] or [""]:
        label = f"{stage[:-1].capitalize()}: " if stage else ""
        result = f"{'was' if gpus == 1 else 'were'} {_busy(metrics, stage)}" if paced else _flat_out(metrics, stage)
        lines.append(f"{label}{subject} {result}")
    if "checkpoint.blocked_time" in metrics:
        lines.append(_saves(metrics))
    if "shuffle.time" in metrics:
        lines.append(f"A round took {format_time(metrics['shuffle.time'])}, to the slowest GPU.")
    if "model_load.time" in metrics:
        lines.insert(0, f"The slowest GPU had its weights after {format_time(metrics['model_load.time'])}.")
    if "files.load_time" in metrics:
        lines = [f"{subject} looked up and read the files in {format_time(metrics['files.load_time'])}."]
    if facts := summary.get("facts", {}).get("profiled_time") and summary["facts"]:
        lines.insert(
            0,
            f"The replay took {format_time(metrics['elapsed'])}, of which {format_time(facts['think_time'])} is "
            f"think time. The job took {format_time(facts['profiled_time'])} under the profiler.",
        )
    if "mlperf.au" in metrics:
        rule = "meets" if metrics["mlperf.size_rule_met"] else "is too small for"
        lines.append(
            f"MLPerf AU is {format_share(metrics['mlperf.au'])} (unofficial); the dataset {rule} MLPerf's size rule."
        )
    return lines


def job_line(summary: Summary) -> str | None:
    metrics, parts = summary["metrics"], []
    if "job.mfu" in metrics:
        parts.append(f"MFU {format_share(metrics['job.mfu'])}")
    if "job.goodput" in metrics:
        parts.append(
            f"goodput {format_share(metrics['job.goodput'])} saving every {format_time(metrics['job.interval'])}"
        )
    if "job.storage_cost_per_day" in metrics:
        parts.append(f"stalls cost {metrics['job.storage_cost_per_day']:,.0f} a day")
    return f"Modelled for the job: {', '.join(parts)}." if parts else None


def choice_text(choice: dict[str, Any]) -> str:
    """One tier choice of the goodput model, with its intervals."""
    first, *later = choice["tiers"]
    if not choice["survives_node_loss"]:
        return f"{first} alone, which loses all work with a node"
    text = f"save to {first} every {format_time(choice['interval'])}"
    drained = "every save" if choice["drain_every"] == 1 else f"one save in {choice['drain_every']}"
    return f"{text}, and drain {drained} to {later[0]}" if later else text


def cost_text(finding: dict[str, Any]) -> str:
    measured = f"{format_share(finding['gpu_time_lost'])} of GPU time" if finding["gpu_time_lost"] else ""
    modelled = [f"{finding['mfu_points_lost']:.1f} MFU points"] if finding.get("mfu_points_lost") else []
    modelled += [f"{finding['cost_per_day']:,.0f} a day"] if finding.get("cost_per_day") else []
    return f"{measured} (modelled for the job: {', '.join(modelled)})" if modelled else measured


def target_text(target: dict[str, Any]) -> str:
    how = [target.get("kind"), f"{target['client']} client", "O_DIRECT" if target.get("direct") else None]
    return f"{target['url']} ({', '.join(filter(None, how))})"
