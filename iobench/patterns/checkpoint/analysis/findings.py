"""What checkpoints cost: blocking saves, background work that falls behind, and a starved loader."""

from bisect import bisect_right
from dataclasses import replace
from itertools import pairwise
from statistics import median

from iobench.analysis.diagnosis import mounts
from iobench.analysis.diagnosis.case import AMPLIFIED, Case
from iobench.analysis.diagnosis.code_limits import Evidence
from iobench.analysis.diagnosis.finding import NOTABLE, Finding
from iobench.analysis.diagnosis.kinds import SavingStall, TooShort
from iobench.analysis.findings.saving import what_limits_saves
from iobench.analysis.findings.too_short import TOO_SHORT
from iobench.analysis.hooks import Rule, Turn, in_turn
from iobench.base.units import counted, format_rate, format_size, format_time
from iobench.patterns.checkpoint.analysis import remedies
from iobench.patterns.checkpoint.analysis.interference import interference
from iobench.patterns.checkpoint.analysis.kinds import DrainBacklog
from iobench.patterns.checkpoint.keys import CheckpointKeys
from iobench.patterns.checkpoint.saves import Saves
from iobench.results.measured.measurement import Role, Span
from iobench.results.parts import SettingChange
from iobench.results.workload import Saving, Tier

# A write that ends less than this share of its own time after the next is due was not late.
_SLACK = 0.01
# A long run's blocked time is worth giving from this many times the measured one on.
_CLEARLY_LONGER = 1.05
# How many times as much GPUs must wait around saves as otherwise.
_MORE_WAITING = 2
# Saves that explain this share of the waiting are charged with all of it.
_MOST_OF_THE_WAITING = 0.7


def _saving(case: Case) -> Saving:
    assert case.run.workload.saving
    return case.run.workload.saving


def _shortest_gap(due: dict[int, float]) -> float:
    return min(later - earlier for earlier, later in pairwise(due.values()))


def _falls_behind(tier: Tier, writes: list[Span], due: dict[int, float]) -> bool:
    """Whether at least half of a tier's background writes were not done when the next was due, or would have been."""
    if len(writes) == 1 and len(due) > 1:
        return writes[0].seconds > (1 + _SLACK) * tier.every * _shortest_gap(due)
    late = sum(span.end > due[following.number] + _SLACK * span.seconds for span, following in pairwise(writes))
    return 2 * late >= max(1, len(writes) - 1)


def _held_up(case: Case) -> float:
    """Training waited from the request to save until that save could begin, less the staging."""
    began = {span.number: span.start for span in case.run.spans(Role.SAVE)}
    ends = sorted(span.end for span in case.run.spans(Role.SAVE, Role.DRAIN))
    staging_time, held_up = _saving(case).staging_time or 0.0, 0.0
    for asked in case.run.spans(Role.BLOCKED):
        # If no earlier save or drain ended in between, that was only the GPUs waiting for each other.
        if bisect_right(ends, began[asked.number]) > bisect_right(ends, asked.start):
            held_up += max(0.0, began[asked.number] - asked.start - staging_time)
    return held_up


def _in_a_long_run(case: Case, period: float) -> dict[str, float]:
    """The first saves find room and need not wait. Later ones can only come `period` apart."""
    training = median(later.start - span.end for span, later in pairwise(case.run.spans(Role.BLOCKED)))
    blocked, times = period - training, case.times
    if blocked <= _CLEARLY_LONGER * case.metrics["checkpoint.blocked_time"]:
        return {}
    slowed = times.saving - sum(span.seconds for span in case.run.spans(Role.BLOCKED))
    stepping = times.compute + times.waiting + slowed
    busy_share, slowed_share = (times.compute / stepping, slowed / stepping) if times.compute else (0.0, 0.0)
    return {
        "checkpoint.blocked_time": blocked,
        "gpu.checkpoint_stall": (blocked + slowed_share * training) / period,
        "gpu.utilization": busy_share * training / period,
    }


def _backlog(case: Case, tier: Tier, due: dict[int, float]) -> Finding:
    saving, held_up = _saving(case), _held_up(case)
    seconds, gap = case.metrics[f"tier.{tier.name}.write_time"], tier.every * _shortest_gap(due)
    if tier is saving.tiers[0]:
        what, hint, period = "background save", "", seconds + (saving.staging_time or 0.0)
    else:
        what, hint, period = "drain", " (raise the `every` of that tier)", seconds / tier.every
    waited = f"waited {format_time(held_up)}" if held_up else "did not yet have to wait"
    evidence = f"It takes {format_time(seconds)}, but the next is due after {format_time(gap)}. Training {waited}."
    if worst := _in_a_long_run(case, period):
        evidence += (
            f" Modelled for a long run, each save would block for {format_time(worst['checkpoint.blocked_time'])}."
        )
    title, stall = f"The {what} to {tier.name} falls behind", case.job_stall
    if stall and not stall.backlog:
        title += " in this run, but would keep up at the job's interval"
    return DrainBacklog(
        title,
        evidence,
        f"Leave at least {format_time(seconds)} between them{hint}, "
        f"or get {format_rate(case.metrics['checkpoint.bytes'] / gap)} of write bandwidth there.",
        saving=held_up / case.times.total,
        saving_in_job=stall.backlog if stall else None,
        worst_case=worst,
    )


def drain_backlog(case: Case) -> Finding | None:
    run, tiers = case.run, _saving(case).tiers
    asked = {span.number: span.start for span in run.spans(Role.BLOCKED)}
    saved = {span.number: span.end for span in run.spans(Role.SAVE)}
    # A late tier that falls behind holds up those before it, so it is the cause.
    for tier in reversed(tiers):
        due = asked if tier is tiers[0] else saved
        if _falls_behind(tier, run.spans(Role.SAVE, Role.DRAIN, place=tier.name), due):
            return _backlog(case, tier, due)
    return None


def starved_by_saves(case: Case) -> Finding | None:
    clash = interference(case.run) if case.starved else None
    if clash is None or clash.during < _MORE_WAITING * clash.otherwise:
        return None
    lost = clash.seconds_lost / case.times.total
    if lost < NOTABLE:
        return None
    return Finding(
        "checkpoint-interference",
        "Saving starves the loader",
        f"GPUs waited for data {clash.during:.0%} of the time around saves, and {clash.otherwise:.0%} otherwise.",
        "Save over another link or to a node-local tier, or raise `prefetch` to outlast a save.",
        case.waiting if lost > _MOST_OF_THE_WAITING * case.waiting else lost,
    )


@in_turn(Turn.TOO_SHORT)
def tier_not_reached(case: Case) -> Finding | None:
    for tier in _saving(case).tiers:
        if f"tier.{tier.name}.write_time" not in case.metrics:
            evidence = f"It ended after {counted(case.times.steps, 'step')}, before any save to {tier.name} was due."
            return TooShort(TOO_SHORT, evidence, "Lower `every`, or run longer.", fixed_severity="warning")
    return None


def rules(keys: CheckpointKeys) -> tuple[Rule, ...]:
    def read_amplification(case: Case) -> Finding | None:
        factors = {
            tier.name: case.metrics.get(f"tier.{tier.name}.read_amplification", 0.0) for tier in _saving(case).tiers
        }
        worst = max(factors, key=factors.__getitem__)
        if keys.library is None or factors[worst] < AMPLIFIED:
            return None
        at_this_size = "" if keys.scale == 1 else " At full size the factor may differ."
        source = f" from {worst}" if len(factors) > 1 else ""
        return Finding(
            "read-amplification",
            f"A restore{source} fetches {factors[worst]:.1f} bytes for each one that it needs",
            f"It took {case.run.shown(f'tier.{worst}.restore_time')}.{at_this_size}",
            keys.library.against_amplification(),
        )

    return drain_backlog, starved_by_saves, read_amplification, tier_not_reached


def _remedy(case: Case, keys: CheckpointKeys, prefix: str) -> str:
    tiers = _saving(case).tiers
    found = mounts.advice(case.run.targets.get(tiers[0].name), shared_file=keys.layout != "per-gpu")
    in_job = case.job.saves.tiers[0] if case.job and case.job.saves else None
    if in_job and in_job.planning > in_job.write:
        found.append(
            f"At the job's size, planning takes most of a save ({format_time(in_job.planning)}, modelled): "
            "let the library cache its plans, or save fewer and larger tensors."
        )
    if keys.layout == "rank-zero" and case.run.gpus > 1:
        found.append(f"Let every GPU write its own shard (`{prefix}layout: per-gpu`).")
    # The best interval already weighs a save against the work that a failure takes.
    is_at_best = case.job is not None and case.job.interval is not None and not case.job.facts.spec.interval
    less_often = "get faster storage" if is_at_best else "save less often"
    if keys.mode == "async":
        slower = ", and the steps that a save slows" if keys.background_slowdown else ""
        what = f"What is left is the modelled copy to host memory{slower}."
        found.append(what if is_at_best else f"Save less often. {what}")
    else:
        faster_tier = ", put a node-local tier in front" if len(tiers) == 1 and tiers[0].survives_node_loss else ""
        found.append(f"Save in the background (`{prefix}mode: async`){faster_tier}, or {less_often}.")
    return " ".join(found)


def advice(finding: Finding, case: Case, saves: Saves, prefix: str = "") -> Finding:
    """`prefix` stands before the checkpoint's keys in `--set`."""
    if not isinstance(finding, SavingStall):
        return finding
    metrics, first = case.metrics, _saving(case).tiers[0]
    evidence = (
        f"Each save of {format_size(metrics['checkpoint.bytes'])} blocked for "
        f"{format_time(metrics['checkpoint.blocked_time'])} "
        f"per {format_time(case.times.compute / metrics['checkpoint.count'])} of compute, and was written at "
        f"{format_rate(metrics.get(f'tier.{first.name}.write_throughput', 0))}."
    )
    if saves.keys.code:
        verdict = Evidence(case.run, case.run.spans(Role.SAVE)[0]).verdict()
        is_blocking = _saving(case).staging_time is None
        way = "Return a future, so that the save goes on in the background." if is_blocking else "Save less often."
        return replace(finding, evidence=f"{evidence} {verdict}", remedy=f"{verdict.remedy} {way}")
    return replace(
        finding,
        evidence=f"{evidence} {what_limits_saves(case)}".strip(),
        remedy=_remedy(case, saves.keys, prefix),
        probes=[*finding.probes, *remedies.wanted_probes(case, saves)],
    )


def _offer_background_saves(finding: Finding, case: Case, of_run: Saves, prefix: str) -> None:
    saves, saving, times, keys = case.run.spans(Role.SAVE), _saving(case), case.times, of_run.keys
    if not saves:
        return
    # Beside a loader, a background save may take the reads' bandwidth, and no run without one shows how much.
    places, first = case.run.targets, saving.tiers[0].name
    if case.pace and not {"target", first} <= places.keys():
        return
    if case.pace and places["target"].url == places[first].url:
        return
    between = (times.compute + times.waiting) / len(saves)
    beside_steps = (max(keys.background_slowdown * save.seconds, save.seconds - between) for save in saves[:-1])
    lost = len(saves) * of_run.longest_staging + sum(beside_steps)
    utilization = times.compute / (times.compute + times.waiting + lost)
    if utilization - case.metrics["gpu.utilization"] >= NOTABLE and not case.has_named(DrainBacklog):
        finding.change = SettingChange(set={f"{prefix}mode": "async"}, utilization=utilization, measured=False)
        finding.remedy += " The figure for that assumes that a save takes as long in the background."


def offer_change(case: Case, saves: Saves, prefix: str = "") -> None:
    """One that a probe has tried comes before one that is modelled."""
    finding = next(iter(case.findings_of(SavingStall)), None)
    if finding is None or saves.keys.mode == "async" or saves.keys.code:
        return
    remedies.offer_tried_change(finding, case, saves, prefix)
    if finding.change is None:
        _offer_background_saves(finding, case, saves, prefix)
