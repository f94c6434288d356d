"""A contract's runs so far, and the summary that they make."""

from collections.abc import Iterator, Sequence
from statistics import median

from iobench.analysis.checks import judge_repeats
from iobench.analysis.job.guarantees import side_by_side
from iobench.analysis.job.joint_costs import joint_costs, median_costs
from iobench.analysis.repeats import findings_of_repeats
from iobench.base.errors import IobenchError
from iobench.config.contracts import Contract, Test
from iobench.patterns.registry import definitions_for
from iobench.results.costs import JobCosts
from iobench.results.parts import Check, Verdict
from iobench.results.summary import (
    ContractSummary,
    Repeat,
    RunSummary,
    TestSummary,
    medians_by_test,
)
from iobench.runner.output import files as output
from iobench.runner.output.provenance import Provenance
from iobench.runner.planning import PlannedRun
from iobench.runner.series.driver import Step
from iobench.runner.series.in_subfolders import SeriesInSubfolders

# A test's runs, by the names of their folders.
Runs = dict[str, RunSummary]
_WORST_FIRST: tuple[Verdict, ...] = ("fail", "inconclusive", "pass")


def folders_of(number: int, test: Test) -> list[str]:
    """One for each repeat."""
    return [f"{number:02d}-{output.slug(test.name)}-{repeat}" for repeat in range(1, test.repeats + 1)]


def _checks(test: Test, runs: Runs) -> list[Check]:
    found = []
    for name, text in test.pattern.require.items():
        of_repeats = [check for run in runs.values() for check in run.checks if check.metric == name]
        found.append(judge_repeats(name, text, of_repeats, test.repeats).model_copy(update={"test": test.name}))
    return found


def _repeat(folder: str, run: RunSummary) -> Repeat:
    verdict = min((check.verdict for check in run.checks), key=_WORST_FIRST.index, default=None)
    return Repeat(folder=folder, status=run.status, verdict=verdict, metrics=run.metrics)


def summary_of_test(name: str, runs: Runs) -> TestSummary:
    finished = [run for run in runs.values() if run.is_complete]
    in_all = [one for one in finished[0].metrics if all(one in run.metrics for run in finished)] if finished else []
    return TestSummary(
        name=name,
        pattern=next((run.pattern for run in runs.values()), None),
        headline=finished[0].headline if finished else [],
        metrics={metric: median(run.metrics[metric] for run in finished) for metric in in_all},
        findings=findings_of_repeats([run.findings for run in runs.values()]),
        costs=median_costs([run.costs.trusted for run in finished if run.costs]),
        assumptions=next((run.assumptions for run in runs.values()), []),
        runs=[_repeat(folder, run) for folder, run in runs.items()],
    )


class ContractRuns(SeriesInSubfolders):
    def __init__(self, contract: Contract, provenance: Provenance) -> None:
        super().__init__(provenance)
        self.contract = contract
        # The names of the tests that the result leaves out.
        self.skipped: list[str] = []
        # By name, the tests that this command is to run.
        self.due: dict[str, PlannedRun] = {}

    def choose(self, only: Sequence[str]) -> None:
        """Plan the tests that `only` names, or all. One that has begun stays in the result, with any failure."""
        chosen = {test.name for test in self.contract.named(only)}
        for number, test in enumerate(self.contract.tests, 1):
            if only and test.name not in chosen:
                has_begun = test.name in self.errors or self.runs.keys() & folders_of(number, test)
                self.skipped += [] if has_begun else [test.name]
            else:
                self.due[test.name] = PlannedRun.of(test.pattern, test.notes)

    def all_steps(self) -> Iterator[Step]:
        for number, test in self.tests:
            if (planned := self.due.get(test.name)) is None:
                continue
            # One set of probes explains a stall as well as three.
            without_probes = planned._replace(pattern=test.pattern.model_copy(update={"probes": False}))
            folders = folders_of(number, test)
            for repeat, folder in enumerate(folders, 1):
                if first := self.runs.get(folders[0]):
                    without_probes = without_probes._replace(probed=first.probed_storage)
                title = f"Test {number} of {len(self.contract.tests)}, run {repeat}: {test.name}"
                yield Step(test.name, title, folder, planned if repeat == 1 else without_probes)

    @property
    def tests(self) -> list[tuple[int, Test]]:
        """Those that are not left out, with their numbers."""
        return [(number, test) for number, test in enumerate(self.contract.tests, 1) if test.name not in self.skipped]

    @property
    def is_whole(self) -> bool:
        folders = (folder for number, test in self.tests for folder in folders_of(number, test))
        return all(map(self.has_finished, folders))

    def _costs(self, tests: list[TestSummary]) -> JobCosts | None:
        known = [test.costs for test in tests if test.costs]
        joint, guarantees = joint_costs(known), [costs.guarantee for costs in known if costs.guarantee]
        if joint and guarantees and self.contract.trial_gpus:
            # `iobench needs` wrote a test for each part of the job, and the parts run side by side.
            return joint.model_copy(update={"guarantee": side_by_side(guarantees)})
        return joint

    def summary(self, reason: IobenchError | None) -> ContractSummary:
        contract = self.contract
        summary = ContractSummary(
            name=contract.name,
            status="failed",
            description=contract.description,
            repeats=contract.repeats,
            assumptions=contract.cautions,
            skipped=self.skipped,
            resumed=self.resumed,
            resolved=self.resolved,
            earlier_attempts=self.earlier_attempts,
            **self.provenance,
        )
        for number, test in self.tests:
            runs = {folder: self.runs[folder] for folder in folders_of(number, test) if folder in self.runs}
            found = summary_of_test(test.name, runs)
            found.description, found.error = test.description, self.errors.get(test.name)
            found.pattern = test.pattern.model_dump(mode="json", exclude_none=True)
            summary.tests.append(found)
            summary.checks += _checks(test, runs)
            summary.definitions |= definitions_for(test.pattern, test.pattern.require)
        summary.metrics = medians_by_test(summary.tests)
        if self.is_whole:
            summary.costs = self._costs(summary.tests)
        if summary.costs and summary.costs.guarantee:
            summary.metrics |= summary.costs.guarantee.metrics
        self.add_what_runs_share(summary)
        summary.end_with(reason)
        return summary
