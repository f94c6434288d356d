"""The patterns inside a pattern. Each is opened as a contract's test is, and then written out in place."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from iobench.base.errors import InputError
from iobench.base.section import Count, CountOrZero, nearest, plain_key
from iobench.config import overrides
from iobench.config.document import KeyPath, YamlDocument
from iobench.config.overrides import Setting
from iobench.config.validation import validate
from iobench.engine.layout import apportion
from iobench.patterns.abilities import input_files_of
from iobench.patterns.composite import Composite, members_of
from iobench.patterns.pattern import BasePattern
from iobench.patterns.registry import pattern_class

if TYPE_CHECKING:
    from iobench.config.patterns import PatternSource

Opener = Callable[[object, YamlDocument, KeyPath], "PatternSource"]
Item = dict[str, Any]
# An item's own keys. Any other in a setting is one of its pattern's.
_OF_AN_ITEM = ("name", "start")
# The outer pattern's value of these replaces that of a pattern from elsewhere, but not of one written in place.
_HANDED_DOWN = ("verify", "page_cache", "processes")


def key_of(keys: Any) -> str | None:
    """The key under which a pattern, as it is written, lists its members."""
    # An unknown pattern is reported when it is checked.
    with contextlib.suppress(InputError):
        _, kind = pattern_class(str(overrides.get(keys, "pattern")))
        return kind.members_key if issubclass(kind, Composite) else None
    return None


def _items(document: YamlDocument) -> Iterator[tuple[Item, KeyPath]]:
    """Those of the wrong form are left for the pattern's own check to name."""
    key = key_of(document.data)
    items = overrides.get(document.data, key) if key else None
    if key and isinstance(items, list):
        for index, item in enumerate(items):
            if overrides.get(item, "run") is not None:
                yield item, (key, str(index))


def _holder_of_target(run: object) -> Item:
    """The keys that have the target which `--target` would replace, if the pattern is written in place."""
    return overrides.main_target_holder(YamlDocument("", run))[0] if isinstance(run, dict) else {}


def hand_back_targets(keys: Item) -> None:
    """In a pattern that is to be saved, let the members on its own target follow a later `--target` again."""
    for item, _ in _items(YamlDocument("", keys)):
        holder = _holder_of_target(item["run"])
        if "target" in holder and holder["target"] == keys.get("target"):
            del holder["target"]


def gives_gpus(keys: Any) -> bool:
    """Whether a pattern that is written in place says how many GPUs it, or one of its members, has."""
    inner = (overrides.get(item, key) for item, _ in _items(YamlDocument("", keys)) for key in ("run", "set"))
    return any(overrides.get(holder, "gpus") is not None for holder in (keys, *inner))


def is_for_one(setting: Setting, document: YamlDocument) -> bool:
    """Whether it is KEY.NAME.SETTING, where `run.` or `set.` may stand before the member's setting."""
    keys = list(map(plain_key, setting.key.split(".")))
    is_inner = len(keys) > 2 and keys[2] not in _OF_AN_ITEM and keys[2:] not in (["run"], ["set"])
    return is_inner and keys[0] == key_of(document.data)


def _flags_by_item(document: YamlDocument, flags: Sequence[Setting]) -> dict[KeyPath, list[Setting]]:
    places = {str(label): at for item, at in _items(document) for label in (at[-1], overrides.get(item, "name"))}
    found: dict[KeyPath, list[Setting]] = {}
    for flag in flags:
        key, label, *inner = flag.key.split(".")
        if label not in places:
            raise InputError(f"{flag.origin}: {key} has no item '{label}'. {nearest(label, places)}")
        inner = inner[1:] if plain_key(inner[0]) in ("run", "set") else inner
        found.setdefault(places[label], []).append(replace(flag, key=".".join(inner)))
    return found


def _source(item: Item, at: KeyPath, document: YamlDocument, open_within: Opener) -> "PatternSource":
    run, own = overrides.get(item, "run"), overrides.get(item, "set") or {}
    source = open_within(run, document, (*at, "run"))
    if not isinstance(own, dict):
        raise document.error((*at, "set"), "expected a mapping of keys here, indented below this one")

    def handed_down(key: str) -> Setting | None:
        value = overrides.get(document.data, key)
        holder = _holder_of_target(run) if key == "target" else run
        is_used = value is not None and overrides.get(holder, key) is None
        return Setting(key, value, document.origin((key,))) if is_used else None

    settings = list(filter(None, map(handed_down, _HANDED_DOWN)))
    if overrides.get(source.document.data, "seed") is None:
        # With one seed, equal members would read the same dataset, and a cache would serve the second.
        given = overrides.get(document.data, "seed") or 0
        seed = validate(CountOrZero, given, YamlDocument(document.origin(("seed",)), given))
        settings.append(Setting("seed", seed + int(at[-1]), document.origin(("seed",))))
    settings += overrides.settings_in(own, document, (*at, "set"))
    return replace(source, target=handed_down("target")).with_settings(*settings)


def _share_gpus(document: YamlDocument, sources: list["PatternSource"]) -> list["PatternSource"]:
    """The outer pattern's `gpus` is the total."""
    given = document.data.pop(overrides.key_in(document.data, "gpus"), None)
    if given is None:
        return sources
    origin = document.origin(("gpus",))
    total = validate(Count, given, YamlDocument(origin, given))
    patterns = [source.build() for source in sources]
    groups = [pattern.gpus_per_group() for pattern in patterns]
    if total < sum(groups):
        raise document.error(("gpus",), f"this is the total, and they need {sum(groups):,} at least. Raise it")
    counts = apportion(total, [pattern.gpus for pattern in patterns])
    counts = [max(group, gpus - gpus % group) for gpus, group in zip(counts, groups, strict=True)]
    # What whole groups leave over, or take too much, falls to the largest that can have any number.
    flexible = max(range(len(counts)), key=lambda at: (groups[at] == 1, counts[at]))
    counts[flexible] += total - sum(counts)
    if counts[flexible] < 1:
        raise document.error(("gpus",), "this total cannot be shared out in whole groups. Raise it")
    return [source.with_settings(Setting("gpus", gpus, origin)) for source, gpus in zip(sources, counts, strict=True)]


def write_out(document: YamlDocument, flags: Sequence[Setting], open_within: Opener) -> None:
    """Put each member's keys, with every setting applied, in place of its `run` and `set`."""
    items, of_items, sources = list(_items(document)), _flags_by_item(document, flags), []
    for item, at in items:
        sources.append(_source(item, at, document, open_within).with_settings(*of_items.get(at, ())))
        is_made_one = any(plain_key(setting.key) == "pattern" for setting in sources[-1].settings)
        if key_of(sources[-1].document.data) or is_made_one:
            raise document.error((*at, "run"), "give one workload here, and list any others beside it")
    for (item, at), source in zip(items, _share_gpus(document, sources) if items else [], strict=True):
        written = source.written_out()
        # Its files were named from its own folder.
        files = {overrides.key_in(written.data, key): str(path) for key, path in input_files_of(source.build()).items()}
        item.pop(overrides.key_in(item, "set"), None)
        item[overrides.key_in(item, "run")] = written.data | files
        document.put((*at, "run"), document.origin((*at, "run")), written)


def built(document: YamlDocument, open_within: Opener) -> dict[str, Any]:
    """The list of a document that is written out, with checked patterns as its `run`s."""
    key, found = key_of(document.data), list(_items(document))
    if key is None or not found:
        return {}
    items = list(overrides.get(document.data, key))
    for item, at in found:
        pattern = open_within(overrides.get(item, "run"), document, (*at, "run")).build()
        items[int(at[-1])] = item | {overrides.key_in(item, "run"): pattern}
    return {overrides.key_in(document.data, key): items}


def notes(document: YamlDocument, open_within: Opener) -> list[str]:
    """How the members that are other tools' files were read."""
    return [
        f"{overrides.get(item, 'name')}: {note}"
        for item, at in _items(document)
        if not key_of((source := _source(item, at, document, open_within)).document.data)
        for note in source.notes
    ]


def requirements(pattern: BasePattern) -> dict[str, str]:
    """The members' own, under the names that their metrics have in the whole."""
    return {f"{one.scope}.{name}": text for one in members_of(pattern) for name, text in one.pattern.require.items()}


def owner(pattern: BasePattern, scope: str) -> BasePattern:
    """The pattern that a metric in this scope belongs to. Raises ValueError if it has no such member."""
    by_scope = {member.scope: member.pattern for member in members_of(pattern)}
    if not (scope and by_scope):
        return pattern
    if scope not in by_scope:
        raise ValueError(f"nothing runs as '{scope}'. {nearest(scope, by_scope)}")
    return by_scope[scope]
