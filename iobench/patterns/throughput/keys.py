"""The keys that say what load a GPU puts on the storage."""

import re
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    model_validator,
)

from iobench.base import units
from iobench.base.section import WRITTEN, Count, KeyProblem, PositiveNumber, Rate, Section, SizeOrZero, choice
from iobench.patterns.pattern import MOST_GPUS, InFlight, Objects
from iobench.patterns.throughput.distributions import WrittenFileService, WrittenSizeShares, WrittenSkew
from iobench.patterns.throughput.sizes import SizeRange, Sizes

Operation = Literal["read", "write", "stat", "delete", "create"]
MOST_TEAMS = 256
# They move no bytes.
FILE_OPERATIONS = ("create", "stat", "delete")
LayOut = Annotated[
    Literal["written", "reserved", "empty", "on-open"], choice("written", "reserved", "empty", "on-open")
]
Moves = Literal["blocks", "objects"]
Buffers = Annotated[Literal["huge-pages", "pages", "malloc"], choice("huge-pages", "pages", "malloc")]
# Shares such as 33%, 33% and 33% fall this far short of the whole.
_ROUNDING = 0.011
_A_SECOND = re.compile(r"(?i)\s*([\d.,_e+]+)\s*(?:(?:requests?|req|ops?)?\s*/\s*s(?:ec)?|iops|rps)\s*")


def _part(value: object) -> float:
    return units.parse_share(value) if "%" in str(value) else units.parse_number(value)


Part = Annotated[float, BeforeValidator(_part), WRITTEN]


class Mix(Section):
    """Each operation's share of the requests."""

    read: Part = 0.0
    write: Part = 0.0
    stat: Part = 0.0
    delete: Part = 0.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        total = self.read + self.write + self.stat + self.delete
        if min(abs(total - 1), abs(total / 100 - 1)) > _ROUNDING:
            raise ValueError("the shares must add up to 100%, as in {read: 70%, write: 30%}")
        if self.delete > self.write:
            raise KeyProblem("delete", "with more deletes than writes, the objects would run out. Lower it")
        return self

    @property
    def shares(self) -> dict[Operation, float]:
        parts: dict[Operation, float] = {
            "read": self.read,
            "write": self.write,
            "stat": self.stat,
            "delete": self.delete,
        }
        return {operation: part / sum(parts.values()) for operation, part in parts.items() if part}


class LoadKeys(Section):
    operation: Annotated[Literal[Operation, "mixed"], choice("read", "write", "mixed", *FILE_OPERATIONS)] = "read"
    mix: Mix | None = None
    moves: Annotated[Moves, choice("blocks", "objects")] | None = None
    access: Annotated[Literal["sequential", "random", "uniform"], choice("sequential", "random", "uniform")] = (
        "sequential"
    )
    sharing: Annotated[Literal["split", "own", "same"], choice("split", "own", "same")] = "split"
    objects: Objects | None = None
    object_size: Sizes
    request_size: Sizes | None = None
    concurrency: InFlight = 4
    laps: PositiveNumber | None = None
    rate: Rate | None = None
    requests_per_second: PositiveNumber | None = None
    durable: bool = True
    fsync_every: Count | None = None
    sync_writes: bool = False
    lay_out: LayOut = "written"
    fresh_bytes: bool = True
    buffers: Buffers = "huge-pages"
    bssplit: WrittenSizeShares | None = None
    random_distribution: WrittenSkew | None = None
    offset: SizeOrZero = 0
    offset_increment: SizeOrZero = 0
    file_service_type: WrittenFileService = "roundrobin"
    open_files: Count | None = None
    read_back: bool = False

    @classmethod
    def with_defaults(cls, values: dict[str, object]) -> dict[str, object]:
        if values.get("mix") is not None:
            values = {"operation": "mixed"} | values
        if values.get("random_distribution") is not None:
            values = {"access": "uniform"} | values
        if in_requests := _A_SECOND.fullmatch(str(values.get("rate"))):
            values = values | {"rate": None, "requests_per_second": in_requests[1]}
        return values

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if self.mix and self.operation != "mixed":
            raise KeyProblem("mix", "it applies only to `operation: mixed`. Remove one of the two")
        if isinstance(self.request_size, SizeRange) and self.request_size.spread != "even":
            raise KeyProblem("request_size", "requests are spread evenly over their range. Remove `spread`")
        if self.bssplit and self.request_size:
            raise KeyProblem("request_size", "`bssplit` gives the sizes already. Remove one of the two")
        if self.random_distribution and self.access != "uniform":
            raise KeyProblem("random_distribution", "it applies only to `access: uniform`. Remove one of the two")
        if not self.durable and (self.fsync_every or self.sync_writes):
            raise KeyProblem("durable", "`fsync_every` and `sync_writes` make writes durable. Remove one or the other")
        return self


class Team(LoadKeys):
    """Some of the GPUs, with a load of their own. A key that it leaves out is the pattern's."""

    gpus: Annotated[Count, Field(le=MOST_GPUS)] = 1
