"""What each host's network, and each of a store's endpoints, did during a run."""

from pydantic import Field

from iobench.results.record import Metrics, Record

# TCP seldom gets more of a link than this share, between its headers and its backing off.
FULL_LINK = 0.85


class LinkFigures(Record):
    """One network interface. Its counters hold all of the host's traffic, and not only iobench's."""

    name: str
    speed: float | None
    """In bytes a second, each way. Null where it is not known, or is only a number that a virtual device gives."""
    sending_limit: float | None
    """The rate of a token bucket that the host has put on it."""
    received: int
    sent: int
    packets: int
    dropped: int
    """Packets that the interface or its queue dropped, or that were damaged."""
    seconds_full_receiving: float
    seconds_full_sending: float


class HostNetwork(Record):
    seconds: float
    links: list[LinkFigures] = Field(default_factory=list)
    """The busiest first. Idle ones are left out."""
    segments_sent: int
    retransmits: int
    """TCP segments that were lost, and sent again."""


class EndpointFigures(Record):
    """The attempts at one of several endpoints."""

    endpoint: str
    metrics: Metrics
