"""Settings that might make a save quicker, and what the probes of them showed."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.finding import NOTABLE, Finding
from iobench.analysis.diagnosis.probes import SAVE_CONTROL, SAVE_REMEDIES, setting_text
from iobench.analysis.findings.saving import demand_of_saves
from iobench.base.units import format_rate, format_share, format_time
from iobench.patterns.checkpoint.analysis.kinds import DrainBacklog
from iobench.patterns.checkpoint.keys import CheckpointKeys
from iobench.patterns.checkpoint.libraries import FOLDER
from iobench.patterns.checkpoint.library import Change
from iobench.patterns.checkpoint.saves import Saves
from iobench.patterns.imitation.storage_kinds import is_folder
from iobench.results.measured.measurement import Role
from iobench.results.parts import Probe, SettingChange

# In seconds: the longest save that a remedy is tried on, and that of the control.
_LONGEST, _CONTROL = 12.0, 3.0
# A remedy tries this many times the writers, up to the second number.
_MORE_WRITERS, _MOST_WRITERS = 4, 64
# Saves differ by chance, so one counts as quicker only below this share of another's time.
_QUICKER = 0.8
_SAVE_TIME, _BYTES = "checkpoint.durable_time", "checkpoint.bytes"


class RemedyTrial(NamedTuple):
    """One save with other keys."""

    setting: str
    changed: dict[str, Any]
    # The time that it would take unchanged.
    seconds: float


def _changes(saves: Saves) -> dict[str, Change]:
    """By the name of the probe that tries each."""
    keys, on_folder = saves.keys, is_folder(saves.tiers[0].target)
    found: list[Change] = []
    if keys.layout == "rank-zero":
        found += [{"layout": "per-gpu"}] if saves.gpus > 1 else []
    elif keys.library:
        found += keys.library.remedies(on_folder)
    if not keys.library and keys.writers < _MOST_WRITERS:
        found.append({"writers": min(_MOST_WRITERS, _MORE_WRITERS * keys.writers)})
    return dict(zip(SAVE_REMEDIES, found, strict=False))


def _applied(change: Change, keys: CheckpointKeys) -> dict[str, Any]:
    changed: dict[str, Any] = {key: value for key, value in change.items() if not key.startswith("library")}
    if keys.library:
        library = {"name": change["library"]} if "library" in change else keys.library.model_dump()
        own = {key.removeprefix("library."): value for key, value in change.items() if key.startswith("library.")}
        changed["library"] = FOLDER.with_own_keys(library | own)
    return changed


def _with_prefix(change: Change, prefix: str) -> dict[str, int | str | bool]:
    return {prefix + key: value for key, value in change.items()}


def trials(case: Case, saves: Saves, rooms: Mapping[str, int], prefix: str) -> dict[str, RemedyTrial]:
    """A save is shrunk where it would not fit the probe's time or room."""
    keys, seconds = saves.keys, case.metrics.get(_SAVE_TIME)
    fitting = rooms[saves.tiers[0].name] * saves.gpus / sum(saves.files.sizes)
    if not (seconds and fitting):
        return {}

    def trial(setting: str, changed: dict[str, Any], longest: float) -> RemedyTrial:
        share = min(1.0, fitting, longest / seconds)
        return RemedyTrial(setting, changed | {"scale": keys.scale * share}, seconds * share)

    found = {
        name: trial(f"a save with {setting_text(_with_prefix(change, prefix))}", _applied(change, keys), _LONGEST)
        for name, change in _changes(saves).items()
    }
    return found | {SAVE_CONTROL: trial("a save with the same settings", {}, _CONTROL)}


def _at_the_runs_size(case: Case, probe: Probe | None) -> float | None:
    """The seconds of its save."""
    if probe is None or probe.problem or _SAVE_TIME not in probe.metrics:
        return None
    return probe.metrics[_SAVE_TIME] * case.metrics[_BYTES] / probe.metrics[_BYTES]


def _tried(case: Case, saves: Saves) -> dict[str, float]:
    times = {name: _at_the_runs_size(case, case.run.probes.get(name)) for name in _changes(saves)}
    return {name: seconds for name, seconds in times.items() if seconds is not None}


def wanted_probes(case: Case, saves: Saves) -> list[str]:
    if demand_of_saves(case) is None:
        return []
    has_gained = any(seconds < _QUICKER * case.metrics[_SAVE_TIME] for seconds in _tried(case, saves).values())
    return [*_changes(saves), SAVE_CONTROL] if has_gained else list(_changes(saves))


def offer_tried_change(finding: Finding, case: Case, saves: Saves, prefix: str) -> None:
    tried, changes = _tried(case, saves), _changes(saves)
    if not tried:
        return
    best, in_the_run = min(tried, key=tried.__getitem__), case.metrics[_SAVE_TIME]
    change = _with_prefix(changes[best], prefix)
    if tried[best] >= _QUICKER * in_the_run:
        settings = " or ".join(setting_text(_with_prefix(changes[name], prefix)) for name in tried)
        finding.evidence += f" In a probe, a save with {settings} was not clearly quicker."
        return
    control = _at_the_runs_size(case, case.run.probes.get(SAVE_CONTROL))
    if control is None or control < _QUICKER * in_the_run or tried[best] >= _QUICKER * control:
        why = "its control did not finish" if control is None else "a save with the same settings was quicker too"
        finding.evidence += f" A probe of {setting_text(change)} proved nothing: {why}."
        return
    probe, times = case.run.probes[best], case.times
    is_whole = probe.metrics[_BYTES] == case.metrics[_BYTES]
    if is_whole:
        result = f"took {format_time(tried[best])}"
    else:
        share, rate = probe.metrics[_BYTES] / case.metrics[_BYTES], case.metrics[_BYTES] / tried[best]
        result = f"of {format_share(share)} of the size went at {format_rate(rate)}, and a whole one may be quicker"
    finding.remedy = f"Set {setting_text(change)}: in a probe, a save {result}. Or {_lower_first(finding.remedy)}"
    blocked = len(case.run.spans(Role.BLOCKED)) * tried[best]
    utilization = times.compute / (times.compute + times.waiting + blocked)
    if utilization - case.metrics["gpu.utilization"] >= NOTABLE and not case.has_named(DrainBacklog):
        finding.change = SettingChange(set=change, utilization=utilization, measured=is_whole)


def _lower_first(text: str) -> str:
    return text[0].lower() + text[1:]
