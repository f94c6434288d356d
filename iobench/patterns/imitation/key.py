"""The `library:` key. It takes a name, or a mapping with `name` and that library's own keys."""

from functools import cache
from typing import Any, NamedTuple

from iobench.base.registry import subclasses_in
from iobench.base.section import KeyProblem, Section, nearest, plain_key


@cache
def _libraries(package: str, base: type[Section]) -> dict[str, type[Section]]:
    return {kind.model_fields["name"].default: kind for kind in subclasses_in(package, base)}


class LibraryFolder(NamedTuple):
    """A package in which each module defines one subclass of `base`."""

    package: str
    base: type[Section]

    @property
    def libraries(self) -> dict[str, type[Section]]:
        return _libraries(self.package, self.base)

    def with_own_keys(self, value: Any) -> Any:
        if isinstance(value, self.base):
            return value
        written = value if isinstance(value, dict) else {"name": value}
        name_key = next((key for key in written if plain_key(key) == "name"), None)
        if name_key is None:
            raise KeyProblem("name", f"this key is required. Choose from {', '.join(self.libraries)}")
        name = plain_key(written[name_key]).replace("_", "-")
        if name not in self.libraries:
            raise ValueError(f"'{name[:80]}' is no library that iobench knows here. {nearest(name, self.libraries)}")
        return self.libraries[name].model_validate(written | {name_key: name})

    def schema(self) -> dict[str, Any]:
        names = {"enum": list(self.libraries)}
        own_keys = (key for kind in self.libraries.values() for key in kind.model_fields)
        keys = {key: {"type": ["number", "string", "boolean"]} for key in own_keys}
        mapping = {"type": "object", "required": ["name"], "properties": keys | {"name": names}}
        return {"anyOf": [names, mapping | {"additionalProperties": False}]}
