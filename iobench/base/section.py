"""The base of every typed part of a user's file, and the field types that carry units."""

import difflib
from collections.abc import Callable, Iterable
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, WithJsonSchema, model_validator

from iobench.base import units

# Keys that are named as sizes, but count samples, dimensions or parameters. Every other is in bytes.
SIZES_THAT_COUNT = (
    *("batch_size", "shuffle_block_size", "hidden_size", "ffn_size", "head_size", "expert_ffn_size"),
    *("shared_ffn_size", "kv_latent_size", "q_latent_size", "rope_size", "value_size", "ddp_bucket_size"),
)


class KeyProblem(ValueError):
    """Raised by a section's validator to point the message at the line of one of its keys."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def plain_key(key: object) -> str:
    return str(key).strip().lower().replace("-", "_")


def nearest(word: str, choices: Iterable[str]) -> str:
    """The last sentence of a message about a word that is not among `choices`."""
    known = sorted(choices)
    close = difflib.get_close_matches(word[:80], known, n=1, cutoff=0.6)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from {', '.join(known)}"


class Section(BaseModel):
    """A mapping whose keys may be in any letter case, with `-` for `_`. Unknown keys are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)

    @classmethod
    def from_shorthand(cls, value: object) -> object:
        """The mapping that a plain value stands for, in sections that allow one."""
        return value

    @classmethod
    def with_defaults(cls, values: dict[str, object]) -> dict[str, object]:
        """The values, with any defaults that depend on them."""
        return values

    @model_validator(mode="before")
    @classmethod
    def _tidy_keys(cls, value: object) -> object:
        if not isinstance(value, dict | cls):
            value = cls.from_shorthand(value)
        if not isinstance(value, dict):
            return value
        tidy: dict[str, object] = {}
        for written, item in value.items():
            key = plain_key(written)
            if key not in cls.model_fields:
                raise KeyProblem(key, f"unknown key. {nearest(key, cls.model_fields)}")
            if key in tidy:
                raise KeyProblem(key, "this key is given twice. Remove one")
            if item is None and cls.model_fields[key].default is not None:
                raise KeyProblem(key, "this key has no value. Give it one, or remove it")
            tidy[key] = item
        return cls.with_defaults(tidy)


def choice(*options: str) -> BeforeValidator:
    """Accepts the options of a `Literal` in any letter case, with `_` for `-`."""
    by_plain = {plain_key(option): option for option in options}

    def pick(value: object) -> str:
        if plain_key(value) not in by_plain:
            raise ValueError(f"'{value}' is not a choice here. {nearest(str(value).lower(), options)}")
        return by_plain[plain_key(value)]

    return BeforeValidator(pick)


def _above_zero(parse: Callable[[object], Any]) -> BeforeValidator:
    return BeforeValidator(units.above_zero(parse))


WRITTEN = WithJsonSchema({"type": ["number", "string"]})

Count = Annotated[int, _above_zero(units.parse_count), WRITTEN]
CountOrZero = Annotated[int, BeforeValidator(units.parse_count), WRITTEN]
Size = Annotated[int, _above_zero(units.parse_size), WRITTEN]
SizeOrZero = Annotated[int, BeforeValidator(units.parse_size), WRITTEN]
Time = Annotated[float, _above_zero(units.parse_time), WRITTEN]
TimeOrZero = Annotated[float, BeforeValidator(units.parse_time), WRITTEN]
Rate = Annotated[float, _above_zero(units.parse_rate), WRITTEN]
Share = Annotated[float, BeforeValidator(units.parse_share), WRITTEN]
PositiveShare = Annotated[float, _above_zero(units.parse_share), WRITTEN]
Number = Annotated[float, BeforeValidator(units.parse_number), WRITTEN]
PositiveNumber = Annotated[float, _above_zero(units.parse_number), WRITTEN]
Currency = Annotated[str, BeforeValidator(units.parse_currency)]
