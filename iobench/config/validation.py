"""Checks plain values against a section, and words the first problem with its file and line."""

from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from iobench.base.faults import origin_of
from iobench.base.section import KeyProblem
from iobench.config.document import KeyPath, YamlDocument

S = TypeVar("S")
_WORDING = {
    "missing": "this key is required. Add it",
    "bool_parsing": "write true or false",
    "bool_type": "write true or false",
    "string_type": "expected one value here, not a list, a mapping or true/false",
    "model_type": "expected a mapping of keys here, indented below this one",
    "dict_type": "expected a mapping of keys here, indented below this one",
    "list_type": "expected a list here, with a - before each item",
    "less_than_equal": "the limit is {le:,}. Lower it",
    "too_long": "the limit is {max_length} items",
    "too_short": "it needs at least {min_length} item",
}


def validate(section: type[S], data: Any, document: YamlDocument, at: KeyPath = ()) -> S:
    """`at` is where the data stands in the document."""
    try:
        return TypeAdapter(section).validate_python(data, context={"folder": document.folder})
    except ValidationError as error:
        problems = error.errors(include_url=False)
        problem = next((found for found in problems if found["type"] != "missing"), problems[0])
        context = problem.get("ctx", {})
        cause = context.get("error")
        # pydantic takes a failed assertion for bad input. A plugin may mean it so, but iobench never does.
        if isinstance(cause, AssertionError) and not origin_of(cause).plugin:
            raise cause from None
        path = (*at, *problem["loc"], *([cause.key] if isinstance(cause, KeyProblem) else []))
        wording = _WORDING.get(problem["type"])
        raise document.error(path, wording.format(**context) if wording else str(cause or problem["msg"])) from None
