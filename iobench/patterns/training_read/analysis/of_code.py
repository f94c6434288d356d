"""What is particular to the user's own loader: its remedy, and the doubts about its run."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.finding import NOTABLE, WARNING, Finding
from iobench.analysis.diagnosis.kinds import (
    DecodeBound,
    ImitationOff,
    LatencyBound,
    PageCache,
    TooLittleWork,
    Unexplained,
)
from iobench.analysis.diagnosis.probes import CONTROL, REMEDY, setting_text
from iobench.analysis.findings.page_cache import doubts_about
from iobench.analysis.hooks import Turn, in_turn
from iobench.base.units import format_share, format_time
from iobench.patterns.abilities import Variant
from iobench.results.code import SET_UP_TIME, declared
from iobench.results.parts import SettingChange

if TYPE_CHECKING:
    from iobench.patterns.training_read.pattern import TrainingRead

# In utilization. An imitation that is further off than this does not stand for the user's loader.
FAR_OFF = 0.05
# In seconds: the longest that a remedy, and its control, step for.
_LONGEST_TRY = 5.0
# Readers need this much room, since their batches differ. Each is a process, so no more are tried.
_HEADROOM, _MOST_READERS = 1.15, 64
_DEEPER, _LEAST_PREFETCH = 2, 4
_NO_LENGTH = {"epochs": None, "steps": None, "duration": None}


def _fed(metrics: Mapping[str, float]) -> float:
    return metrics["gpu.utilization"] / (1 - metrics["gpu.checkpoint_stall"])


def advice(finding: Finding, case: Case) -> Finding:
    """With the settings to try, where the function takes them."""
    loader, takes = case.run.workload.loader, case.run.measurement.sum_of
    if not (loader and case.times.compute and isinstance(finding, LatencyBound | DecodeBound | Unexplained)):
        return finding
    settings: dict[str, int | str | bool] = {}
    if takes(declared("readers")) and loader.readers < _MOST_READERS:
        settings["readers"] = min(_MOST_READERS, math.ceil(_HEADROOM * loader.readers / _fed(case.metrics)))
    # Where the readers have time to spare, a deeper queue may bridge their slow batches.
    if takes(declared("prefetch")) and (not settings or isinstance(finding, Unexplained)):
        settings["prefetch"] = max(_LEAST_PREFETCH, _DEEPER * loader.prefetch)
    if settings:
        return replace(finding, settings=settings, probes=[*finding.probes, REMEDY])
    return replace(finding, remedy=f"{finding.remedy} If the function takes `readers`, iobench tries more of them.")


def variants(pattern: "TrainingRead", case: Case, change: Mapping[str, Any]) -> dict[str, Variant]:
    found = case.run.measurement
    seconds = case.times.compute + case.times.waiting
    keys: dict[str, Any] = {"checkpoint": None}
    if seconds > _LONGEST_TRY:
        keys, seconds = keys | _NO_LENGTH | {"duration": _LONGEST_TRY}, _LONGEST_TRY
    start = found.sum_of(SET_UP_TIME) + found.steps[0].warm_up
    return {
        REMEDY: Variant(setting_text(change), pattern.changed(keys | dict(change)), seconds, set_up_time=start),
        CONTROL: Variant("the same settings again", pattern.changed(keys), seconds, set_up_time=start),
    }


def offer_tried_change(case: Case) -> None:
    remedy, control = (case.run.probes.get(name) for name in (REMEDY, CONTROL))
    finding = next((one for one in case.named if remedy and setting_text(one.settings) == remedy.setting), None)
    if finding is None or remedy is None:
        return
    if remedy.problem or control is None or control.problem:
        why = remedy.problem or "its control did not finish"
        finding.evidence += f" A probe of {remedy.setting} proved nothing: {why}."
        return
    gave, unchanged = _fed(remedy.metrics), _fed(control.metrics)
    tried = f"a probe gave {format_share(gave)} with {remedy.setting}, and {format_share(unchanged)} without"
    if gave - max(unchanged, _fed(case.metrics)) < NOTABLE:
        finding.evidence += f" The remedy that was tried does not help: {tried}."
    elif unchanged - _fed(case.metrics) > 2 * WARNING:
        finding.evidence += f" The gain is not proven, since the same settings did better than in the run: {tried}."
    else:
        finding.remedy = f"Set {remedy.setting}: {tried}."
        utilization = case.times.compute / (case.times.compute / gave + case.times.saving)
        finding.change = SettingChange(set=dict(finding.settings), utilization=utilization, measured=True)


@in_turn(Turn.CACHES)
def imitation_is_off(case: Case) -> Finding | None:
    error, code = case.metrics.get("imitation.error", 0.0), case.run.workload.code
    if code is None or abs(error) <= FAR_OFF:
        return None
    real, is_crowd = _fed(case.metrics), code.gpus < case.run.gpus
    evidence = f"It kept its GPUs {format_share(real + error)} busy, and your code {format_share(real)}."
    if is_crowd:
        evidence += f" So the crowd may have asked {'more' if error > 0 else 'less'} of the storage than the job would."
    return ImitationOff(
        "The imitation does not stand for your loader",
        f"{evidence} The job's needs are not worked out from it.",
        "Give `library`, `batch_size`, `readers` and `decode_time` the values of your loader, or run it on all GPUs.",
        fixed_severity="warning",
        doubts=["gpu.", "read.", "job.", "code.", "loader."] if is_crowd else [],
    )


@in_turn(Turn.CACHES)
def not_evicted(case: Case) -> Finding | None:
    target = case.run.main_target
    if "dataset.bytes" in case.metrics or not (target and target.mount_point and case.feed.bytes):
        return None
    return PageCache(
        "RAM may have served the reads",
        "The pattern does not say where the data is, so iobench could not empty the page cache of it.",
        "Add `dataset: {url: PLACE}` with the folder that your loader reads.",
        fixed_severity="warning",
        doubts=[*doubts_about(case, case.feed_flows), "code."],
    )


def _fetched_ahead(case: Case) -> float:
    """The share of the batches that had come when the first step began."""
    run, first, loader = case.run, case.run.measurement.steps[0], case.run.workload.loader
    assert loader
    timeline = run.measurement.timeline
    fetched = sum(timeline.series[flow.series][: run.stepping_gpus].sum(axis=0) for flow in case.feed_flows)
    if not np.any(fetched):
        return min(1.0, loader.readers * loader.prefetch / case.times.steps)
    before = run.seconds_inside([(0.0, first.start + first.warm_up)]) / timeline.width
    return float(fetched @ before / np.sum(fetched))


@in_turn(Turn.TOO_SHORT)
def head_start(case: Case) -> Finding | None:
    """The wait for the first batch is not counted, and a loader that fetches far ahead does much of its work in it."""
    times, first_wait = case.times, case.run.measurement.steps[0].warm_up
    if not times.compute:
        return None
    ahead, stepping = _fetched_ahead(case), times.compute + times.waiting
    # Those batches would have taken no longer than that wait, nor than as many of the later ones did.
    spared = min(first_wait, stepping * ahead / (1 - ahead)) if ahead < 1 else first_wait
    busy, at_worst = case.metrics["gpu.utilization"], times.compute / (times.total + spared)
    if busy - at_worst < NOTABLE:
        return None
    worst = dict.fromkeys(("gpu.utilization", "code.utilization"), at_worst)
    worst["gpu.data_stall"] = (case.metrics["gpu.data_stall"] * times.total + spared) / (times.total + spared)
    if case.job:
        worst |= case.job.costs_if_scaled(times.compute / (stepping + spared)).metrics
    return TooLittleWork(
        "The run is so short that its start may flatter it",
        f"The {format_time(first_wait)} wait for the first batch is not counted, and {ahead:.0%} of the data came in "
        f"it. A long run's utilization may be as low as {at_worst:.0%}, and not {busy:.0%}.",
        f"Run for at least {format_time(spared / NOTABLE)}, with more data, `steps` or `duration`.",
        fixed_severity="warning" if busy - at_worst >= WARNING else "info",
        worst_case=worst,
    )
