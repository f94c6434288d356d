"""The four answers that a report opens with: are the GPUs fed, what does it cost, why, and what next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from iobench.analysis.checks import Requirement, judge, parse_requirement
from iobench.analysis.diagnosis.finding import WARNING
from iobench.analysis.diagnosis.kinds import ClientBound
from iobench.analysis.headline import AT_LEAST_BUSY
from iobench.analysis.job.needs import USUAL_UTILIZATION
from iobench.analysis.job.trial import fed_share
from iobench.analysis.metrics.catalogue import Catalogue, warmth_label, warmths
from iobench.base.units import counted, format_money, format_number, format_share, format_time, sentence
from iobench.reports.outline.costs import HOURS_A_DAY
from iobench.reports.outline.designs import best_design_text
from iobench.reports.verdict import change_text
from iobench.results.costs import JobCosts
from iobench.results.document import Answer, Grade, Tone
from iobench.results.parts import Check, ReportedFinding
from iobench.results.summary import ContractSummary, MeasuredSummary, RunSummary, Summary, TestSummary

_FED, _RESULT, _COST, _WHY, _NEXT = "GPUs fed", "Result", "Cost", "Why", "Next"
_UTILIZATION, _LOST = "gpu.utilization", "job.lost_cost_per_day"
_NOT_KNOWN = "Not known."
_WORDS: dict[str, tuple[str, Tone]] = {
    "pass": ("Yes.", "good"),
    "fail": ("No.", "bad"),
    "inconclusive": (_NOT_KNOWN, "doubt"),
}
_PRICING = "For money, give `job.gpus` and `job.price_per_gpu_hour`."


@dataclass
class _Cause:
    finding: ReportedFinding
    grade: Grade
    # In a contract.
    test: str | None = None


def _grade(summary: Summary) -> Grade:
    runs_code = isinstance(summary, MeasuredSummary) and summary.workload.hides_requests
    return "real" if runs_code or summary.kind == "profile" else "imitated"


def _lowest_utilization(metrics: Mapping[str, float]) -> str:
    """Its name. Cold and warm epochs are never blended, so the worse of them answers."""
    return min((prefix + _UTILIZATION for prefix in warmths(metrics)), key=lambda name: metrics.get(name, 1.0))


def _judged(summary: MeasuredSummary) -> Check:
    """By the user's own clause, or else as one that asks for the usual goal would be."""
    name = _lowest_utilization(summary.metrics)
    if own := next((check for check in summary.checks if check.metric == name), None):
        return own
    goal = parse_requirement(name, f">= {USUAL_UTILIZATION}", Catalogue())
    check = judge(goal, summary)
    unpaused = summary.metrics[name] + summary.metrics.get("client.paused_share", 0.0)
    if check.verdict == "fail" and goal.holds(unpaused):
        check.verdict, check.reason = "inconclusive", "iobench itself stood still"
    if check.verdict == "fail" and AT_LEAST_BUSY in " ".join(summary.headline):
        check.verdict, check.reason = "inconclusive", "the GPU may have had queued work during the waits"
    return check


def _fed(summary: MeasuredSummary, check: Check, where: str = "") -> Answer:
    word, tone = _WORDS[check.verdict]
    fed = fed_share(summary.metrics) or 0.0
    if check.verdict == "fail" and fed >= USUAL_UTILIZATION > (check.value or 0.0) and check.metric == _UTILIZATION:
        word, tone = "Yes, but saves stop them.", "doubt"
    prefix = check.metric.removesuffix(_UTILIZATION)
    when = f" on {warmth_label(prefix).lower()} data" if prefix else ""
    doubt = f", but {check.reason}" if check.reason else ""
    text = f"They were busy {format_share(check.value or 0.0)} of the time{when}{where}{doubt}."
    return Answer(_FED, word, text, _grade(summary), tone)


def _doubt_about(name: str, summary: MeasuredSummary) -> str | None:
    """Why a clause that the figure just meets, or just misses, would be inconclusive."""
    metric, value = Catalogue.of(summary).get(name), summary.metrics[name]
    assert metric
    reasons = (judge(Requirement(name, metric, "", relation, value), summary).reason for relation in ("==", "<"))
    return next(filter(None, reasons), None)


def _main_sentence(summary: MeasuredSummary) -> str:
    """Each member has a line, and the one that lost most answers for all."""
    member = summary.findings[0].member if summary.findings else None
    own = [line for line in summary.headline if line.startswith(f"{member} ")]
    return " ".join((own or summary.headline)[:1])


def _is_mostly_staging(summary: MeasuredSummary, blocked: float) -> bool:
    """An imitated save in the background blocks for a copy that is a modelled wait."""
    saving = summary.workload.saving
    return saving is not None and summary.code is None and (saving.staging_time or 0.0) > blocked / 2


def _key_figure(summary: MeasuredSummary) -> Answer:
    """For a workload without steps: the first figure by which it is judged."""
    catalogue, metrics = Catalogue.of(summary), summary.metrics
    titles = {name: one.title for name, one in catalogue.own.items() if one.title and one.better and one.headline}
    for prefix in warmths(metrics):
        titles[f"{prefix}read.throughput"] = f"{warmth_label(prefix)} reads" if prefix else "Reads"
    titles["write.throughput"] = "Writes"
    name = next((name for name in titles if name in metrics), None)
    if name is None:
        return Answer(_RESULT, "", _main_sentence(summary), _grade(summary))
    whole = name.replace(".", ".full_size_", 1)
    if whole in metrics:
        lead = f"{titles[name]}: {catalogue.shown(whole, metrics[whole])}"
        return Answer(_RESULT, lead, "at the job's full size.", "modelled")
    lead = f"{titles[name]}: {catalogue.shown(name, metrics[name])}."
    doubt = _doubt_about(name, summary)
    grade = "modelled" if _is_mostly_staging(summary, metrics[name]) else _grade(summary)
    return Answer(_RESULT, lead, sentence(f"but {doubt}") if doubt else "", grade)


def is_held_back_by_iobench(findings: Sequence[ReportedFinding]) -> bool:
    """Whether the job's losses hold time that iobench itself lost, so that they are only upper bounds."""
    return any(one.id == ClientBound.id and _LOST.startswith(tuple(one.doubts)) for one in findings)


def _gpu_hours(share: float, gpus: int) -> str:
    return f"{format_number(HOURS_A_DAY * gpus * share)} GPU-hours a day"


def cost_answer(costs: JobCosts, interval: float | None = None) -> Answer:
    job = counted(costs.job_gpus, "GPU")
    if costs.lost_per_day is None:
        text = f"are lost on {job}. For money, give `job.price_per_gpu_hour`."
        return Answer(_COST, _gpu_hours(costs.scaled.lost, costs.job_gpus), text, "modelled")
    money = format_money(costs.lost_per_day, costs.gpu_currency)
    saving = f" that saves every {format_time(interval)}" if interval else ""
    return Answer(_COST, f"{money} a day", f"in lost GPU time, for a job of {job}{saving}.", "modelled")


def _cost(summary: Summary, findings: Sequence[ReportedFinding], has_gpu_time: bool) -> Answer:
    if has_gpu_time and is_held_back_by_iobench(findings):
        return Answer(_COST, _NOT_KNOWN, "Some of the lost time was the test's own, and that has no price.")
    if summary.costs:
        return cost_answer(summary.costs, summary.metrics.get("job.interval"))
    if stalls := summary.metrics.get("job.storage_cost_per_day"):
        # All that a result of iobench 0.1 knows of money.
        return Answer(_COST, f"{format_money(stalls)} a day", "in stalls.", "modelled")
    return Answer(_COST, _NOT_KNOWN, _PRICING if has_gpu_time else "No training steps or saves were timed.")


def _cost_of_a_profile(summary: MeasuredSummary, check: Check) -> Answer:
    gpus = summary.gpus or 1
    hours = _gpu_hours(1 - (check.value or 0.0), gpus)
    lead = f"At most {hours}" if check.reason else hours
    return Answer(_COST, lead, f"are lost on the job's {counted(gpus, 'GPU')}, at this pace.", "modelled")


def _main_cause(causes: Sequence[_Cause], doubted: Sequence[Check]) -> _Cause | None:
    """A finding that puts the answer in doubt comes before the costliest."""
    for cause in causes:
        finding = cause.finding
        names = [check.metric for check in doubted if check.test == cause.test]
        if names and (_UTILIZATION.startswith(tuple(finding.doubts)) or finding.worst_case.keys() & names):
            return cause
    telling = [cause for cause in causes if cause.finding.gpu_time_lost or cause.finding.severity != "info"]
    return min(telling, key=lambda cause: cause.finding.severity == "info", default=None)


def _why_and_next(cause: _Cause, has_gpu_time: bool) -> list[Answer]:
    finding = cause.finding
    where = f", in the test {cause.test}" if cause.test else ""
    why = Answer(_WHY, f"{finding.title}{where}.", "")
    if finding.gpu_time_lost:
        why.text = f"That takes {format_share(finding.gpu_time_lost)} of {'GPU' if has_gpu_time else 'the'} time."
        why.grade = "modelled" if finding.job_interval else cause.grade
    if finding.change is None:
        return [why, Answer(_NEXT, "", finding.remedy)]
    grade: Grade = cause.grade if finding.change.measured else "modelled"
    return [why, Answer(_NEXT, "", f"Run again: {change_text(finding, with_source=False)}", grade)]


def _why_failures(costs: JobCosts | None, cause: _Cause | None) -> Answer | None:
    """Lost work and restarts have no finding, but may be most of the cost."""
    share = (costs.scaled.lost_work or 0.0) + (costs.scaled.restarts or 0.0) if costs else 0.0
    if not share or (cause and (cause.finding.severity != "info" or cause.finding.gpu_time_lost >= share)):
        return None
    text = f"That takes {format_share(share)} of GPU time."
    return Answer(_WHY, "Failures undo work and force restarts.", text, "modelled")


def _missed(checks: Sequence[Check], catalogue: Catalogue, grade: Grade) -> list[Answer]:
    """For a clause that no finding accounts for."""
    check = next((check for check in checks if check.verdict != "pass"), None)
    if check is None:
        return []
    where = f" in the test {check.test}" if check.test else ""
    if check.reason:
        why = Answer(_WHY, f"`{check.metric}` could not be judged{where},", f"since {check.reason}.")
        return [why, Answer(_NEXT, "", "Remove that cause, and run again.")]
    value = catalogue.shown(check.metric, check.value)
    source = "modelled" if catalogue.source(check.metric) == "modelled" else grade
    why = Answer(_WHY, f"`{check.metric}` was {value}{where},", f"which misses {check.require}.", source)
    return [why, Answer(_NEXT, "", "Take this report to the storage's provider, or change the requirement.")]


def _next_if_sound(summary: Summary, has_steps: bool) -> str:
    costs = summary.costs
    if isinstance(summary, ContractSummary):
        return "Compare offers with `iobench rank`. Once you have signed, keep watch with `iobench nightly`."
    if costs and costs.job_gpus > costs.trial_gpus:
        return "Have the provider guarantee the whole job's totals. `iobench needs` writes them as a contract."
    if summary.kind == "profile":
        return "Change nothing in the storage or the loader."
    if not has_steps:
        return "To judge this figure, put the limit that you need under `require`."
    if _grade(summary) == "imitated":
        return "To confirm this, run your own loader with `--code`, or your job under `iobench profile`."
    return "To confirm this for the whole job, run on more GPUs and hosts."


def _reasons(summary: Summary, cause: _Cause | None, has_gpu_time: bool, has_steps: bool) -> list[Answer]:
    missed = _missed(summary.checks, Catalogue.of(summary), _grade(summary))
    is_serious = cause is not None and (cause.finding.severity != "info" or bool(cause.finding.doubts))
    if missed and not is_serious:
        return missed
    otherwise = Answer(_NEXT, "", _next_if_sound(summary, has_steps))
    if failures := _why_failures(summary.costs, cause):
        return [failures, otherwise]
    if cause:
        return _why_and_next(cause, has_gpu_time)
    if isinstance(summary, MeasuredSummary) and summary.analysis != "whole":
        return [Answer(_WHY, _NOT_KNOWN, "The analysis did not run in full."), otherwise]
    return [Answer(_WHY, "No bottleneck was found.", ""), otherwise]


def _of_a_blind_profile(summary: MeasuredSummary) -> list[Answer]:
    """Its first sentence says what was not seen, and any others what would show it."""
    reason, _, advice = " ".join(summary.headline[:1]).removeprefix("Inconclusive: ").partition(". ")
    return [
        Answer(_FED, _NOT_KNOWN, sentence(reason), tone="doubt"),
        Answer(_COST, _NOT_KNOWN, ""),
        Answer(_WHY, _NOT_KNOWN, ""),
        Answer(_NEXT, "", advice or "Run the job's loader under iobench with `--code`."),
    ]


def of_a_run(summary: MeasuredSummary) -> list[Answer]:
    is_profile, has_gpu_time = summary.kind == "profile", bool(summary.metrics.get(_UTILIZATION))
    if is_profile and not has_gpu_time:
        return _of_a_blind_profile(summary)
    check = _judged(summary) if is_profile or fed_share(summary.metrics) else None
    doubted = [check] if check and check.reason else []
    first = _fed(summary, check) if check else _key_figure(summary)
    grade = first.grade or _grade(summary)
    cause = _main_cause([_Cause(finding, grade) for finding in summary.findings], doubted)
    why, next_step = _reasons(summary, cause, has_gpu_time, check is not None)
    # A better design wins back more than one setting can, unless the storage itself is at fault.
    is_of_saves = cause is None or cause.finding.severity == "info" or cause.finding.id == "checkpoint-stall"
    if summary.goodput and is_of_saves and not doubted and (design := best_design_text(summary.goodput)):
        next_step = Answer(_NEXT, "", design, "modelled")
    cost = _cost(summary, summary.findings, has_gpu_time)
    if check and is_profile:
        cost = _cost_of_a_profile(summary, check)
    elif summary.members:
        cost.text = "Each job's own report has its cost."
    return [first, cost, why, next_step]


def _as_a_run(test: TestSummary, contract: ContractSummary) -> RunSummary:
    checks = [check for check in contract.checks if check.test == test.name]
    return RunSummary(name=test.name, status="complete", metrics=test.metrics, findings=test.findings, checks=checks)


def _grade_of_test(test: TestSummary) -> Grade:
    is_real = "code.utilization" in test.metrics or ("code.cpu_time" in test.metrics and "steps" not in test.metrics)
    return "real" if is_real else "imitated"


def of_a_contract(summary: ContractSummary, tally: str) -> list[Answer]:
    """The test that fed its GPUs worst answers for all, and a test that missed a clause gives the cause."""
    stepping = [test for test in summary.tests if fed_share(test.metrics) is not None]
    worst = min(stepping, key=lambda test: test.metrics[_lowest_utilization(test.metrics)], default=None)
    first, doubted = Answer(_RESULT, tally, "", "real" if summary.code else "imitated"), []
    if worst:
        run = _as_a_run(worst, summary)
        check = _judged(run).model_copy(update={"test": worst.name})
        first = _fed(run, check, f" in the test {worst.name}" * (len(stepping) > 1))
        first.grade, doubted = _grade_of_test(worst), [check] * bool(check.reason)
    missing = {check.test for check in summary.checks if check.verdict != "pass"}
    judged = missing or {check.test for check in summary.checks}
    tests = [test for test in summary.tests if test.name in judged] or summary.tests
    causes = [_Cause(finding, _grade_of_test(test), test.name) for test in tests for finding in test.findings]
    causes.sort(key=lambda cause: (cause.test != (worst and worst.name), -cause.finding.gpu_time_lost))
    cause = _main_cause(causes, doubted)
    has_gpu_time = any(test.metrics.get(_UTILIZATION) for test in summary.tests)
    is_of_steps = cause is not None and any(test.name == cause.test for test in stepping)
    cost = _cost(summary, priced_findings(summary), has_gpu_time)
    return [first, cost, *_reasons(summary, cause, is_of_steps, bool(stepping))]


def priced_findings(summary: ContractSummary) -> list[ReportedFinding]:
    return [finding for test in summary.tests if test.costs for finding in test.findings]


def growth_note(costs: JobCosts | None) -> list[str]:
    """What the cost of a larger job rests on. Its bounds stand further down."""
    if costs is None or costs.job_gpus <= costs.trial_gpus:
        return []
    note = f"The cost assumes that the storage grows from {counted(costs.trial_gpus, 'GPU')} to {costs.job_gpus:,}."
    is_short = costs.unscaled is not None and costs.unscaled.lost - costs.scaled.lost >= WARNING
    return [f"{note} As it is today, it cannot serve that many." if is_short else note]
