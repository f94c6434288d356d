"""What the commands do, for a script. Each runs on this host alone, and raises InputError for bad input."""

import json
import os
import warnings
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, TypeVar

from iobench.analysis.compare import comparison
from iobench.base.errors import InputError
from iobench.base.units import parse_share, parse_time
from iobench.commands import goodput as goodput_model
from iobench.commands.run import run_source
from iobench.commands.sweep.command import Sweep, run_sweep
from iobench.commands.validate.command import validate_contract
from iobench.config.contracts import load_contract
from iobench.config.overrides import Setting
from iobench.config.patterns import PatternSource, open_pattern
from iobench.results.files.result import Result
from iobench.runner.output.reopening import open_result
from iobench.runner.planning import make_plan, metrics_in_turn
from iobench.runner.session import Session, in_session

T = TypeVar("T")
Folder = str | os.PathLike[str]
# A file, a shipped name or a mapping.
Source = Folder | Mapping[str, Any]
# Dotted keys, as `--set` takes them.
Settings = Mapping[str, Any] | None


def _settings(settings: Settings) -> tuple[Setting, ...]:
    return tuple(Setting(key, value, "settings") for key, value in (settings or {}).items())


def _name_or_mapping(source: Source) -> str | Mapping[str, Any]:
    return source if isinstance(source, Mapping) else os.fspath(source)


def _source(pattern: Source, settings: Settings) -> PatternSource:
    return open_pattern(_name_or_mapping(pattern)).with_settings(*_settings(settings))


def _parsed(name: str, parse: Callable[[object], T], value: object) -> T:
    try:
        return parse(value)
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None


def _result(work: Callable[[Session, str | None], Awaitable[Result | None]], out: Folder | None, keep: bool) -> Result:
    result = in_session(lambda session: work(session, os.fspath(out) if out else None), keep=keep)
    assert result
    for problem in result.record.problems:
        warnings.warn(problem, RuntimeWarning, stacklevel=3)
    return result


def plan(pattern: Source, settings: Settings = None) -> dict[str, float]:
    """The metrics that `iobench plan` prints."""
    source = _source(pattern, settings)
    if groups := source.groups():
        return metrics_in_turn({name: make_plan(group.build()) for name, group in groups.items()})
    return make_plan(source.build()).metrics


def run(pattern: Source, settings: Settings = None, *, out: Folder | None = None, keep: bool = False) -> Result:
    """What `iobench run` does. A run that fails shows in its status."""
    source = _source(pattern, settings)
    return _result(lambda session, folder: run_source(session, source, folder), out, keep)


def validate(contract: Source, settings: Settings = None, *, out: Folder | None = None, keep: bool = False) -> Result:
    """What `iobench validate` does. The metrics are each test's medians, as `tests.NAME.METRIC`."""
    loaded = load_contract(_name_or_mapping(contract), None, _settings(settings))
    return _result(lambda session, folder: validate_contract(session, loaded, folder), out, keep)


def _as_written(key: str, values: Iterable[Any]) -> list[str]:
    listed = [] if isinstance(values, str | bytes) or not isinstance(values, Iterable) else list(values)
    if not listed:
        raise InputError(f"vary: {key}: give a list of values, such as [2, 4]")
    return [json.dumps(value) if isinstance(value, dict | list | bool | None) else str(value) for value in listed]


def sweep(
    pattern: Source,
    vary: Mapping[str, Iterable[Any]] | None = None,
    settings: Settings = None,
    *,
    max_gpus: bool = False,
    out: Folder | None = None,
    keep: bool = False,
) -> Result:
    """What `iobench sweep` does. `vary` has the values to try for each key."""
    if bool(vary) == max_gpus:
        raise InputError("give either vary, such as {'gpus': [2, 4]}, or max_gpus=True")
    grid = {key: _as_written(key, values) for key, values in (vary or {}).items()}
    checked = Sweep(_source(pattern, settings), grid).checked()
    return _result(lambda session, folder: run_sweep(session, checked, folder), out, keep)


def compare(old: Result | Folder, new: Result | Folder, tolerance: float | str = 0.1) -> dict[str, Any]:
    """What `iobench compare --json` prints."""
    share = _parsed("tolerance", parse_share, tolerance)
    return comparison.compare(open_result(old), open_result(new), share).model_dump(mode="json")


def goodput(
    result: Result | Folder | None = None,
    settings: Settings = None,
    *,
    save: float | str | None = None,
    restart: float | str | None = None,
    mttf: float | str | None = None,
    interval: float | str | None = None,
) -> dict[str, Any]:
    """What `iobench goodput --json` prints. `settings` changes the keys of `job`."""
    times = {"restart": restart, "mttf": mttf, "interval": interval}
    given = [Setting(key, value, key) for key, value in times.items() if value is not None]
    saved = None if result is None else open_result(result)
    seconds = None if save is None else _parsed("save", parse_time, save)
    return goodput_model.as_json(goodput_model.model_goodput(saved, seconds, [*given, *_settings(settings)]))
