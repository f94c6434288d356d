"""A profile as the body of `summary.json`."""

from iobench.analysis.diagnosis.rules import diagnose, reported
from iobench.analysis.guard import Guard
from iobench.analysis.headline import measured_anything
from iobench.analysis.metrics.catalogue import Catalogue
from iobench.base.units import counted, format_rate, format_share, format_size, format_time
from iobench.profiler.figures import figures
from iobench.profiler.findings import ProfiledJob
from iobench.profiler.network.peers import ASSUMED, OTHER
from iobench.profiler.profile import WELL_COVERED, Profile
from iobench.profiler.recording import DOWNLOADS
from iobench.profiler.tables import tables
from iobench.profiler.tracing.launch import Ending
from iobench.profiler.tracing.paths import EXCLUDED
from iobench.results.profile import NotSeen, ProfileFigures
from iobench.results.summary import ProfileSummary


def _stepping(profile: Profile) -> str:
    metrics, unseen = profile.metrics, profile.unseen
    steps = counted(int(metrics["steps"]), "step")
    if unseen.reading:
        return f"It took {steps}. Its utilization is not known, since the stepping process {unseen.reading}."
    waited = f"Over {steps}, it waited for data {format_share(metrics['gpu.data_stall'])} of the time"
    if unseen.writing:
        return f"{waited}. Its utilization is not known, since the stepping process {unseen.writing}."
    return f"{waited}, and wrote for {format_share(metrics['gpu.checkpoint_stall'])}."


def _headline(profile: Profile, ending: Ending) -> list[str]:
    metrics = profile.metrics
    moved = [
        f"{verb} {format_size(metrics[f'{name}.bytes'])} at {format_rate(metrics.get(f'{name}.throughput', 0))}"
        for name, verb in (("read", "read"), ("write", "wrote"))
        if metrics[f"{name}.bytes"] or metrics.get(f"{name}.requests")
    ]
    lines = [f"In {format_time(profile.elapsed)}, the job {' and '.join(moved) or 'moved no data that could be seen'}."]
    if not moved and (excluded := profile.seen.set_apart.get(EXCLUDED)):
        lines.append(
            f"It made {counted(excluded.calls, 'call')} outside --include; check that path, which cannot be a glob."
        )
    if metrics.get("profile.coverage", 1) < WELL_COVERED:
        lines.append(f"Only {format_share(metrics['profile.coverage'])} of that traffic is known request by request.")
    if profile.library:
        lines.append(f"Its loader library is {profile.library}.")
    if "steps" in metrics:
        lines.append(_stepping(profile))
    if "checkpoint.count" in metrics:
        bursts = counted(int(metrics["checkpoint.count"]), "burst")
        lines.append(f"It wrote {bursts} of {format_size(metrics['checkpoint.bytes'])} on average.")
    if ending.exit_code:
        lines.append(f"It ended with exit code {ending.exit_code}.")
    return lines


def _of_the_network(profile: Profile) -> list[str]:
    network, lines = profile.network, []
    if len(network.unattributed):
        lines.append(
            f"Not attributed to objects: {format_size(network.total('read'))} read and "
            f"{format_size(network.total('write'))} written, by a client other than botocore. They were counted at the "
            "job's sockets, headers and listings included, and are in no request count, latency, timeline, burst or "
            "replay."
        )
    for role, sentence in (
        (ASSUMED, "Nothing singles out the store, so it is taken to be {}. AWS_ENDPOINT_URL can name another."),
        (OTHER, "Not counted, as it does not seem to be the store: {}."),
    ):
        if peers := [peer for peer in network.peers if peer.role == role and peer.received + peer.sent]:
            more = f" and {len(peers) - 1:,} more" if len(peers) > 1 else ""
            moved = format_size(sum(peer.received + peer.sent for peer in peers))
            lines.append(sentence.format(f"{peers[0].address}{more}, with {moved}"))
    if network.problem:
        lines.append(f"Traffic may be missing, and so the coverage is not known: {network.problem}.")
    if copies := profile.seen.set_apart.get(DOWNLOADS):
        lines.append(
            f"The job filled files with {format_size(copies.written)} from the network. Those are downloads, so "
            "writing and reading them is set apart; --include makes their folder count as data."
        )
    return lines


def _not_seen(profile: Profile, found: NotSeen, ending: Ending) -> list[str]:
    lines = [*_of_the_network(profile), "Not seen: memory-mapped reads, io_uring, GPUDirect and RDMA."]
    if profile.mapped_bytes:
        lines.append(
            f"The job mapped {format_size(profile.mapped_bytes)} of data files; what it read that way is in no figure "
            "and no replay. The coverage takes all of it to have been read."
        )
    if found.asynchronous_io:
        lines.append("The job set up io_uring or Linux AIO; requests sent that way are missing.")
    if found.read_beyond_trace is None or found.written_beyond_trace is None:
        lines.append("This kernel keeps no I/O counters, so the trace could not be checked against them.")
    else:
        lines.append(
            f"Beyond the trace, the kernel's counters show {format_size(found.read_beyond_trace)} read, "
            f"{format_size(found.written_beyond_trace)} written, and "
            f"{format_size(found.fetched_beyond_trace or 0)} fetched from disks (mapped files, libraries and "
            "read-ahead). They leave out most network traffic."
        )
    if found.unreadable_lines:
        lines.append(f"{counted(found.unreadable_lines, 'line')} of strace's output could not be read.")
    if ending.outlived:
        lines.append("Some of the job's processes outlived it; what they did later was not recorded.")
    return lines


def _assumptions(profile: Profile) -> list[str]:
    overhead = profile.overhead
    return [
        f"Tracing added about {format_time(overhead.per_call)} to each of {counted(profile.seen.calls, 'call')}; "
        f"about {format_time(overhead.in_latency)} of that is inside each file latency.",
        "Throughput is over the time from the first request to the last. File writes may have reached only RAM.",
        "Stalls are the time that the thread calling iobench.step() spent in a DataLoader, in requests, or waiting for "
        "those of other threads. The rest counts as utilization, waits for other ranks included; no GPU "
        "was measured."
        if profile.steps
        else "Call iobench.step() once in each training step to get step times and stalls.",
    ]


def summarize(outline: ProfileSummary, profile: Profile | None, ending: Ending) -> ProfileSummary:
    """`outline` has the profile's name, and when and how it was started."""
    summary = outline.model_copy()
    summary.status = "interrupted" if ending.signal else "complete"
    if problem := ending.problem or (None if profile else "strace showed no calls"):
        summary.status, summary.error = "failed", f"the profile is incomplete, but the job was not affected: {problem}"
    if profile is None:
        summary.headline, summary.profile = ["Nothing was recorded."], ProfileFigures(exit_code=ending.exit_code)
        return summary
    run, hooks, guard = profile.run_with_steps(), ProfiledJob(profile, ending), Guard()
    summary.definitions = dict(hooks.metric_definitions)
    run.catalogue = Catalogue(summary.definitions)
    summary.gpus, summary.workload, summary.spans = len(profile.ranks), run.workload, run.measurement.spans
    summary.metrics, summary.per_gpu, summary.retries = run.metrics, profile.per_gpu(), dict(run.measurement.retries)
    summary.headline = _headline(profile, ending)
    if measured_anything(run.metrics) or len(profile.network.unattributed):
        diagnosis = diagnose(run, hooks, guard)
        summary.findings = [reported(finding, diagnosis.case) for finding in diagnosis.findings]
    summary.profile = figures(profile, ending)
    assert summary.profile.not_seen
    summary.assumptions = _not_seen(profile, summary.profile.not_seen, ending) + _assumptions(profile)
    summary.sections = tables(summary.profile, summary.per_gpu, profile.unseen)
    summary.problems, summary.analysis = guard.problems, "partial" if guard.problems else "whole"
    return summary
