"""`iobench needs`: from patterns with `job:` to what the job needs, and to a contract that asks for it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from iobench.analysis.job.needs import DEFINITIONS, Need, ReadNeed, Unreachable, read_need, save_need, totals
from iobench.analysis.job.sample import size_of_job
from iobench.base.errors import InputError
from iobench.base.units import counted
from iobench.commands.given import Given
from iobench.commands.needs.rehearsal import burst_factor
from iobench.commands.new_file import write_file
from iobench.commands.plan import built
from iobench.config.contracts import TRIAL_GPUS, load_contract
from iobench.config.writing import Keys, keys_of, to_yaml
from iobench.patterns.abilities import HasLoader, StatesNeeds
from iobench.patterns.composite import Composite
from iobench.patterns.pattern import BasePattern
from iobench.results.workload import Workload
from iobench.runner.planning import goal_of, make_plan

# One run cannot tell a slow provider from a slow moment.
_REPEATS = 3
# The contract's tests have their own.
_NOT_CARRIED_OVER = ("name", "description", "require")


@dataclass(frozen=True)
class Part:
    """One of the job's patterns."""

    pattern: BasePattern
    # Its keys as the user typed them.
    written: Keys
    need: Need


def _check(pattern: BasePattern, workload: Workload) -> None:
    if isinstance(pattern, Composite):
        raise InputError(f"{pattern.name}: each of its {pattern.members_key} has its own need; give one's pattern")
    if workload.loader is None and workload.saving is None:
        raise InputError(
            f"{pattern.name}: no need follows from {pattern.pattern}; give a pattern with a loader or saves"
        )
    if pattern.job is None:
        raise InputError(f"{pattern.name}: there is no `job:`; add one, as with --set job.gpus=1024")
    if workload.loader and not workload.loader.step_time:
        raise InputError(f"{pattern.name}: steps that take no time can never be fed; set step_time to the job's")
    if workload.loader and not workload.loader.batch_bytes:
        raise InputError(f"{pattern.name}: an existing dataset's demand is known only after a look; add --inspect")


def _with_bursts(pattern: BasePattern, need: ReadNeed) -> ReadNeed:
    rehearsal = pattern.rehearsal(need.loader) if isinstance(pattern, HasLoader) else None
    if rehearsal is None:
        return need
    return replace(need, burst_factor=burst_factor(rehearsal, need.mean_rate / need.job_gpus, need.utilization))


def need_of(pattern: BasePattern, given: dict[str, Any]) -> Need:
    """`given` has fields of a Goal. One that is None follows the pattern's `require`, or else is the usual one."""
    plan = make_plan(pattern)
    _check(pattern, plan.workload)
    goal = goal_of(pattern)._replace(**{key: value for key, value in given.items() if value is not None})
    job, loader, saving = pattern.job, plan.workload.loader, plan.workload.saving
    assert job
    job_gpus = size_of_job(job, saving, pattern.gpus)
    if job_gpus < pattern.gpus:
        raise InputError(f"{pattern.name}: gpus is more than the job's {job_gpus:,}; lower it, or raise job.gpus")
    try:
        reads = _with_bursts(pattern, read_need(loader, job_gpus, goal.utilization)) if loader else None
        saves = save_need(job, job_gpus, saving, goal) if saving else None
    except Unreachable as reason:
        raise InputError(f"{pattern.name}: {reason}") from None
    is_on_folders = all(place.target.scheme == "file" for place in pattern.named_targets().values())
    dataset_bytes = plan.metrics.get("dataset.bytes", 0.0)
    return Need(pattern.name, job_gpus, goal, reads, saves, dataset_bytes, is_on_folders, plan.assumptions)


def _tests(part: Part, gpus: int | None, is_named: bool) -> list[Keys]:
    pattern, need = part.pattern, part.need
    gpus = gpus or pattern.gpus
    if gpus > need.job_gpus:
        raise InputError(f"--gpus: the job has only {counted(need.job_gpus, 'GPU')}; give fewer, or raise job.gpus")
    keys = {key: value for key, value in keys_of(pattern, part.written, False).items() if key not in _NOT_CARRIED_OVER}
    keys |= {"gpus": gpus, "job": keys["job"] | {"gpus": need.job_gpus}}
    tests = pattern.need_tests(keys, gpus, need) if isinstance(pattern, StatesNeeds) else []
    if not tests:
        raise InputError(f"{pattern.name}: iobench cannot write a contract for {pattern.pattern}; leave out --out")
    return [
        {
            "name": f"{pattern.name}: {test.title}" if is_named else test.title,
            "description": test.description,
            "run": test.run,
            "require": test.require,
        }
        for test in tests
    ]


def _description(needs: Sequence[Need]) -> str:
    amounts = (
        f"{DEFINITIONS[name].title}: {DEFINITIONS[name].format(value)}." for name, value in totals(needs).items()
    )
    sizes = " and ".join(dict.fromkeys(counted(need.job_gpus, "GPU") for need in needs))
    return f"The tests ask for the trial's share of these totals, which the job needs on {sizes}. {' '.join(amounts)}"


def contract_for(parts: Sequence[Part], gpus: int | None) -> Keys:
    """For a trial on `gpus`, or else on each pattern's own."""
    tests = [test for part in parts for test in _tests(part, gpus, is_named=len(parts) > 1)]
    contract = {
        "contract": f"Storage for {' and '.join(part.pattern.name for part in parts)}",
        "description": _description([part.need for part in parts]),
        "repeats": _REPEATS,
        "tests": tests,
        TRIAL_GPUS: [test["run"]["gpus"] for test in tests],
    }
    try:
        for test in load_contract(contract).tests:
            make_plan(test.pattern)
    except InputError as error:
        raise InputError(f"a trial of that size cannot run ({error}); try another --gpus") from None
    return contract


def needs(
    patterns: Sequence[Given], goal: dict[str, Any], inspect: bool, gpus: int | None = None, out: str | None = None
) -> list[Need]:
    """With `out`, that new file gets the contract for a trial on `gpus`."""
    parts = []
    for given in patterns:
        pattern = built(source := given.pattern(), inspect)
        parts.append(Part(pattern, source.written_out().data, need_of(pattern, goal)))
    if out is not None:
        write_file(out, to_yaml(contract_for(parts, gpus), "What the job needs from its storage, with no margin"))
    return [part.need for part in parts]
