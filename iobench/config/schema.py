"""JSON Schemas, built from the classes that check users' files and that write results.

Those of users' files know only each key's usual spelling. They leave units, limits and rules between keys to iobench.
"""

from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

from iobench.analysis.models.shape import REQUIRED
from iobench.analysis.models.spec import ModelSpec
from iobench.base.section import Section
from iobench.config.contracts import ContractSpec
from iobench.engine.io.target_registry import built_in_keys
from iobench.engine.io.target_spec import TargetSpec
from iobench.patterns.registry import pattern_class, pattern_names
from iobench.results.summary import ALWAYS_PRESENT, AnySummary

Schema = dict[str, Any]
_REMARKS: Schema = {"^(x-|\\$schema$)": {}}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


class _ResultGenerator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def tagged_union_schema(self, schema: core_schema.TaggedUnionSchema) -> JsonSchemaValue:
        """`discriminator` is a keyword of OpenAPI, which JSON Schema lacks."""
        return {"anyOf": super().tagged_union_schema(schema)["oneOf"]}


class _Generator(_ResultGenerator):
    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        """People leave a key out, and editors word their complaints better with one branch."""
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        found = super().default_schema(schema)
        return {key: value for key, value in found.items() if value is not None}


def _definitions(sections: list[type[Section]]) -> Schema:
    _, top = models_json_schema([(section, "validation") for section in sections], schema_generator=_Generator)
    found: Schema = top["$defs"]
    target = found["TargetSpec"]
    for keys in built_in_keys():
        target["properties"] |= keys.model_json_schema(schema_generator=_Generator)["properties"]
    target["properties"]["headers"]["additionalProperties"] = {"type": ["string", "number", "boolean"]}
    # `required` and `properties` do not apply to a string, which stands for the url or the name.
    target["type"] = ["string", "object"]
    models: list[type[ModelSpec]] = [ModelSpec, *ModelSpec.__subclasses__()]
    for kind in (kind for kind in models if kind.__name__ in found):
        model = found[kind.__name__]
        model["type"], model["examples"] = ["string", "object"], list(kind.named)
        model["anyOf"] = [{"required": list(keys)} for keys in (["name"], ["source"], ["tensors"], REQUIRED)]
    return found


def _with_patterns(*others: type[Section]) -> Schema:
    patterns = dict(pattern_class(name) for name in sorted(pattern_names()))
    found = _definitions([*patterns.values(), *others])
    found["Requirements"] = {
        "description": 'Conditions by metric, such as gpu.utilization: ">= 90%".',
        "type": "object",
        "additionalProperties": {"anyOf": [{"type": "string", "pattern": "^\\s*[<>=≤≥]"}, _ref("Requirements")]},
    }
    for name, section in patterns.items():
        own = found[section.__name__]
        own["patternProperties"] = _REMARKS
        own["properties"] |= {"pattern": {"const": name}, "require": _ref("Requirements")}
    reading = found["TrainingRead"]
    # The user's own loader needs no dataset.
    reading["anyOf"] = [{"required": reading.pop("required")}, {"required": ["code"]}]
    saves = found["CheckpointInTraining"]
    # An empty `checkpoint: {}` means no saves.
    saves["anyOf"] = [{"required": saves.pop("required")}, {"maxProperties": 0}]
    found["AnyPattern"] = {
        "type": "object",
        "required": ["pattern"],
        "properties": {"pattern": {"enum": list(patterns)}},
        "allOf": [
            {"if": {"required": ["pattern"], "properties": {"pattern": {"const": name}}}, "then": _ref(cls.__name__)}
            for name, cls in patterns.items()
        ],
    }
    return found


def _pattern() -> Schema:
    return _ref("AnyPattern") | {"$defs": _with_patterns()}


def _contract() -> Schema:
    found = _with_patterns(ContractSpec)
    found["ContractSpec"]["patternProperties"] = _REMARKS
    found["ContractSpec"]["properties"]["target"] = _ref("TargetSpec")
    test = found["TestSpec"]["properties"]
    test["run"] |= {"if": {"type": "object"}, "then": _ref("AnyPattern"), "else": {"type": "string"}}
    test["require"] = _ref("Requirements")
    return _ref("ContractSpec") | {"$defs": found}


def _target() -> Schema:
    wrapped = {"properties": {"target": _ref("TargetSpec")}, "additionalProperties": False}
    choice = {"if": {"type": "object", "required": ["target"]}, "then": wrapped, "else": _ref("TargetSpec")}
    return choice | {"$defs": _definitions([TargetSpec])}


def _result() -> Schema:
    """Unlike users' files, a summary has keys whose value is null."""
    found = TypeAdapter(AnySummary).json_schema(schema_generator=_ResultGenerator)
    return found | {"required": ["kind", *ALWAYS_PRESENT]}


_BUILDERS = {"pattern": _pattern, "contract": _contract, "target": _target, "result": _result}
KINDS = tuple(_BUILDERS)


def json_schema(kind: str) -> Schema:
    return {"$schema": GenerateJsonSchema.schema_dialect, "title": f"An iobench {kind} file"} | _BUILDERS[kind]()
