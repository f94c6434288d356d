"""The base of every typed part of a result."""

import ast
import inspect
import textwrap
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, GetJsonSchemaHandler
from pydantic_core import CoreSchema

if TYPE_CHECKING:
    Figure: TypeAlias = float
else:
    # A count stays a whole number in JSON.
    Figure = int | float
Metrics: TypeAlias = dict[str, Figure]


class Record(BaseModel):
    """A field's docstring is its description in the published schema."""

    model_config = ConfigDict(defer_build=True, allow_inf_nan=False)

    @classmethod
    def descriptions(cls) -> dict[str, str]:
        """By field. Pydantic would read them from the source at every import, which slows each command."""
        found: dict[str, str] = {}
        for kind in reversed(cls.__mro__[: cls.__mro__.index(Record)]):
            definition = ast.parse(textwrap.dedent(inspect.getsource(kind))).body[0]
            for statement, following in pairwise([*ast.iter_child_nodes(definition), None]):
                match statement, following:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        found[name] = inspect.cleandoc(text)
                    case ast.AnnAssign(ast.Name(name)), _:
                        found.pop(name, None)
        return found

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        schema = handler(core_schema)
        properties = handler.resolve_ref_schema(schema)["properties"]
        for name, text in cls.descriptions().items():
            properties[name]["description"] = text
        return schema


def absent_if_none() -> Any:
    """The default of a key that is left out, not null, where it does not apply."""
    return Field(default=None, exclude_if=lambda value: value is None)
