"""What the commands do, for a script. Each runs on this host alone, and raises InputError for bad input."""

import json
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from iobench.analysis.job.needs import totals
from iobench.api.result import Result
from iobench.base.errors import InputError
from iobench.base.units import above_zero, parse_count, parse_number, parse_rate, parse_share, parse_time
from iobench.commands import compare as comparing
from iobench.commands import explain as explaining
from iobench.commands import goodput as goodput_model
from iobench.commands import needs as needing
from iobench.commands import plan as planning
from iobench.commands import run as running
from iobench.commands.given import Given
from iobench.commands.nightly import command as night
from iobench.commands.sweep import command as sweeping
from iobench.commands.validate import command as validating
from iobench.config.overrides import Setting
from iobench.results.files import result as stored
from iobench.runner.event_loop import in_session
from iobench.runner.output.reopening import open_result

T = TypeVar("T")
Folder = str | os.PathLike[str]
File = Folder | None
# A file, a shipped name or a mapping.
Source = Folder | Mapping[str, Any]
# Dotted keys, as `--set` takes them.
Settings = Mapping[str, Any] | None


def _settings(settings: Settings) -> tuple[Setting, ...]:
    return tuple(Setting(key, value, "settings") for key, value in (settings or {}).items())


def _given(source: Source, settings: Settings = None) -> Given:
    return Given(source if isinstance(source, Mapping) else os.fspath(source), settings=_settings(settings))


def _path(path: Folder | None) -> str | None:
    return os.fspath(path) if path else None


def _parsed(name: str, parse: Callable[[object], T], value: object) -> T:
    try:
        return parse(value)
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None


def _positive(name: str, parse: Callable[[object], float], value: object) -> Any:
    return None if value is None else _parsed(name, above_zero(parse), value)


def _returned(result: stored.Result | None, *problems: object) -> Result:
    assert result
    for problem in filter(None, (*result.record.problems, *problems)):
        warnings.warn(str(problem), RuntimeWarning, stacklevel=3)
    return Result(**vars(result))


def plan(pattern: Source, settings: Settings = None) -> dict[str, float]:
    """The metrics that `iobench plan` prints."""
    return planning.metrics_of(planning.plan(_given(pattern, settings)))


def run(
    pattern: Source,
    settings: Settings = None,
    *,
    out: Folder | None = None,
    keep: bool = False,
    code: File = None,
    python: File = None,
) -> Result:
    """What `iobench run` does. A run that fails shows in its status."""
    given = _given(pattern, settings)
    return _returned(
        in_session(
            lambda session: running.run(session, given, _path(out)), keep=keep, code=_path(code), python=_path(python)
        )
    )


def validate(
    contract: Source,
    settings: Settings = None,
    *,
    out: Folder | None = None,
    keep: bool = False,
    code: File = None,
    python: File = None,
) -> Result:
    """What `iobench validate` does. The metrics are each test's medians, as `tests.NAME.METRIC`."""
    given = _given(contract, settings)
    return _returned(
        in_session(
            lambda session: validating.validate(session, given, _path(out)),
            keep=keep,
            code=_path(code),
            python=_path(python),
        )
    )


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
    code: File = None,
    python: File = None,
) -> Result:
    """What `iobench sweep` does. `vary` has the values to try for each key."""
    if bool(vary) == max_gpus:
        raise InputError("give either vary, such as {'gpus': [2, 4]}, or max_gpus=True")
    grid = {key: _as_written(key, values) for key, values in (vary or {}).items()}
    given = _given(pattern, settings)
    return _returned(
        in_session(
            lambda session: sweeping.sweep(session, given, grid, _path(out)),
            keep=keep,
            code=_path(code),
            python=_path(python),
        )
    )


def explain(
    recipe: Source,
    pattern: Source,
    settings: Settings = None,
    *,
    duration: float | str | None = None,
    only: str | None = None,
    out: Folder | None = None,
) -> Result:
    """What `iobench explain` does. Settings that begin with `recipe.` change the recipe, and the others the job."""
    of_recipe, job, seconds = _given(recipe), _given(pattern, settings), _positive("duration", parse_time, duration)
    return _returned(in_session(lambda session: explaining.explain(session, of_recipe, job, only, seconds, _path(out))))


def nightly(
    contract: Source = night.CONTRACT,
    settings: Settings = None,
    *,
    history: Folder = night.HISTORY,
    minio: bool = False,
    endpoint: str | None = None,
    bucket: str | None = None,
    accept: bool = False,
    tolerance: float | str = 0.1,
    limits_tolerance: float | str = night.LIMITS_TOLERANCE,
    keep_nights: int | None = None,
    code: File = None,
    python: File = None,
) -> Result:
    """What `iobench nightly` does. The summary has `comparison` and `changes_began` too, as with `--json`."""
    options = night.NightOptions(
        os.fspath(history),
        minio,
        endpoint,
        bucket,
        accept,
        _parsed("tolerance", parse_share, tolerance),
        _parsed("limits_tolerance", parse_share, limits_tolerance),
        _positive("keep_nights", parse_count, keep_nights),
    )
    given = _given(contract, settings)
    judged = in_session(lambda session: night.nightly(session, given, options), code=_path(code), python=_path(python))
    assert judged
    return _returned(replace(judged.result, summary=judged.as_json()), judged.problem)


def needs(
    patterns: Source | Sequence[Source],
    settings: Settings = None,
    *,
    goodput: float | str | None = None,
    utilization: float | str | None = None,
    load_time: float | str | None = None,
    restore_ratio: float | None = None,
    local_rate: float | str | None = None,
    gpus: int | None = None,
    inspect: bool = False,
    out: Folder | None = None,
) -> dict[str, float]:
    """The metrics that `iobench needs` prints. With `out`, that new file gets the contract."""
    listed = [patterns] if isinstance(patterns, str | os.PathLike | Mapping) else list(patterns)
    if not listed:
        raise InputError("patterns: give one or more")
    goal = {
        "goodput": _positive("goodput", parse_share, goodput),
        "utilization": _positive("utilization", parse_share, utilization),
        "load_time": _positive("load_time", parse_time, load_time),
        "restore_ratio": _positive("restore_ratio", parse_number, restore_ratio),
        "local_rate": _positive("local_rate", parse_rate, local_rate),
    }
    given = [_given(pattern, settings) for pattern in listed]
    return totals(needing.needs(given, goal, inspect, _positive("gpus", parse_count, gpus), _path(out)))


def compare(old: Result | Folder, new: Result | Folder, tolerance: float | str = 0.1) -> dict[str, Any]:
    """What `iobench compare --json` prints."""
    return comparing.compare(old, new, _parsed("tolerance", parse_share, tolerance)).model_dump(mode="json")


def rank(results: Iterable[Result | Folder]) -> dict[str, Any]:
    """What `iobench rank --json` prints."""
    is_just_one = isinstance(results, str | os.PathLike | Result)
    return comparing.rank([] if is_just_one else results).model_dump(mode="json")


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
