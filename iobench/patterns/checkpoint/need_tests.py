"""The test that holds a provider to what the job's saves need."""

from typing import Any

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


def saves_test(saves: Saves, run: dict[str, Any], gpus: int, need: Need) -> NeedTest:
    """`run` has the keys of a `checkpoint` pattern that makes these saves."""
    assert need.saves and saves.job
    resized, job = _resized(saves, gpus), saves.job.model_copy(update={"gpus": need.job_gpus})
    trial = Saves(saves.keys.model_copy(update=resized), gpus, saves.tiers[0].target, "target", job)
    require = {} if trial.scale != 1 else {"job.goodput": f">= {100 * need.goal.goodput:.10g}%"}
    for tier, needed in zip(trial.tiers, need.saves.tiers, strict=True):
        restorers = trial.restorers(tier)
        restored = sum(trial.files.needed(Restorer(number, restorers, range(gpus))) for number in range(restorers))
        write_rate = sum(trial.files.sizes) / trial.scale / needed.write_time
        require[f"tier.{tier.name}.write_throughput"] = f">= {written_rate(write_rate)}"
        require[f"tier.{tier.name}.restore_throughput"] = (
            f">= {written_rate(restored / trial.scale / needed.restore_time)}"
        )
    run = {key: value for key, value in run.items() if key != "restore"} | resized
    description = f"{counted(gpus, 'GPU')} of the job save and restore, at their share of the total."
    if trial.is_gathered:
        description = "One GPU saves and restores for the whole job, so it needs the whole total."
    return NeedTest("Saves and restores", description, run, require)
