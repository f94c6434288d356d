"""The sections on a store's endpoints, and on the hosts' own networks."""

from collections.abc import Sequence

from iobench.analysis.metrics.catalogue import Catalogue
from iobench.base.units import format_rate, format_share
from iobench.results.document import Cell, ReportSection, Table
from iobench.results.network import EndpointFigures, HostNetwork, LinkFigures
from iobench.results.parts import HostFacts

_OF_AN_ENDPOINT = {
    "Reads": "read.requests",
    "Read rate": "read.throughput",
    "Read p50": "read.latency_p50",
    "Read p95": "read.latency_p95",
    "Writes": "write.requests",
    "Write rate": "write.throughput",
    "Write p50": "write.latency_p50",
    "Write p95": "write.latency_p95",
    "Failed attempts": "requests.retries",
}
_MOST_HOSTS = 16


def endpoints_section(endpoints: Sequence[EndpointFigures], catalogue: Catalogue) -> ReportSection:
    table = catalogue.table("Endpoint", _OF_AN_ENDPOINT, ((one.endpoint, "", one.metrics) for one in endpoints))
    table.note = "The endpoints take the attempts in turn, so a slow one holds back the rates of all."
    return ReportSection("Endpoints", [table])


def _row(host: str, network: HostNetwork, link: LinkFigures) -> list[Cell]:
    return [
        host,
        link.name,
        format_rate(link.speed) if link.speed else "–",
        *(format_rate(moved / network.seconds) for moved in (link.received, link.sent)),
        f"{link.dropped:,}",
        format_share(network.retransmits / max(1, network.segments_sent)),
    ]


def networks_section(hosts: Sequence[HostFacts]) -> ReportSection:
    known = [(host.name, host.network) for host in hosts if host.network and host.network.seconds]
    known.sort(key=lambda one: (-sum(link.dropped for link in one[1].links), -one[1].retransmits))
    rows = [_row(name, network, link) for name, network in known[:_MOST_HOSTS] for link in network.links]
    note = "These count all of a host's traffic during the run. A dash is a speed that is not known."
    if len(known) > _MOST_HOSTS:
        note += " The hosts with the most losses are shown; summary.json has the others."
    header = ["Host", "Link", "Speed", "Received", "Sent", "Dropped packets", "Host's TCP retransmits"]
    return ReportSection("The hosts' networks", [Table(header, rows, note)], on_terminal=False)
