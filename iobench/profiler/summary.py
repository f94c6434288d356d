"""A profile as the body of `summary.json`."""

from iobench.analysis.summary import empty_summary
from iobench.core.result import Summary
from iobench.core.units import counted, format_rate, format_share, format_size, format_time
from iobench.profiler.figures import Figures, figures, sections
from iobench.profiler.findings import diagnose
from iobench.profiler.launch import Ending
from iobench.profiler.paths import EXCLUDED
from iobench.profiler.profile import Profile


def _headline(profile: Profile, ending: Ending) -> list[str]:
    metrics = profile.metrics
    moved = [
        f"{verb} {format_size(metrics[f'{name}.bytes'])} at {format_rate(metrics.get(f'{name}.throughput', 0))}"
        for name, verb in (("read", "read"), ("write", "wrote"))
        if metrics[f"{name}.requests"]
    ]
    lines = [f"In {format_time(profile.elapsed)}, the job {' and '.join(moved) or 'moved no data that could be seen'}."]
    if not moved and (excluded := profile.seen.set_apart.get(EXCLUDED)):
        lines.append(
            f"It made {counted(excluded.calls, 'call')} outside --include; check that path, which cannot be a glob."
        )
    if "steps" in metrics:
        lines.append(
            f"Over {counted(int(metrics['steps']), 'step')}, it waited for data "
            f"{format_share(metrics['gpu.data_stall'])} of the time, "
            f"and wrote for {format_share(metrics['gpu.checkpoint_stall'])}."
        )
    if "checkpoint.count" in metrics:
        bursts = counted(int(metrics["checkpoint.count"]), "burst")
        lines.append(f"It wrote {bursts} of {format_size(metrics['checkpoint.bytes'])} on average.")
    if ending.exit_code:
        lines.append(f"It ended with exit code {ending.exit_code}.")
    return lines


def _not_seen(found: Figures, ending: Ending) -> list[str]:
    lines = ["Not seen: memory-mapped reads, io_uring, GPUDirect, and S3 clients other than botocore and aiobotocore."]
    if found["memory_maps"]:
        lines.append(
            f"The job mapped {format_size(found['mapped_bytes'])} of data files in "
            f"{counted(found['memory_maps'], 'call')}; what it read that way is in no figure and no replay."
        )
    if found["asynchronous_io"]:
        lines.append("The job set up io_uring or Linux AIO; requests sent that way are missing.")
    if found["read_beyond_trace"] is None:
        lines.append("This kernel keeps no I/O counters, so the trace could not be checked against them.")
    else:
        lines.append(
            f"Beyond the trace, the kernel's counters show {format_size(found['read_beyond_trace'])} read, "
            f"{format_size(found['written_beyond_trace'])} written, and "
            f"{format_size(found['fetched_beyond_trace'] or 0)} fetched from disks (mapped files, libraries and "
            "read-ahead). They leave out most network traffic."
        )
    if found["unreadable_lines"]:
        lines.append(f"{counted(found['unreadable_lines'], 'line')} of strace's output could not be read.")
    if ending.outlived:
        lines.append("Some of the job's processes outlived it; what they did later was not recorded.")
    return lines


def _assumptions(profile: Profile) -> list[str]:
    overhead = profile.overhead
    return [
        f"Tracing added about {format_time(overhead.per_call)} to each of {counted(profile.seen.calls, 'call')}; "
        f"about {format_time(overhead.in_latency)} of that is inside each file latency.",
        "Throughput is over the time from the first request to the last. File writes may have reached only RAM.",
        "Stalls are the time that the thread calling iobench.step() spent in requests, or waiting for those of other "
        "threads or a DataLoader's workers. The rest counts as utilization, waits for other ranks included; no GPU "
        "was measured."
        if profile.steps
        else "Call iobench.step() once in each training step to get step times and stalls.",
    ]


def summarize(name: str, profile: Profile | None, ending: Ending) -> Summary:
    problem = ending.problem or (None if profile else "strace showed no calls")
    summary = empty_summary("profile", name, "failed" if problem else "interrupted" if ending.signal else "complete")
    summary |= {"error": problem and f"the profile is incomplete, but the job was not affected: {problem}"}
    summary |= {"headline": ["Nothing was recorded."], "sections": [], "profile": {"exit_code": ending.exit_code}}
    if profile is None:
        return summary
    found, per_gpu = figures(profile, ending), profile.per_gpu()
    return summary | {
        "gpus": len(profile.ranks),
        "facts": {},
        "headline": _headline(profile, ending),
        "metrics": profile.metrics,
        "per_gpu": per_gpu,
        "findings": diagnose(profile, ending),
        "assumptions": _not_seen(found["not_seen"], ending) + _assumptions(profile),
        "spans": [span._asdict() for span in profile.activity.measurement.spans],
        "sections": sections(found, per_gpu),
        "profile": summary["profile"] | found,
    }
