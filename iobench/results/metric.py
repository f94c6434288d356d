"""What a metric's name means: its unit, which way is better, and where its value comes from."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Literal, NamedTuple, get_args

from iobench.base import units

UnitName = Literal["bytes", "seconds", "bytes_per_second", "ratio", "count", "per_second", "money"]
Direction = Literal["higher", "lower"]
Source = Literal["measured", "configured", "modelled"]


class Unit(NamedTuple):
    parse: Callable[[object], float]
    format: Callable[[float], str]


_UNITS: dict[UnitName, Unit] = {
    "bytes": Unit(units.parse_size, units.format_size),
    "seconds": Unit(units.parse_time, units.format_time),
    "bytes_per_second": Unit(units.parse_rate, units.format_rate),
    "ratio": Unit(units.parse_share, units.format_share),
    "count": Unit(units.parse_number, units.format_number),
    "per_second": Unit(units.parse_number, lambda value: f"{units.format_number(value)}/s"),
    "money": Unit(units.parse_number, units.format_money),
}


@dataclass(frozen=True)
class Timing:
    """The spans that a metric is taken over."""

    # Their names. "NAME" stands for that part of the metric's own name.
    phases: tuple[str, ...]
    # True to take only those in the place where the first of them was.
    first_place: bool = False


@dataclass(frozen=True)
class Metric:
    """A metric's definition. In its name, `PLACE` stands for any place of the pattern, and `NAME` for any phase."""

    unit: UnitName
    # None marks a fact about the workload, which storage speed does not change.
    better: Direction | None = None
    _: KW_ONLY
    # Whether `compare` fails when it gets worse.
    headline: bool = True
    source: Source = "measured"
    # With a title, it is among the key figures of a report or of a plan.
    title: str | None = None
    timing: Timing | None = None

    def __post_init__(self) -> None:
        allowed = {"unit": tuple(_UNITS), "better": (*get_args(Direction), None), "source": get_args(Source)}
        for key, choices in allowed.items():
            if getattr(self, key) not in choices:
                raise ValueError(f"a metric's {key} is one of {', '.join(map(repr, choices))}")

    def parse(self, text: object) -> float:
        return _UNITS[self.unit].parse(text)

    def format(self, value: float) -> str:
        return _UNITS[self.unit].format(value)
