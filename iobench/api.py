"""Runs and plans a pattern from a script."""

import os
from collections.abc import Mapping
from typing import Any

from iobench.config.patterns import PatternSource, Setting, open_pattern
from iobench.core.result import Result
from iobench.runner.planning import make_plan
from iobench.runner.session import in_session
from iobench.runner.single import run_pattern

Source = str | os.PathLike[str] | Mapping[str, Any]


def _source(pattern: Source, settings: Mapping[str, Any] | None) -> PatternSource:
    source = open_pattern(pattern if isinstance(pattern, Mapping) else os.fspath(pattern))
    return source.with_settings(*(Setting(key, value, "settings") for key, value in (settings or {}).items()))


def plan(pattern: Source, settings: Mapping[str, Any] | None = None) -> dict[str, float]:
    """The metrics that `iobench plan` prints. `settings` has dotted keys, as `--set` does."""
    return make_plan(_source(pattern, settings).build()).metrics


def run(
    pattern: Source,
    settings: Mapping[str, Any] | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    keep: bool = False,
) -> Result:
    """What `iobench run` does, on this host. Bad input raises InputError; a failed run shows in its status."""
    source = _source(pattern, settings)
    built, folder = source.build(), os.fspath(out) if out else None
    result = in_session(lambda session: run_pattern(session, built, folder, source.notes), keep=keep)
    assert result
    return result
