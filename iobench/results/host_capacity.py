"""What one host's cores can drive on a target, as `iobench check` measures it and `iobench plan` uses it."""

from typing import Literal

from pydantic import PositiveFloat

from iobench.results.record import Record


class Driven(Record):
    """One kind of request, sent flat out."""

    request_bytes: PositiveFloat
    reached: PositiveFloat
    """The requests a second that were made."""
    possible: PositiveFloat
    """The same, had the load also used the time in which the cores were idle."""

    @property
    def possible_throughput(self) -> float:
        return self.possible * self.request_bytes


class HostCapacity(Record):
    format: Literal[1] = 1
    host: str
    cores: int
    url: str
    client: str
    date: str
    large_reads: Driven
    small_reads: Driven
    writes: Driven
