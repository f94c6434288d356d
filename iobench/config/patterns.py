"""From a pattern file, a shipped name or a mapping, with any overrides, to a checked pattern."""

import contextlib
import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from iobench.analysis.checks import parse_requirement, spelling
from iobench.analysis.metrics.catalogue import Catalogue
from iobench.base.errors import InputError
from iobench.base.section import nearest
from iobench.config import members, overrides
from iobench.config.dlio.workload import DlioWorkload, dlio_key, is_dlio, unwrap
from iobench.config.document import KeyPath, YamlDocument, read_text
from iobench.config.models import read_models
from iobench.config.overrides import Setting, flatten
from iobench.config.recipes import recipe_in
from iobench.config.recipes.recipe import Group, Option, Recipe
from iobench.config.shipped import locate
from iobench.config.validation import validate
from iobench.engine.io.target_registry import AnyTarget
from iobench.engine.io.target_spec import TargetSpec
from iobench.patterns.pattern import BasePattern
from iobench.patterns.registry import definitions_for, pattern_class, pattern_names


def _as_option(value: Any) -> str:
    return str(int(value)) if isinstance(value, bool) else str(value)


@dataclass(frozen=True)
class PatternSource:
    """A pattern as written, with its overrides. A sweep builds many patterns from one."""

    document: YamlDocument
    target: Setting | None = None
    settings: tuple[Setting, ...] = ()
    # For another tool's recipe. `document` then has only its name.
    recipe: Recipe | None = None
    # Of a recipe with several groups, the one that this stands for.
    group: int | None = None
    # True in a contract, which is run on others' storage.
    is_handed_over: bool = False

    def with_settings(self, *settings: Setting) -> "PatternSource":
        return replace(self, settings=(*self.settings, *settings))

    def build(self) -> BasePattern:
        return _checked(self.written_out())

    def written_out(self) -> YamlDocument:
        """The pattern's keys with every override applied and its models' files read, not yet checked."""
        document = self._overridden()
        read_models(document, self.is_handed_over)
        return document

    def _overridden(self) -> YamlDocument:
        if self.recipe:
            return self._group(self.recipe).pattern
        if is_dlio(self.document.data):
            return self._workload().pattern
        document = copy.deepcopy(self.document)
        of_members = [setting for setting in self.settings if members.is_for_one(setting, document)]
        _override(document, self.target, [setting for setting in self.settings if setting not in of_members])
        members.write_out(document, of_members, self._open_member)
        return document

    def _open_member(self, run: object, document: YamlDocument, at: KeyPath) -> "PatternSource":
        return replace(open_within(run, document, at), is_handed_over=self.is_handed_over)

    @property
    def notes(self) -> list[str]:
        """What the user should know about how the file was read. Faults are left for `build` to report."""
        with contextlib.suppress(InputError):
            if self.recipe:
                return [f"{self.recipe.tool}: {note}" for note in self._group(self.recipe).notes]
            if is_dlio(self.document.data):
                # Without the targets, which may name files that only the first host has.
                settings = tuple(setting for setting in self.settings if not setting.may_hold_target)
                return PatternSource(self.document, None, settings)._workload().notes()
            return members.notes(self.document, open_within)
        return []

    def groups(self) -> dict[str, "PatternSource"]:
        """A recipe's groups by name, where it has several. They run one after another."""
        groups = self._groups(self.recipe) if self.recipe and self.group is None else []
        found: dict[str, PatternSource] = {}
        for number, group in enumerate(groups if len(groups) > 1 else ()):
            name = f"{group.name} ({number + 1})" if group.name in found else group.name
            found[name] = replace(self, group=number)
        return found

    def _groups(self, recipe: Recipe) -> list[Group]:
        changes = [
            Option(setting.key.partition(".")[2], _as_option(setting.value), setting.origin)
            for setting in self.settings
            if setting.is_for(recipe.tool)
        ]
        return recipe.groups(changes)

    def _group(self, recipe: Recipe) -> Group:
        """A setting may name an option of the recipe, or a key of the pattern that it becomes."""
        groups = self._groups(recipe)
        if len(groups) > 1 and self.group is None:
            raise InputError(
                f"{recipe.name} has {len(groups)} groups of jobs, and this takes one. Choose its jobs, as with "
                f"--set {recipe.tool}.section={groups[0].name.partition(',')[0]}"
            )
        group = groups[self.group or 0]
        group.pattern.data = self.document.data | group.pattern.data
        settings = [setting for setting in self.settings if not setting.is_for(recipe.tool)]
        _override(group.pattern, self.target, settings)
        group.complete(setting.key for setting in settings)
        return group

    def _workload(self) -> DlioWorkload:
        """A setting may name a key of the DLIO file, or one of the pattern that it becomes."""
        source = copy.deepcopy(self.document)
        unwrap(source)
        for setting in self.settings:
            if key := dlio_key(setting.key):
                overrides.set_value(source, key, copy.deepcopy(setting.value), setting.origin)
        workload = DlioWorkload(source)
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


def recipe_source(recipe: Recipe, name: str) -> PatternSource:
    return PatternSource(YamlDocument(recipe.name, {"name": name}), recipe=recipe)


def open_pattern(source: str | Path | Mapping[str, Any], folder: Path | None = None) -> PatternSource:
    if isinstance(source, Mapping):
        document, stem = YamlDocument("the pattern", copy.deepcopy(dict(source))), "pattern"
    else:
        found = locate("pattern", str(source), folder)
        text, stem = read_text(found), "stdin" if found == "-" else Path(found).stem
        if recipe := recipe_in(text):
            return recipe_source(recipe, stem)
        document = text.parsed()
    if not isinstance(document.data, dict):
        raise document.error((), "expected keys such as `pattern: training-read`. `iobench list` names examples")
    document.data.setdefault(overrides.key_in(document.data, "name"), stem)
    return PatternSource(document)


def open_within(run: object, document: YamlDocument, at: KeyPath) -> PatternSource:
    """A `run` inside another file: a pattern written in place, a file relative to that one, or a shipped name."""
    if isinstance(run, dict):
        source = open_pattern(run)
        source.document.folder = document.folder
        inside = {keys[len(at) :]: line for keys, line in document.origins.items() if keys[: len(at)] == at}
        source.document.origins = {(): document.origin(at)} | inside
        return source
    if not isinstance(run, str):
        raise document.error(at, "give a pattern file or a shipped pattern's name")
    try:
        locate("pattern", run, document.folder)
    except InputError as error:
        raise document.error(at, str(error)) from None
    return open_pattern(run, document.folder)


def _checked(document: YamlDocument) -> BasePattern:
    data = {key: value for key, value in document.data.items() if not is_remark(key)}
    kind = overrides.get(data, "pattern")
    if kind is None:
        if overrides.get(data, "tests"):
            raise document.error((), "this is a contract. Run it with `iobench validate`")
        for key in data:
            if key != overrides.key_in(data, "pattern") and nearest(str(key).lower(), ["pattern"]).endswith("?"):
                raise document.error((key,), "unknown key. Did you mean 'pattern'?")
        raise document.error(("pattern",), f"this key is required. Choose from {', '.join(pattern_names())}")
    try:
        data[overrides.key_in(data, "pattern")], section = pattern_class(str(kind))
    except InputError as error:
        raise document.error(("pattern",), str(error)) from None
    if isinstance(require := overrides.get(data, "require"), dict):
        data[overrides.key_in(data, "require")] = flatten(require)
    pattern = validate(section.kind_for(data), data | members.built(document, open_within), document)
    if pattern.job and (problem := pattern.job.mfu_problem(pattern.gpus, getattr(pattern, "step_time", None))):
        raise document.error(("job",), problem)
    required = checked_requirements(pattern.require, pattern, document, ("require",))
    return pattern.model_copy(update={"require": members.requirements(pattern) | required})


def is_remark(key: str) -> bool:
    """Top-level keys that hold anchors, or point an editor at the schema."""
    return key == "$schema" or str(key).lower().startswith("x-")


def checked_requirements(
    require: Mapping[str, Any], pattern: BasePattern, document: YamlDocument, path: tuple[object, ...]
) -> dict[str, str]:
    checked, catalogue = {}, Catalogue(definitions_for(pattern, require))
    for name, text in require.items():
        try:
            scope, _ = catalogue.split(spelling(name, catalogue))
            requirement = parse_requirement(name, text, catalogue, members.owner(pattern, scope).named_targets())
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
