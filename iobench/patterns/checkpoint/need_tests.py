"""The test that holds a provider to what the job's saves need."""

from typing import Any

from iobench.analysis.job.facts import Transfer
from iobench.analysis.job.needs import Need
from iobench.base.units import counted, written_rate
from iobench.patterns.abilities import NeedTest
from iobench.patterns.checkpoint.files.base import Restorer
from iobench.patterns.checkpoint.saves import Saves


def _resized(saves: Saves, gpus: int) -> dict[str, int]:
    """The keys that count over all simulated GPUs, for so many of them."""
    keys, found = saves.keys, {}
    if keys.size and not saves.is_gathered:
        found["size"] = round(keys.size * gpus / saves.gpus)
    if keys.restore_gpus:
        found["restore_gpus"] = max(1, round(keys.restore_gpus * gpus / saves.gpus))
    return found if gpus != saves.gpus else {}


def _seconds(trial: Transfer, job: Transfer, rate: float, added_in_job: float) -> float:
    """The trial's time at this rate. As much of a library's own work shows in it as in the job's."""
    added = added_in_job * trial.own_time / job.own_time if job.own_time else 0.0
    return trial.bytes / rate + added + trial.planning


def saves_test(saves: Saves, run: dict[str, Any], gpus: int, need: Need) -> NeedTest:
    """`run` has the keys of a `checkpoint` pattern that makes these saves."""
    assert need.saves
    resized, job = _resized(saves, gpus), need.facts.spec.model_copy(update={"gpus": need.facts.gpus})
    trial = Saves(saves.keys.model_copy(update=resized), gpus, saves.tiers[0].target, "target", job)
    facts = trial.job_facts(job)
    assert facts.saves
    share = 1.0 if trial.is_gathered else gpus / facts.gpus
    require = {} if trial.scale != 1 else {"job.goodput": f">= {100 * (need.goal.goodput or 0):.10g}%"}
    for place, tier, needed in zip(trial.tiers, facts.saves.tiers, need.saves.tiers, strict=True):
        restorers = trial.restorers(place)
        restored = sum(trial.files.needed(Restorer(number, restorers, range(gpus))) for number in range(restorers))
        writing = _seconds(tier.trial.save, tier.job.save, share * needed.write_rate, needed.added[0])
        restoring = _seconds(tier.trial.restore, tier.job.restore, share * needed.restore_rate, needed.added[1])
        require[f"tier.{place.name}.write_throughput"] = f">= {written_rate(sum(trial.files.sizes) / writing)}"
        require[f"tier.{place.name}.restore_throughput"] = f">= {written_rate(restored / restoring)}"
    run = {key: value for key, value in run.items() if key != "restore"} | resized
    description = f"{counted(gpus, 'GPU')} of the job save and restore, at their share of the total."
    if trial.is_gathered:
        description = "One GPU saves and restores for the whole job, so it needs the whole total."
    return NeedTest("Saves and restores", description, run, require)
