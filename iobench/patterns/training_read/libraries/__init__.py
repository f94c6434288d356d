"""Loader libraries, as the requests that they send. Each is a file in this folder, and imports nothing of its own."""

from functools import cache
from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny, WithJsonSchema

from iobench.base.registry import subclasses_in
from iobench.base.section import KeyProblem, nearest, plain_key
from iobench.patterns.training_read.library import Library


@cache
def libraries() -> dict[str, type[Library]]:
    return {kind.model_fields["name"].default: kind for kind in subclasses_in(__name__, Library)}


def _with_own_keys(value: Any) -> Any:
    if isinstance(value, Library):
        return value
    written = value if isinstance(value, dict) else {"name": value}
    name_key = next((key for key in written if plain_key(key) == "name"), None)
    if name_key is None:
        raise KeyProblem("name", f"this key is required; choose from {', '.join(libraries())}")
    name = plain_key(written[name_key]).replace("_", "-")
    if name not in libraries():
        raise ValueError(f"'{name[:80]}' is no library that iobench knows; {nearest(name, libraries())}")
    return libraries()[name].model_validate(written | {name_key: name})


def _schema() -> dict[str, Any]:
    names = {"enum": list(libraries())}
    keys = {
        key: {"type": ["number", "string", "boolean"]} for kind in libraries().values() for key in kind.model_fields
    }
    mapping = {"type": "object", "required": ["name"], "properties": keys | {"name": names}}
    return {"anyOf": [names, mapping | {"additionalProperties": False}]}


# The type of a `library:` key: a name, or a mapping with `name` and that library's own keys.
AnyLibrary = Annotated[SerializeAsAny[Library], BeforeValidator(_with_own_keys), WithJsonSchema(_schema())]
