"""The four answers that a report opens with: are the GPUs fed, what does it cost, why, and what next."""

from iobench.analysis.diagnosis.kinds import ClientBound, SavingStall
from iobench.analysis.job.own_time import is_held_back
from iobench.analysis.job.trial import fed_share
from iobench.base.units import sentence
from iobench.reports.outline.answers import cost, reasons
from iobench.reports.outline.answers.fed import FED, UTILIZATION, Feeding, feeding, has_shrunk_steps
from iobench.reports.outline.answers.key_figure import RESULT, key_figure
from iobench.reports.outline.answers.reasons import NEXT, WHY, Cause
from iobench.reports.outline.designs import best_design_text
from iobench.reports.verdict import is_inconclusive_profile
from iobench.results.document import NOT_KNOWN, Answer, Grade
from iobench.results.summary import ContractSummary, MeasuredSummary, RunSummary, TestSummary


def _of_a_blind_profile(summary: MeasuredSummary) -> list[Answer]:
    """Its first sentence says what was not seen, and any others what would show it."""
    reason, _, advice = " ".join(summary.headline[:1]).removeprefix("Inconclusive: ").partition(". ")
    return [
        Answer(FED, NOT_KNOWN, sentence(reason), tone="doubt"),
        Answer(cost.COST, NOT_KNOWN, ""),
        Answer(WHY, NOT_KNOWN, ""),
        Answer(NEXT, "", advice or "Run the job's loader under iobench with `--code`."),
    ]


def _next_if_sound(summary: MeasuredSummary, grade: Grade, has_steps: bool) -> str:
    costs = summary.costs
    if summary.does_no_io:
        return "Give a real storage with `--target`."
    if summary.goodput and len(summary.goodput.designs) > 1 and summary.goodput.survives_node_loss and not has_steps:
        return "Keep this way to save. No other design is clearly better."
    if costs and costs.is_larger_than_trial:
        return "Have the provider guarantee the whole job's totals. `iobench needs` writes them as a contract."
    if summary.kind == "profile":
        return "Change nothing in the storage or the loader."
    if not has_steps:
        return "To judge this figure, put the limit that you need under `require`."
    if grade == "imitated":
        return "To confirm this, run your own loader with `--code`, or your job under `iobench profile`."
    return "To confirm this for the whole job, run on more GPUs and hosts."


def of_a_run(summary: MeasuredSummary) -> list[Answer]:
    if is_inconclusive_profile(summary):
        return _of_a_blind_profile(summary)
    is_profile, has_gpu_time = summary.kind == "profile", bool(summary.metrics.get(UTILIZATION))
    grade: Grade = "real" if is_profile or summary.workload.hides_requests else "imitated"
    fed = feeding(summary) if is_profile or fed_share(summary.metrics) else None
    first = fed.answer(grade) if fed else key_figure(summary, grade)
    causes = [Cause(finding, first.grade or grade, has_gpu_time) for finding in summary.findings]
    is_in_doubt = fed is not None and fed.doubt is not None
    doubting = reasons.doubting_cause(causes) if is_in_doubt else None
    cause = doubting or reasons.main_cause(causes)
    why, next_step = reasons.why_and_next(summary, cause, grade, _next_if_sound(summary, grade, fed is not None))
    # A better design wins back more than one setting can, unless the storage itself is at fault.
    is_of_saves = cause is None or not cause.is_serious or cause.finding.id == SavingStall.id
    if summary.goodput and is_of_saves and not is_in_doubt and (design := best_design_text(summary.goodput)):
        next_step = Answer(NEXT, "", design, "modelled")
    if fed and is_profile:
        return [first, cost.of_a_profile(summary.gpus or 1, fed), why, next_step]
    is_flattered = has_shrunk_steps(summary) or (doubting is not None and doubting.finding.id != ClientBound.id)
    if summary.costs and is_flattered:
        return [first, Answer(cost.COST, NOT_KNOWN, "The utilization that it rests on is in doubt."), why, next_step]
    unknown = "Each job's own report has its cost." if summary.members else cost.how_to_price(has_gpu_time)
    return [first, cost.of_a_result(summary, has_gpu_time and is_held_back(summary), unknown), why, next_step]


def _feeding_of(test: TestSummary, contract: ContractSummary) -> Feeding:
    checks = [check for check in contract.checks if check.test == test.name]
    run = RunSummary(name=test.name, status="complete", metrics=test.metrics, findings=test.findings, checks=checks)
    run.targets = contract.targets
    return feeding(run)


def _grade_of(test: TestSummary) -> Grade:
    """A test keeps no workload, so its metrics must tell whether the user's code did the main work."""
    is_real = "code.utilization" in test.metrics or ("code.cpu_time" in test.metrics and "steps" not in test.metrics)
    return "real" if is_real else "imitated"


def _causes_in(tests: list[TestSummary]) -> list[Cause]:
    return [
        Cause(finding, _grade_of(test), UTILIZATION in test.metrics, test.name)
        for test in tests
        for finding in test.findings
    ]


def _cause_in_a_contract(summary: ContractSummary, worst: TestSummary | None, fed: Feeding | None) -> Cause | None:
    """That of the test whose GPUs were not fed, or else of those that missed a clause, or else of any with one."""
    if worst and fed and fed.state != "fed":
        own = _causes_in([worst])
        if cause := (fed.doubt and reasons.doubting_cause(own)) or reasons.main_cause(own):
            return cause
    missed = {check.test for check in summary.checks if check.verdict != "pass"}
    names = missed or {check.test for check in summary.checks}
    causes = _causes_in([test for test in summary.tests if test.name in names] or summary.tests)
    return reasons.main_cause(sorted(causes, key=lambda cause: -cause.finding.gpu_time_lost))


def of_a_contract(summary: ContractSummary, tally: str) -> list[Answer]:
    """The test that fed its GPUs worst answers for all."""
    feedings = [(_feeding_of(test, summary), test) for test in summary.tests if fed_share(test.metrics)]
    fed, worst = min(feedings, key=lambda pair: pair[0].order, default=(None, None))
    grade: Grade = "real" if summary.code else "imitated"
    first = Answer(RESULT, tally, "", grade)
    if fed and worst:
        first = fed.answer(_grade_of(worst), worst.name if len(feedings) > 1 else None)
    unknown = cost.how_to_price(any(UTILIZATION in test.metrics for test in summary.tests))
    if any(test.costs for test in summary.tests):
        unknown = "The tests do not describe one and the same job."
    if_sound = "Keep this result, to set it against other offers with `iobench rank`, or against later runs."
    return [
        first,
        cost.of_a_result(summary, is_held_back(summary), unknown),
        *reasons.why_and_next(summary, _cause_in_a_contract(summary, worst, fed), grade, if_sound),
    ]
