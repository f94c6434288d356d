"""A contract: tests, each a pattern with its clauses. All of it is checked before anything runs."""

import copy
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import Field

from iobench.base.errors import InputError
from iobench.base.section import Count, Section, nearest, plain_key
from iobench.base.units import counted
from iobench.config import members, overrides
from iobench.config.document import YamlDocument, read_text
from iobench.config.overrides import Setting, flatten
from iobench.config.patterns import PatternSource, checked_requirements, is_remark, open_within
from iobench.config.recipes import recipe_in
from iobench.config.shipped import locate
from iobench.config.standalone import standalone_keys
from iobench.config.validation import validate
from iobench.config.writing import Keys
from iobench.patterns.abilities import Cautions, operations_of
from iobench.patterns.pattern import BasePattern

T = TypeVar("T")
_OWN_KEYS = ("contract", "repeats", "tests")
_MOVES_TARGET = re.compile(r"tiers|(tiers\.[^.]+\.)?target(\.url)?")
# In a result's copy of a contract: what was noted when each test was first read.
_NOTES, _CAUTIONS = "x-notes", "x-cautions"
# In a contract that `iobench needs` wrote: the GPUs of each test, for which its limits were worked out.
TRIAL_GPUS = "x-trial-gpus"
# A contract needs a clause, and any recipe asks for this much.
_NO_ERRORS = {"requests.errors": "<= 0"}
Repeats = Annotated[Count, Field(le=1000)]


class TestSpec(Section):
    """One test of a contract."""

    name: str | None = None
    description: str | None = None
    run: Any = Field(description="A pattern file relative to this one, a shipped pattern's name, or a pattern.")
    set: dict[str, Any] = Field(default_factory=dict)
    repeats: Repeats | None = None
    require: dict[str, Any] = Field(default_factory=dict)


class ContractSpec(Section):
    """What a provider's storage must do."""

    contract: str | None = None
    description: str | None = None
    target: Any = None
    gpus: Count | None = None
    repeats: Repeats = 1
    tests: Annotated[list[TestSpec], Field(min_length=1, max_length=1000)]


@dataclass(frozen=True)
class Test:
    name: str
    description: str | None
    pattern: BasePattern
    notes: list[str]
    repeats: int
    # The pattern's keys as the user typed them.
    written: Keys


@dataclass(frozen=True)
class Contract:
    name: str
    description: str | None
    repeats: int
    tests: list[Test]
    # Why its result may not mean what the user thinks.
    cautions: list[str]
    # Not empty if its limits are a trial's share of the totals in its description.
    trial_gpus: list[int]

    def named(self, names: Iterable[str]) -> list[Test]:
        """A test may also be given by its number."""
        known = {str(number): test for number, test in enumerate(self.tests, 1)}
        known |= {test.name.casefold(): test for test in self.tests} | {test.name: test for test in self.tests}
        found = []
        for name in names:
            if (test := known.get(name) or known.get(name.strip().casefold())) is None:
                raise InputError(f"--only: no test is named '{name}'. {nearest(name, (t.name for t in self.tests))}")
            found.append(test)
        return found

    def written_out(self, files: Mapping[Path, str]) -> Keys:
        """With every test in place. `files` has the names to write for the patterns' input files."""
        tests = []
        for test in self.tests:
            run = standalone_keys(test.pattern, test.written, files)
            repeats = None if test.repeats == self.repeats else test.repeats
            require = run.pop("require", None)
            del run["name"]
            own = {"name": test.name, "description": test.description, "repeats": repeats, "run": run}
            tests.append({key: value for key, value in (own | {"require": require}).items() if value})
        notes = {str(number): test.notes for number, test in enumerate(self.tests, 1) if test.notes}
        remarks = {_NOTES: notes, _CAUTIONS: self.cautions, TRIAL_GPUS: self.trial_gpus}
        keys = {"contract": self.name, "description": self.description, "repeats": self.repeats, "tests": tests}
        return {key: value for key, value in (keys | remarks).items() if value}


def _listed(holder: Any, key: str, kind: type[T]) -> list[T]:
    """A remark is never checked, so whatever else it holds is passed over."""
    items = overrides.get(holder, key)
    return [item for item in items if isinstance(item, kind)] if isinstance(items, list) else []


def _cautions(tests: list[Test], trial_gpus: list[int], has_a_target: bool) -> Iterator[str]:
    for test, gpus in zip(tests, trial_gpus, strict=False):
        if test.pattern.gpus != gpus:
            yield (
                f"The limits on rates are the share of {counted(gpus, 'GPU')}, and not of {test.pattern.gpus:,}. "
                f"Write the contract anew with `iobench needs --gpus {test.pattern.gpus}`."
            )
    for test in tests:
        if isinstance(test.pattern, Cautions) and (caution := test.pattern.caution()):
            yield f"The test '{test.name}' {caution}."
    for test in tests if has_a_target else ():
        if all(place.role == "read-only" for place in test.pattern.named_targets().values()):
            yield f"The test '{test.name}' reads its own `dataset.url` or `weights`, whatever the target names."


def load_contract(
    source: str | Mapping[str, Any], target: Setting | None = None, settings: tuple[Setting, ...] = ()
) -> Contract:
    """Settings of `repeats` or `tests` change the contract. Any other changes every test's pattern."""
    if isinstance(source, Mapping):
        document, stem = YamlDocument("the contract", copy.deepcopy(dict(source))), "contract"
    else:
        found = locate("contract", source)
        text, stem = read_text(found), Path(found).stem
        if recipe_in(text):
            raise InputError(f"{source} is a recipe. Run it with `iobench run`, or name it under a test's `run`")
        document = text.parsed()
    if not isinstance(document.data, dict):
        raise document.error((), "expected keys such as `tests:`. `iobench list` names examples")
    if overrides.get(document.data, "pattern"):
        raise document.error((), "this is a pattern. Run it with `iobench run`")
    own = [setting for setting in settings if plain_key(setting.key.split(".")[0]) in _OWN_KEYS]
    for setting in own:
        overrides.set_value(document, setting.key, setting.value, setting.origin)
    if target:
        overrides.set_target(document, target.value, target.origin)
    spec = validate(ContractSpec, {key: value for key, value in document.data.items() if not is_remark(key)}, document)
    others = tuple(setting for setting in settings if setting not in own)
    tests: list[Test] = []
    for index, written in enumerate(spec.tests):
        noted = _listed(overrides.get(document.data, _NOTES), str(index + 1), str)
        for test in _load_tests(spec, written, document, ("tests", str(index)), others, target_is_forced=bool(target)):
            taken = sum(re.fullmatch(rf"{re.escape(test.name)}( \(\d+\))?", other.name) is not None for other in tests)
            name = f"{test.name} ({taken + 1})" if taken else test.name
            tests.append(replace(test, name=name, notes=test.notes + noted))
    if not any(test.pattern.require for test in tests):
        raise document.error(("tests",), "no test has a `require`, so there is nothing to judge. Add one")
    trial_gpus = _listed(document.data, TRIAL_GPUS, int)
    cautions = [*_listed(document.data, _CAUTIONS, str), *_cautions(tests, trial_gpus, spec.target is not None)]
    return Contract(
        spec.contract or stem, spec.description, spec.repeats, tests, list(dict.fromkeys(cautions)), trial_gpus
    )


def _load_tests(
    spec: ContractSpec,
    test: TestSpec,
    document: YamlDocument,
    path: tuple[str, ...],
    flags: tuple[Setting, ...],
    target_is_forced: bool,
) -> list[Test]:
    """The contract's `target` and `gpus` replace those of a pattern from elsewhere, but not of one written in it.

    A recipe keeps its own number of jobs, and gives a test for each of its groups.
    """
    source = replace(open_within(test.run, document, (*path, "run")), is_handed_over=True)
    notes = source.notes
    if spec.target is not None and (target_is_forced or overrides.get(test.run, "target") is None):
        source = replace(source, target=Setting("target", spec.target, document.origin(("target",))))
    takes_gpus = spec.gpus and not source.recipe and not members.gives_gpus(test.run)
    settings = [Setting("gpus", spec.gpus, document.origin(("gpus",)))] if takes_gpus else []
    settings += overrides.settings_in(test.set, document, (*path, "set"))
    if target_is_forced and source.target and any(_MOVES_TARGET.fullmatch(plain_key(s.key)) for s in settings):
        settings.append(source.target)
    # A test of one node alone keeps that node's GPUs, however many the whole trial has.
    if not any(_MOVES_TARGET.fullmatch(plain_key(setting.key)) for setting in settings):
        # A whole target that is given as a setting must not undo the keys that the test sets on it.
        settings[:0] = [flag for flag in flags if plain_key(flag.key) == "target"]
        flags = tuple(flag for flag in flags if plain_key(flag.key) != "target")
    keeps_gpus = source.recipe or any(overrides.get(keys, "hosts") is not None for keys in (test.set, test.run))
    source = source.with_settings(*settings, *(flag for flag in flags if not (keeps_gpus and flag.key == "gpus")))
    groups = source.groups()
    patterns = {group: one.build() for group, one in groups.items()} or {"": source.build()}
    first = next(iter(patterns.values()))
    clauses = checked_requirements(flatten(test.require), first, document, (*path, "require"))
    name = test.name or (first.pattern if isinstance(test.run, dict) and first.name == "pattern" else first.name)
    tests = []
    for group, pattern in patterns.items():
        own, own_source = _clauses_for(pattern, patterns.values(), clauses), groups.get(group, source)
        found = _test_of(own_source, pattern, f"{name}: {group}" if group else name, own, test.repeats or spec.repeats)
        found_notes = own_source.notes if source.recipe else notes
        tests.append(replace(found, description=test.description or found.description, notes=found_notes + found.notes))
    return tests


def _clauses_for(pattern: BasePattern, of_groups: Iterable[BasePattern], clauses: dict[str, str]) -> dict[str, str]:
    """Among a recipe's groups, a clause on reads is for those that read, and one on writes for those that write."""
    for_others = {operation for other in of_groups for operation in operations_of(other)} - operations_of(pattern)
    return {metric: text for metric, text in clauses.items() if metric.partition(".")[0] not in for_others}


def _test_of(source: PatternSource, pattern: BasePattern, name: str, clauses: dict[str, str], repeats: int) -> Test:
    replaced = [
        f"The test's clause on {metric} replaces its pattern's, which was {text}."
        for metric, text in pattern.require.items()
        if clauses.get(metric, text) != text
    ]
    pattern = pattern.model_copy(update={"require": pattern.require | clauses, "name": name})
    return Test(name, pattern.description, pattern, replaced, repeats, source.written_out().data)


def contract_of_groups(source: PatternSource) -> Contract | None:
    """A recipe of several groups, with a test for each. None for any other source."""
    groups = source.groups()
    patterns = {name: group.build() for name, group in groups.items()}
    tests = []
    for name, pattern in patterns.items():
        clauses = _clauses_for(pattern, patterns.values(), pattern.require) or _NO_ERRORS
        test = _test_of(groups[name], pattern.model_copy(update={"require": {}}), name, clauses, repeats=1)
        tests.append(replace(test, notes=groups[name].notes))
    return Contract(next(iter(patterns.values())).name, None, 1, tests, [], []) if tests else None
