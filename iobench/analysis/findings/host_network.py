"""`host-network`: a host's own link is full or drops packets, which is not the storage's doing."""

from collections.abc import Iterator
from typing import NamedTuple

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.finding import NOTABLE, Finding
from iobench.analysis.diagnosis.kinds import HostLink
from iobench.analysis.hooks import Turn, in_turn
from iobench.base.units import format_rate, format_share
from iobench.results.network import LinkFigures

# A link that moved less than this share of its host's bytes was not the way to the storage. A host may have eight.
_CARRIED = 0.1
# The link must have been full for this share of the time in which the requests were made.
_MOSTLY = 0.5
# In seconds. A run that varies its load fills the link only for a level or two.
_A_LEVEL = 1.0
# A sound link drops a few frames of other protocols. TCP slows visibly from this share of its packets on.
_DROPPED, _FEWEST_DROPS = 0.001, 20
# Any narrow point on the way costs TCP some segments, since that is how it finds the point.
_RETRANSMITTED, _FEWEST_RETRANSMITS = 0.02, 100
_EVERY_METRIC = ("",)


class _Used(NamedTuple):
    host: str
    link: LinkFigures

    def __str__(self) -> str:
        return f"{self.link.name} on {self.host}"


def _used_links(case: Case) -> list[_Used]:
    run = case.run
    # A local disk's bytes cross no link, whatever else the host is sending.
    places = {name for name, target in run.targets.items() if not (target.model_extra or {}).get("local")}
    flows = [flow for flow in run.measurement.traffic if flow.place in places and flow.operation in ("read", "write")]
    moved = dict.fromkeys(run.networks, 0)
    for gpu, tally in run.by_gpu(flows).items():
        moved[run.hosts[gpu]] = moved.get(run.hosts[gpu], 0) + tally.bytes
    return [
        _Used(host, link)
        for host, network in run.networks.items()
        for link in network.links
        if moved[host] and link.received + link.sent >= _CARRIED * moved[host]
    ]


def _others(found: list[_Used]) -> str:
    more = len({one.host for one in found}) - 1
    return f" The same holds on {more:,} more of the hosts." if more else ""


def _charge(finding: Finding, case: Case, operation: str) -> Finding | None:
    """None where the GPUs did not wait for such requests."""
    if case.run.workload.varies_load:
        finding.doubts = [name for name, one in case.run.catalogue.own.items() if one.unit == "bytes_per_second"]
    elif operation == "write" and case.run.workload.saving:
        finding.saving = case.saving
        finding.doubts = ["gpu.", "write.", "job.", *case.own_metrics_over(case.run.measurement.spans)]
    elif case.feed_flows and (not case.paced or case.feed_operation == operation):
        finding.waiting, finding.doubts = case.waiting_for_feed, _EVERY_METRIC
    is_flat_out = not case.paced or (operation == "read" and case.run.workload.loader and not case.pace)
    if not is_flat_out and not case.missed and finding.lost_in_run < NOTABLE:
        return None
    finding.matters()
    return finding


def _full(case: Case, links: list[_Used], operation: str) -> Finding | None:
    flows = case.run.headline_flows(operation)
    seconds = case.run.active_time(flows) if flows else 0.0

    def seconds_full(one: _Used) -> float:
        return one.link.seconds_full_receiving if operation == "read" else one.link.seconds_full_sending

    long_enough = _A_LEVEL if case.run.workload.varies_load else _MOSTLY * seconds
    full = [one for one in links if seconds and seconds_full(one) >= long_enough]
    if not full:
        return None
    worst = max(full, key=seconds_full)
    limits = [worst.link.speed, worst.link.sending_limit if operation == "write" else None]
    finding = HostLink(
        f"The link {worst} is full",
        f"It can {'receive' if operation == 'read' else 'send'} {format_rate(min(filter(None, limits)))}, and was "
        f"near that for {min(1.0, seconds_full(worst) / seconds):.0%} of the time spent on {operation}s. The storage "
        f"may be faster.{_others(full)}",
        "Use hosts with faster links, or spread the GPUs over more hosts. Check that nothing else uses the link.",
    )
    return _charge(finding, case, operation)


def _dropping(links: list[_Used]) -> Finding | None:
    lossy = [one for one in links if one.link.dropped >= max(_FEWEST_DROPS, _DROPPED * one.link.packets)]
    if not lossy:
        return None
    worst = max(lossy, key=lambda one: one.link.dropped)
    return HostLink(
        f"The link {worst} drops packets",
        f"It dropped {worst.link.dropped:,} and carried {worst.link.packets:,}. The storage may be faster than it "
        f"seems.{_others(lossy)}",
        f"Check the link's cable, driver, ring sizes and queue, with `ethtool -S` and `tc -s qdisc` on {worst.host}.",
        fixed_severity="warning",
        doubts=_EVERY_METRIC,
    )


def _retransmitting(case: Case, links: list[_Used]) -> Iterator[Finding]:
    for host in dict.fromkeys(one.host for one in links):
        network = case.run.networks[host]
        if network.retransmits >= max(_FEWEST_RETRANSMITS, _RETRANSMITTED * network.segments_sent):
            yield HostLink(
                f"Packets from {host} get lost",
                f"It had to send {format_share(network.retransmits / max(1, network.segments_sent))} of its TCP "
                "segments again. Its own links show no drops, so they are lost further on, perhaps at the storage.",
                "Have the switches between the host and the storage checked for drops.",
                fixed_severity="warning",
            )


@in_turn(Turn.OWN_NETWORK)
def host_network(case: Case) -> Finding | None:
    links = _used_links(case)
    full = _full(case, links, "read") or _full(case, links, "write")
    return full or _dropping(links) or next(_retransmitting(case, links), None)
