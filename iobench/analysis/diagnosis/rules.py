"""Runs the general rules and a workload's own, in their turns, and names what cost GPU time."""

import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import get_args

from iobench.analysis import findings as general_findings
from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.finding import Finding
from iobench.analysis.diagnosis.kinds import ClientBound
from iobench.analysis.guard import Guard
from iobench.analysis.hooks import (
    COMPARING_TURNS,
    DOUBTING_TURNS,
    TURNS_FOR_USERS_CODE,
    Advises,
    AnalysisHooks,
    OffersChanges,
    Rule,
    turn_of,
)
from iobench.analysis.job.trial import unpaused_share
from iobench.analysis.run import Run
from iobench.base.faults import blamed_on
from iobench.results.costs import JobCosts
from iobench.results.parts import ReportedFinding, Severity


@cache
def general_rules() -> list[Rule]:
    """Every function in `analysis/findings` that is marked with its turn."""
    names = (module.name for module in pkgutil.iter_modules(general_findings.__path__))
    modules = [import_module(f"{general_findings.__name__}.{name}") for name in names]
    return [value for module in modules for value in vars(module).values() if hasattr(value, "turn")]


@dataclass
class Diagnosis:
    case: Case
    # The costliest first.
    findings: list[Finding] = field(default_factory=list)
    # True if a rule failed that might have put the measurement in doubt.
    is_unchecked: bool = False

    @property
    def wanted_probes(self) -> set[str]:
        """The experiments that would test it."""
        notable = (finding for finding in self.findings if finding.severity != "info")
        return {name for finding in notable for name in finding.probes}


def reported(finding: Finding, case: Case, costs: JobCosts | None = None) -> ReportedFinding:
    """Its MFU and its money are parts of those that the job loses in all. iobench's own time has neither."""
    costs = None if isinstance(finding, ClientBound) else costs
    in_job = finding.lost if finding.is_for_the_job else finding.lost / unpaused_share(case.metrics)
    return ReportedFinding(
        id=finding.id,
        severity=finding.severity,
        title=finding.title,
        gpu_time_lost=finding.lost,
        job_interval=case.job_stall.interval if case.job_stall and finding.is_for_the_job else None,
        mfu_points_lost=costs.mfu_points(in_job) if costs else None,
        cost_per_day=costs.priced(in_job) if costs else None,
        evidence=finding.evidence,
        remedy=finding.remedy,
        doubts=list(finding.doubts),
        worst_case=dict(finding.worst_case),
        change=finding.change,
    )


def _apply(rule: Rule, case: Case, hooks: AnalysisHooks) -> list[Finding]:
    if rule in general_rules():
        # A general rule may give several, where it finds one limit behind another.
        found: Finding | list[Finding] | None = rule(case)
        several = [found] if isinstance(found, Finding) else found or []
        return [hooks.advise(one, case) for one in several] if isinstance(hooks, Advises) else several
    with blamed_on(hooks):
        finding = rule(case)
        if finding is None:
            return []
        if not isinstance(finding, Finding):
            raise TypeError(f"a rule gives a Finding or None, not {type(finding).__name__}")
        # What cannot be saved must show here, where it costs one finding.
        reported(finding, case)
    return [finding]


def diagnose(run: Run, hooks: AnalysisHooks, guard: Guard, first_rules: Sequence[Rule] = ()) -> Diagnosis:
    case, rules = Case(run), list(general_rules())
    if run.workload.hides_requests:
        rules = [rule for rule in rules if turn_of(rule) in TURNS_FOR_USERS_CODE]
    if run.workload.has_uneven_depth:
        rules = [rule for rule in rules if turn_of(rule) not in COMPARING_TURNS]
    diagnosis = Diagnosis(case)
    with guard.around("the pattern's own findings"), blamed_on(hooks):
        rules = [*first_rules, *hooks.own_rules(), *rules]
    for rule in sorted(rules, key=turn_of):
        problems_before = len(guard.problems)
        with guard.around(f"the rule {getattr(rule, '__name__', rule)}"):
            for finding in _apply(rule, case, hooks):
                case.claim(finding)
        if len(guard.problems) > problems_before and turn_of(rule) in DOUBTING_TURNS:
            diagnosis.is_unchecked = True
    if isinstance(hooks, OffersChanges):
        with guard.around("the settings that would help"):
            hooks.offer_changes(case)
    severities = get_args(Severity)
    diagnosis.findings = sorted(case.named, key=lambda finding: (-finding.lost, severities.index(finding.severity)))
    return diagnosis
