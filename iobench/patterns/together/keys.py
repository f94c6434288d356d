"""One entry of `jobs`."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, SerializeAsAny, ValidationInfo, WithJsonSchema, field_validator

from iobench.base.section import Section, TimeOrZero
from iobench.patterns.pattern import Pattern
from iobench.patterns.registry import pattern_class

# A job's name is a part of metrics' names and of a folder's.
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}")


def _as_pattern(value: object, info: ValidationInfo) -> object:
    """A user's `run` has been opened and checked by now. A stored result has the keys of one."""
    if isinstance(value, dict):
        return pattern_class(str(value.get("pattern")))[1].model_validate(value, context=info.context)
    return value


class JobEntry(Section):
    """One of the jobs that run at once."""

    name: str
    run: Annotated[
        SerializeAsAny[Pattern], BeforeValidator(_as_pattern), WithJsonSchema({"type": ["object", "string"]})
    ]
    # It has been applied to `run` by now.
    set: dict[str, Any] = Field(default_factory=dict, exclude=True)
    start: TimeOrZero = 0.0

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not _NAME.fullmatch(name):
            raise ValueError("it becomes a part of metrics' names, so use up to 40 letters, digits, - and _")
        return name
