"""One GPU or host whose requests are slow, while the rest wait for it."""

from statistics import median

from iobench.analysis.findings.case import MUCH_IN_RAM, NOTABLE, Case, Finding
from iobench.core.measurement import Channel
from iobench.core.units import format_time

_SLOWER, _STEADILY_SLOWER = 2.0, 1.5
_FEWEST_REQUESTS = 3
_NAMED = 4


def _slow_gpus(case: Case, channels: list[Channel]) -> tuple[list[int], float, float] | None:
    """The GPUs whose typical request stands clear of the rest's, and both sides' latencies."""
    tallies = case.run.by_gpu(channels)
    ranked = sorted((t.latency.quantile(0.5), gpu) for gpu, t in tallies.items() if t.requests >= _FEWEST_REQUESTS)
    if len(ranked) < 2:
        return None
    cut = max(range(1, len(ranked)), key=lambda at: ranked[at][0] / ranked[at - 1][0])
    slow = sorted(gpu for _, gpu in ranked[cut:])
    # Bad luck, as with throttling, slows some of a GPU's requests. A bad link or mount slows nearly all.
    steadily = median(tallies[gpu].latency.quantile(0.2) for gpu in slow) >= _STEADILY_SLOWER * ranked[cut - 1][0]
    if ranked[cut][0] < _SLOWER * ranked[cut - 1][0] or not steadily:
        return None
    # Where a host's GPUs read the same bytes, whichever comes first takes the cache's misses for the rest.
    share_a_cache = channels[0].operation == "read" and case.reread_share >= MUCH_IN_RAM
    if (len(slow) > len(ranked) / 2 or share_a_cache) and not _whole_hosts(case, slow):
        return None
    return slow, median(latency for latency, _ in ranked[cut:]), median(latency for latency, _ in ranked[:cut])


def _whole_hosts(case: Case, gpus: list[int]) -> list[str]:
    hosts = list(dict.fromkeys(case.run.hosts[gpu] for gpu in gpus))
    return hosts if sum(host in hosts for host in case.run.hosts) == len(gpus) else []


def _name(case: Case, gpus: list[int]) -> str:
    names = [f"host {host}" for host in _whole_hosts(case, gpus)] or [
        f"GPU {gpu} on {case.run.hosts[gpu]}" for gpu in gpus
    ]
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED} more" if len(names) > _NAMED else "")


def straggler(case: Case) -> Finding | None:
    for channels, bucket in (
        (case.read_channels, "waiting"),
        (case.run.channels("write", "save"), "saving"),
        (case.data_channels, "flat_out"),
    ):
        if getattr(case, bucket) < NOTABLE or not (found := _slow_gpus(case, channels)):
            continue
        slow, theirs, others = found
        share = 1 - others / theirs
        if bucket == "waiting":
            stalls = case.run.measurement.data_stall
            rest = [stalls.get(gpu, 0.0) for gpu in range(case.run.gpus) if gpu not in slow]
            share = float(median(rest) < 0.4 * max(stalls.get(gpu, 0.0) for gpu in slow))
        elif theirs - others < 0.02:
            # Two GPUs that share a few cores differ this much by chance.
            continue
        if share:
            name = _name(case, slow)
            finding = Finding(
                "straggler",
                f"The other GPUs wait for {name}",
                f"Requests from {name} took {format_time(theirs)} at the median, against {format_time(others)} "
                "elsewhere.",
                f"Check the network link and the mount of {name}, and the servers that hold its data; or leave it out.",
            )
            setattr(finding, bucket, share if bucket == "flat_out" else getattr(case, bucket) * share)
            return finding
    return None
