"""`iobench needs`: from patterns with `job:` to what the job needs, and to a contract that asks for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from iobench.analysis.job.facts import DescribesJob, facts_of
from iobench.analysis.job.needs import NamedNeed, Need, need_of, totals
from iobench.analysis.job.spec import Goal
from iobench.analysis.metrics.catalogue import NEEDS
from iobench.base.errors import InputError, one_a_line
from iobench.base.units import counted
from iobench.commands.given import Given
from iobench.commands.new_file import write_file
from iobench.commands.plan import built
from iobench.config.contracts import TRIAL_GPUS, load_contract
from iobench.config.writing import Keys, keys_of, to_yaml
from iobench.patterns.abilities import StatesNeeds
from iobench.patterns.composite import Composite
from iobench.patterns.pattern import BasePattern
from iobench.results.workload import Workload
from iobench.runner.planning import make_plan, requirements_of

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
    need: NamedNeed


def _check(pattern: BasePattern, workload: Workload) -> None:
    if isinstance(pattern, Composite):
        raise InputError(f"{pattern.name}: each of its {pattern.members_key} has its own need. Give one's pattern")
    if not isinstance(pattern, DescribesJob):
        raise InputError(
            f"{pattern.name}: no need follows from {pattern.pattern}. Give a pattern with a loader, saves or a load"
        )
    if workload.code:
        raise InputError(
            f"{pattern.name}: only a run shows what your code needs. Use `iobench run --code`, or remove `code` and "
            "describe the job with a `library`"
        )
    if pattern.job is None:
        raise InputError(f"{pattern.name}: there is no `job:`. Add one, as with --set job.gpus=1024")
    if workload.loader and not workload.loader.step_time:
        raise InputError(f"{pattern.name}: steps that take no time can never be fed. Set step_time to the job's")


def _need(pattern: BasePattern, flags: dict[str, Any]) -> NamedNeed:
    """`flags` has keys of `job.goal`. One that is None stays as the pattern has it."""
    plan = make_plan(pattern)
    _check(pattern, plan.workload)
    assert pattern.job
    goal = (pattern.job.goal or Goal()).model_copy(update={key: value for key, value in flags.items() if value})
    job = pattern.job.model_copy(update={"goal": goal})
    need = need_of(facts_of(pattern, job, pattern.gpus), requirements_of(pattern))
    if need.problem:
        raise InputError(f"{pattern.name}: {need.problem}")
    is_on_folders = all(place.target.scheme == "file" for place in pattern.named_targets().values())
    return NamedNeed(pattern.name, need, is_on_folders, plan.assumptions)


def _job_keys(need: Need) -> Keys:
    """What a trial of any size must be told, so that its result has the same needs."""
    keys: Keys = {"gpus": need.facts.gpus, "goal": need.goal.model_dump(exclude_defaults=True)}
    is_the_patterns = need.facts.dataset_bytes and not need.facts.load and not need.facts.spec.dataset_size
    return keys | {"dataset_size": need.facts.dataset_bytes} if is_the_patterns else keys


def _tests(part: Part, gpus: int | None, is_named: bool) -> list[Keys]:
    pattern, need = part.pattern, part.need.need
    gpus = gpus or pattern.gpus
    if gpus > need.facts.gpus:
        raise InputError(f"--gpus: the job has only {counted(need.facts.gpus, 'GPU')}. Give fewer, or raise job.gpus")
    keys = {key: value for key, value in keys_of(pattern, part.written, False).items() if key not in _NOT_CARRIED_OVER}
    keys |= {"gpus": gpus, "job": keys["job"] | _job_keys(need)}
    tests = pattern.need_tests(keys, gpus, need) if isinstance(pattern, StatesNeeds) else []
    if not tests:
        raise InputError(f"{pattern.name}: iobench cannot write a contract for {pattern.pattern}. Leave out --out")
    return [
        {
            "name": f"{pattern.name}: {test.title}" if is_named else test.title,
            "description": test.description,
            "run": test.run,
            "require": test.require,
        }
        for test in tests
    ]


def _description(needs: Sequence[NamedNeed]) -> str:
    amounts = (f"{NEEDS[name].title}: {NEEDS[name].format(value)}." for name, value in totals(needs).items())
    sizes = " and ".join(dict.fromkeys(counted(one.need.facts.gpus, "GPU") for one in needs))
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
        raise InputError(one_a_line(["a trial of that size cannot run. Try another --gpus", str(error)])) from None
    return contract


def needs(
    patterns: Sequence[Given], goal: dict[str, Any], inspect: bool, gpus: int | None = None, out: str | None = None
) -> list[NamedNeed]:
    """With `out`, that new file gets the contract for a trial on `gpus`."""
    parts = []
    for given in patterns:
        pattern = built(source := given.pattern(), inspect)
        parts.append(Part(pattern, source.written_out().data, _need(pattern, goal)))
    if out is not None:
        write_file(out, to_yaml(contract_for(parts, gpus), "What the job needs from its storage, with no margin"))
    return [part.need for part in parts]
