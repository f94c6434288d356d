"""The last two answers: the main cause, and what to do about it."""

from collections.abc import Sequence
from dataclasses import dataclass

from iobench.analysis.metrics.catalogue import Catalogue, without_warmth
from iobench.base.units import LEAST_VISIBLE_SHARE, format_share
from iobench.reports.outline.answers.cost import loss_without_growth
from iobench.reports.outline.answers.fed import UTILIZATION
from iobench.reports.verdict import change_text
from iobench.results.costs import JobCosts
from iobench.results.document import NOT_KNOWN, Answer, Grade
from iobench.results.parts import Check, ReportedFinding
from iobench.results.summary import MeasuredSummary, Summary

WHY, NEXT = "Why", "Next"
# A finding that has this much of a loss stands for it.
_MOST_OF_IT = 0.9


@dataclass
class Cause:
    finding: ReportedFinding
    grade: Grade
    # False where its share is of the run's own time.
    is_of_gpu_time: bool
    # In a contract.
    test: str | None = None

    @property
    def is_serious(self) -> bool:
        return self.finding.severity != "info"


def doubting_cause(causes: Sequence[Cause]) -> Cause | None:
    """The first that puts the utilization in doubt."""
    for cause in causes:
        flatters = UTILIZATION in map(without_warmth, cause.finding.worst_case)
        if flatters or UTILIZATION.startswith(tuple(cause.finding.doubts)):
            return cause
    return None


def main_cause(causes: Sequence[Cause]) -> Cause | None:
    """`causes` has the costliest first."""
    serious = [cause for cause in causes if cause.is_serious]
    costly = [cause for cause in causes if cause.finding.gpu_time_lost]
    return next(iter(serious or costly), None)


def _of_a_cause(cause: Cause) -> list[Answer]:
    finding = cause.finding
    where = f", in the test {cause.test}" if cause.test else ""
    why = Answer(WHY, f"{finding.title}{where}.", "")
    if finding.gpu_time_lost:
        whole = "GPU time" if cause.is_of_gpu_time else "the time"
        why.text = f"That takes {format_share(finding.gpu_time_lost)} of {whole}."
        why.grade = "modelled" if finding.job_interval else cause.grade
    if finding.change is None:
        return [why, Answer(NEXT, "", finding.remedy)]
    grade: Grade = cause.grade if finding.change.measured else "modelled"
    return [why, Answer(NEXT, "", f"Run again: {change_text(finding, with_source=False)}", grade)]


def _largest_loss(costs: JobCosts | None, cause: Cause | None) -> Answer | None:
    """Failures have no finding, and nor have small stalls, but either may be most of the cost."""
    if costs is None or (cause and cause.is_serious):
        return None
    parts = costs.scaled
    shares = {
        "Failures undo work and force restarts.": (parts.lost_work or 0.0) + (parts.restarts or 0.0),
        "The GPUs wait for data now and then.": parts.stalls,
        "Saves block training.": parts.saves,
    }
    title, share = max(shares.items(), key=lambda pair: pair[1])
    if share < LEAST_VISIBLE_SHARE or (cause and cause.finding.gpu_time_lost >= _MOST_OF_IT * share):
        return None
    return Answer(WHY, title, f"That takes {format_share(share)} of GPU time.", "modelled")


def _no_cause(summary: Summary) -> Answer:
    if isinstance(summary, MeasuredSummary) and summary.analysis != "whole":
        return Answer(WHY, NOT_KNOWN, "The analysis did not run in full.")
    if lost := loss_without_growth(summary.costs):
        text = f"As it is, it would lose that job {format_share(lost)} of its GPU time."
        return Answer(WHY, "This storage feeds the trial, but not yet the whole job.", text, "modelled")
    return Answer(WHY, "No bottleneck was found.", "")


def _of_a_clause(check: Check, catalogue: Catalogue, grade: Grade) -> list[Answer]:
    where = f" in the test {check.test}" if check.test else ""
    if check.reason:
        why = Answer(WHY, f"`{check.metric}` could not be judged{where},", f"since {check.reason}.")
        return [why, Answer(NEXT, "", "Remove that cause, and run again.")]
    value = catalogue.shown(check.metric, check.value)
    source = "modelled" if catalogue.source(check.metric) == "modelled" else grade
    why = Answer(WHY, f"`{check.metric}` was {value}{where},", f"which misses {check.require}.", source)
    return [why, Answer(NEXT, "", "Take this report to the storage's provider, or change the requirement.")]


def why_and_next(summary: Summary, cause: Cause | None, grade: Grade, if_sound: str) -> list[Answer]:
    """`if_sound` is the next step where no finding or clause asks for one."""
    missed = next((check for check in summary.checks if check.verdict != "pass"), None)
    if missed and not (cause and (cause.is_serious or cause.finding.doubts)):
        return _of_a_clause(missed, Catalogue.of(summary), grade)
    if largest := _largest_loss(summary.costs, cause):
        return [largest, Answer(NEXT, "", if_sound)]
    return _of_a_cause(cause) if cause else [_no_cause(summary), Answer(NEXT, "", if_sound)]
