"""Loader libraries, as the requests that they send. Each is a file in this folder, and imports nothing of its own."""

import pkgutil
from functools import cache
from importlib import import_module
from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny, WithJsonSchema

from iobench.base.section import KeyProblem, nearest, plain_key
from iobench.patterns.training_read.library import Library


@cache
def libraries() -> dict[str, type[Library]]:
    modules = [import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    own = (value for module in modules for value in vars(module).values() if _is_library_of(module.__name__, value))
    return {kind.model_fields["name"].default: kind for kind in own}


def _is_library_of(module: str, value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Library) and value.__module__ == module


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
