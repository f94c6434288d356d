"""What a profile could not see, and what its figures take for granted."""

from iobench.base.units import format_size
from iobench.profiler.host.recording import DOWNLOADS
from iobench.profiler.job.profile import Profile
from iobench.profiler.network.peers import ASSUMED, OTHER

# Each host may have a few of its own.
_MOST_NOTES = 12


def _of_steps(profile: Profile) -> list[str]:
    if not (timing := profile.timing):
        return []
    if timing.is_sampled:
        lines = ["The waits are the share of py-spy's samples in a DataLoader, a request or a save."]
    else:
        marked_by = next(filter(None, (rank.facts.marked_by for rank in profile.ranks)))
        lines = [f"Steps are told from {marked_by}. The time until the first has ended is left out."]
    if len(timing.tables) > 1 and not timing.is_in_lockstep and not timing.is_sampled:
        lines.append("The ranks do not take their steps together, so none is taken to wait for another.")
    if not any(rank.facts.is_on_gpu for rank in profile.ranks):
        lines.append("No GPU was seen, so all time outside the waits counts as busy.")
    elif not profile.may_be_hidden:
        lines.append("A wait counts only while the GPU's stream had nothing queued. All other time counts as busy.")
    return lines


def _of_the_network(profile: Profile) -> list[str]:
    read, written, lines = profile.bytes_by("sockets"), profile.bytes_by("sockets", "write"), []
    if read or written:
        client = "" if profile.is_attached else ", by a client other than botocore"
        lines.append(
            f"Not attributed to objects: {format_size(read)} read and {format_size(written)} written{client}. They "
            "were counted at the job's sockets, headers and listings included, and are in no request count, latency, "
            "timeline, burst or replay."
        )
    for role, sentence in (
        (ASSUMED, "Nothing singles out the store, so it is taken to be {}. AWS_ENDPOINT_URL can name another."),
        (OTHER, "Not counted, as it does not seem to be the store: {}."),
    ):
        if peers := [peer for peer in profile.figures.peers or () if peer.role == role and peer.received + peer.sent]:
            more = f" and {len(peers) - 1:,} more" if len(peers) > 1 else ""
            moved = format_size(sum(peer.received + peer.sent for peer in peers))
            lines.append(sentence.format(f"{peers[0].address}{more}, with {moved}"))
    if copies := profile.figures.set_apart.get(DOWNLOADS):
        lines.append(
            f"The job filled files with {format_size(copies.write_bytes)} from the network. Those are downloads, so "
            "writing and reading them is set apart; --include makes their folder count as data."
        )
    return lines


def _of_the_trace(profile: Profile) -> list[str]:
    found = profile.figures.not_seen
    if not profile.is_traced:
        since = "" if profile.is_attached else " from the first batch or step on"
        causes = {f"Nothing was traced: {one.missing}." for one in profile.hosts if one.missing and not one.is_attached}
        return [*causes, f"The bytes of files are the kernel's counts{since}, and are not told apart by file."]
    if not found or found.read_beyond_trace is None or found.written_beyond_trace is None:
        return ["This kernel keeps no I/O counters, so the trace could not be checked against them."]
    return [
        f"Beyond the trace, the kernel's counters show {format_size(found.read_beyond_trace)} read, "
        f"{format_size(found.written_beyond_trace)} written, and {format_size(found.fetched_beyond_trace or 0)} "
        "fetched from disks (mapped files, libraries and read-ahead). They leave out most network traffic."
    ]


def assumptions(profile: Profile) -> list[str]:
    several = len(profile.hosts) > 1
    # The cost of tracing is each host's last note, and the first host's stands for all.
    notes = [
        f"On {host.host}: {note}" if several else note
        for host in profile.hosts
        for note in (host.notes if host is profile.hosts[0] or not host.is_traced else host.notes[:-1])
    ]
    return [
        *_of_steps(profile),
        *_of_the_network(profile),
        *_of_the_trace(profile),
        *notes[:_MOST_NOTES],
        "Not seen: io_uring, GPUDirect and RDMA.",
        "Throughput is over the time from the first byte to the last. File writes may have reached only RAM.",
    ]
