"""The base of every typed part of a result."""

from typing import TYPE_CHECKING, Any, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

if TYPE_CHECKING:
    Figure: TypeAlias = float
else:
    # A count stays a whole number in JSON.
    Figure = int | float
Metrics: TypeAlias = dict[str, Figure]


class Record(BaseModel):
    """A field's docstring is its description in the published schema."""

    model_config = ConfigDict(defer_build=True, allow_inf_nan=False, use_attribute_docstrings=True)


def absent_if_none() -> Any:
    """The default of a key that is left out, not null, where it does not apply."""
    return Field(default=None, exclude_if=lambda value: value is None)
