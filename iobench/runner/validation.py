"""`iobench validate`: runs each test of a contract, repeats included, and judges its clauses."""

from statistics import median

from iobench.analysis.checks import judge_repeats
from iobench.base.errors import InputError
from iobench.config.contracts import Contract, Test
from iobench.patterns.registry import definitions_for
from iobench.results.parts import Check
from iobench.results.result import Result
from iobench.results.summary import ContractSummary, Repeat, RunSummary, TestSummary, medians_by_test
from iobench.runner import output, planning
from iobench.runner.session import Session, end_with

# A test's runs, by the names of their folders.
Runs = dict[str, RunSummary]


async def validate_contract(session: Session, contract: Contract, out: str | None) -> Result | None:
    hosts = session.hosts
    for test in contract.tests:
        planning.make_plan(test.pattern)
        test.pattern.check_hosts(min(test.pattern.hosts or hosts.size, len(set(hosts.names))))
    await session.open_folder(ContractSummary, contract.name, out)
    runs_by_test: list[Runs] = [{} for _ in contract.tests]
    for index, test in enumerate(contract.tests):
        for repeat in range(contract.repeats):
            if await hosts.has_stopped():
                break
            session.progress.note(f"Test {index + 1} of {len(contract.tests)}, run {repeat + 1}: {test.name}")
            # One set of probes explains a stall as well as three.
            pattern = test.pattern.model_copy(update={"probes": test.pattern.probes and repeat == 0})
            inner = f"{index + 1:02d}-{output.slug(test.name)}-{repeat + 1}"
            if run := await session.run(pattern, test.notes, inner):
                runs_by_test[index][inner] = run
    if isinstance(hosts.reason, InputError) and not any(runs_by_test):
        return await session.finish(None)
    return await session.finish(_summary(session, contract, runs_by_test))


def _checks(test: Test, runs: Runs, repeats: int) -> list[Check]:
    found = []
    for name, text in test.pattern.require.items():
        of_repeats = [check for run in runs.values() for check in run.checks if check.metric == name]
        found.append(judge_repeats(name, text, of_repeats, repeats).model_copy(update={"test": test.name}))
    return found


def _test_summary(test: Test, runs: Runs) -> TestSummary:
    finished = [run.metrics for run in runs.values() if run.is_complete]
    in_all = [name for name in finished[0] if all(name in metrics for metrics in finished)] if finished else []
    return TestSummary(
        name=test.name,
        description=test.description,
        pattern=test.pattern.model_dump(mode="json", exclude_none=True),
        metrics={name: median(metrics[name] for metrics in finished) for name in in_all},
        findings=next((run.findings for run in runs.values() if run.findings), []),
        assumptions=next((run.assumptions for run in runs.values()), []),
        runs=[Repeat(folder=folder, status=run.status, metrics=run.metrics) for folder, run in runs.items()],
    )


def _summary(session: Session, contract: Contract, runs_by_test: list[Runs]) -> ContractSummary:
    summary = ContractSummary(
        name=contract.name,
        status="complete",
        description=contract.description,
        repeats=contract.repeats,
        **session.provenance,
    )
    for test, runs in zip(contract.tests, runs_by_test, strict=True):
        summary.tests.append(_test_summary(test, runs))
        summary.checks += _checks(test, runs, contract.repeats)
        summary.definitions |= definitions_for(test.pattern, test.pattern.require)
    summary.metrics = medians_by_test(summary.tests)
    every_run = [run for runs in runs_by_test for run in runs.values()]
    output.gather_from(every_run, summary)
    if sum(run.is_complete for run in every_run) < len(contract.tests) * contract.repeats:
        end_with(summary, session.hosts.reason)
    return summary
