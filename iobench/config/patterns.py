"""From a pattern file, a shipped name or a mapping, with any overrides, to a checked pattern."""

import contextlib
import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from iobench.analysis.catalogue import Catalogue
from iobench.analysis.checks import parse_requirement
from iobench.base.errors import InputError
from iobench.base.section import nearest, plain_key
from iobench.config import overrides
from iobench.config.dlio.workload import Workload, dlio_key, is_dlio, unwrap
from iobench.config.document import YamlDocument, read_document
from iobench.config.shipped import locate
from iobench.config.validation import validate
from iobench.engine.target_registry import AnyTarget
from iobench.engine.target_spec import TargetSpec
from iobench.patterns.pattern import Pattern
from iobench.patterns.registry import definitions_for, pattern_class, pattern_names


@dataclass(frozen=True)
class Setting:
    key: str
    value: Any
    origin: str

    @property
    def may_hold_target(self) -> bool:
        return bool({"target", "tiers"} & set(map(plain_key, self.key.split("."))))


@dataclass(frozen=True)
class PatternSource:
    """A pattern as written, with its overrides. A sweep builds many patterns from one."""

    document: YamlDocument
    target: Setting | None = None
    settings: tuple[Setting, ...] = ()

    def with_settings(self, *settings: Setting) -> "PatternSource":
        return replace(self, settings=(*self.settings, *settings))

    def build(self) -> Pattern:
        return _checked(self.written_out())

    def written_out(self) -> YamlDocument:
        """The pattern's keys with every override applied, not yet checked."""
        if is_dlio(self.document.data):
            return self._workload().pattern
        document = copy.deepcopy(self.document)
        _override(document, self.target, self.settings)
        return document

    @property
    def notes(self) -> list[str]:
        """What the user should know about how the file was read. Faults are left for `build` to report."""
        if is_dlio(self.document.data):
            # Without the targets, which may name files that only the first host has.
            settings = tuple(setting for setting in self.settings if not setting.may_hold_target)
            with contextlib.suppress(InputError):
                return PatternSource(self.document, None, settings)._workload().notes()
        return []

    def _workload(self) -> Workload:
        """A setting may name a key of the DLIO file, or one of the pattern that it becomes."""
        source = copy.deepcopy(self.document)
        unwrap(source)
        for setting in self.settings:
            if key := dlio_key(setting.key):
                overrides.set_value(source, key, copy.deepcopy(setting.value), setting.origin)
        workload = Workload(source)
        _override(workload.pattern, self.target, [setting for setting in self.settings if not dlio_key(setting.key)])
        workload.complete()
        return workload


def _override(document: YamlDocument, target: Setting | None, settings: Iterable[Setting]) -> None:
    if isinstance(require := overrides.get(document.data, "require"), dict):
        document.data[overrides.key_in(document.data, "require")] = flatten(require)
    overrides.resolve_named_targets(document, overrides.main_target_holder(document)[1] if target else None)
    if target:
        overrides.set_target(document, copy.deepcopy(target.value), target.origin)
    for setting in settings:
        overrides.apply_setting(document, setting.key, copy.deepcopy(setting.value), setting.origin)


def open_pattern(source: str | Path | Mapping[str, Any], folder: Path | None = None) -> PatternSource:
    if isinstance(source, Mapping):
        document, stem = YamlDocument("the pattern", copy.deepcopy(dict(source))), "pattern"
    else:
        found = locate("pattern", str(source), folder)
        document, stem = read_document(found), "stdin" if found == "-" else Path(found).stem
    if not isinstance(document.data, dict):
        raise document.error((), "expected keys such as `pattern: training-read`; `iobench list` names examples")
    document.data.setdefault(overrides.key_in(document.data, "name"), stem)
    return PatternSource(document)


def _checked(document: YamlDocument) -> Pattern:
    data = {key: value for key, value in document.data.items() if not is_remark(key)}
    kind = overrides.get(data, "pattern")
    if kind is None:
        if overrides.get(data, "tests"):
            raise document.error((), "this is a contract; run it with `iobench validate`")
        for key in data:
            if key != overrides.key_in(data, "pattern") and nearest(str(key).lower(), ["pattern"]).endswith("?"):
                raise document.error((key,), "unknown key; did you mean 'pattern'?")
        raise document.error(("pattern",), f"this key is required; choose from {', '.join(pattern_names())}")
    try:
        data[overrides.key_in(data, "pattern")], section = pattern_class(str(kind))
    except InputError as error:
        raise document.error(("pattern",), str(error)) from None
    if isinstance(require := overrides.get(data, "require"), dict):
        data[overrides.key_in(data, "require")] = flatten(require)
    pattern = validate(section, data, document)
    if pattern.job and (problem := pattern.job.mfu_problem(pattern.gpus, getattr(pattern, "step_time", None))):
        raise document.error(("job",), problem)
    return pattern.model_copy(
        update={"require": checked_requirements(pattern.require, pattern, document, ("require",))}
    )


def is_remark(key: str) -> bool:
    """Top-level keys that hold anchors, or point an editor at the schema."""
    return key == "$schema" or str(key).lower().startswith("x-")


def flatten(mapping: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested keys as dotted ones."""
    flat: dict[str, Any] = {}
    for key, value in mapping.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) and value else {f"{prefix}{key}": value}
    return flat


def checked_requirements(
    require: Mapping[str, Any], pattern: Pattern, document: YamlDocument, path: tuple[object, ...]
) -> dict[str, str]:
    checked, catalogue = {}, Catalogue(definitions_for(pattern, require))
    for name, text in require.items():
        try:
            requirement = parse_requirement(name, text, catalogue, pattern.places())
        except ValueError as error:
            raise document.error((*path, name), str(error)) from None
        checked[requirement.name] = requirement.text
    return checked


def load_target(text: str, settings: tuple[Setting, ...] = ()) -> TargetSpec:
    """A path, a URL, a target file or a profile's name. Settings may leave out the leading `target.`."""
    document = YamlDocument("the target", {})
    overrides.set_target(document, text, "the target")
    for setting in settings:
        overrides.set_value(document, f"target.{setting.key.removeprefix('target.')}", setting.value, setting.origin)
    document.origins = {keys[1:]: at for keys, at in document.origins.items()}
    spec: TargetSpec = validate(AnyTarget, document.data["target"], document)
    return spec
