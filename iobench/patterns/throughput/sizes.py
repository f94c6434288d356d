"""A size that may be a range."""

import re
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, model_validator

from iobench.base import units
from iobench.base.section import KeyProblem, Section, Size, choice

# The hyphen of 1e-3 parts nothing.
_BETWEEN = re.compile(r"(?<=[\d\w])\s*(?:\.\.+|(?<![eE])-|–|\bto\b)\s*(?=\d)")
_GOLDEN = (5**0.5 - 1) / 2


def evenly(numbers: NDArray[np.int64]) -> NDArray[np.float64]:
    """A share for each number. Any stretch of numbers covers 0 to 1 far more evenly than random draws would."""
    return ((numbers + 0.5) * _GOLDEN) % 1


class SizeRange(Section):
    """Sizes from `min` to `max`. With `spread: log`, each doubling has as many as the next."""

    min: Size
    max: Size
    spread: Annotated[Literal["even", "log"], choice("even", "log")] = "even"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min > self.max:
            raise KeyProblem("max", "a range begins with its smaller size. Swap the two")
        return self

    def at(self, shares: NDArray[np.float64]) -> NDArray[np.int64]:
        if self.spread == "log":
            return np.rint(self.min * (self.max / self.min) ** shares).astype(np.int64)
        return np.rint(self.min + (self.max - self.min) * shares).astype(np.int64)

    def __str__(self) -> str:
        return f"{units.format_size(self.min)} to {units.format_size(self.max)}"


def _size_or_range(value: object) -> int | SizeRange:
    ends = _BETWEEN.split(value) if isinstance(value, str) and len(value) < 100 else value
    if isinstance(ends, list) and len(ends) == 2:
        value = {"min": ends[0], "max": ends[1]}
    if isinstance(value, dict | SizeRange):
        found = SizeRange.model_validate(value)
        return found.min if found.min == found.max else found
    return int(units.above_zero(units.parse_size)(value))


Sizes = Annotated[
    int | SizeRange, BeforeValidator(_size_or_range, json_schema_input_type=float | str | list[float | str] | SizeRange)
]


def largest(size: int | SizeRange) -> int:
    return size.max if isinstance(size, SizeRange) else size
