"""Finds the installed patterns, and the metrics that they define."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import ValidationError

from iobench.analysis.checks import spelling
from iobench.analysis.metrics.catalogue import Catalogue
from iobench.base import registry
from iobench.base.errors import InputError
from iobench.base.log import log
from iobench.base.redact import redact_all
from iobench.base.section import nearest, plain_key
from iobench.patterns.composite import Composite, members_of
from iobench.patterns.pattern import BasePattern, Pattern
from iobench.results.metric import Metric


def pattern_names() -> list[str]:
    return list(registry.entries("patterns"))


def pattern_class(name: str) -> tuple[str, type[BasePattern]]:
    """The pattern's name as it is registered, and its class. Raises InputError if there is none."""
    for known, entry in registry.entries("patterns").items():
        if plain_key(known) == plain_key(name):
            return known, registry.load(entry, Pattern, Composite)
    raise InputError(f"'{name}' is not a pattern. {nearest(name.lower(), pattern_names())}")


def installed_definitions() -> dict[str, Metric]:
    found: dict[str, Metric] = {}
    for name in pattern_names():
        # A broken plugin is reported when it is asked for.
        with contextlib.suppress(InputError):
            found |= pattern_class(name)[1].metric_definitions
    return found


def definitions_for(pattern: BasePattern, required: Iterable[str]) -> dict[str, Metric]:
    """The pattern's own and its members'. A clause that is set for all of a contract's tests may name another's too."""
    of_members = {
        name: one for member in members_of(pattern) for name, one in member.pattern.metric_definitions.items()
    }
    own = Catalogue(of_members | dict(pattern.metric_definitions))
    if all(own.get(spelling(name, own)) for name in required):
        return own.own
    return installed_definitions() | own.own


def restore_pattern(stored: Mapping[str, Any]) -> BasePattern | None:
    """A result's pattern, good for its hooks but not for running. None if it is not installed, or has changed."""
    try:
        kind = pattern_class(str(stored.get("pattern")))[1].kind_for(stored)
        return kind.model_validate(dict(stored), context={"is_stored": True})
    except (InputError, ValidationError) as error:
        log.info("The result's pattern cannot be restored: %s", error)
        return None


def as_stored(pattern: BasePattern) -> dict[str, Any]:
    keys: dict[str, Any] = redact_all(pattern.model_dump(mode="json", exclude_none=True))
    return keys


def with_todays_keys(stored: Mapping[str, Any]) -> dict[str, Any]:
    """As this release would store it. Releases differ in the defaults that they list, which is no other setting."""
    pattern = restore_pattern(stored)
    return as_stored(pattern) if pattern else dict(stored)
