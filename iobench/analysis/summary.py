"""From a raw run to its summary: metrics, findings, verdicts, and what the report says of them."""

import math
from collections.abc import Sequence
from functools import cache
from numbers import Integral, Real

from pydantic import TypeAdapter

from iobench.analysis import members as of_members
from iobench.analysis.checks import judge, parse_requirement
from iobench.analysis.diagnosis.pauses import paused_metrics
from iobench.analysis.diagnosis.rules import diagnose, reported
from iobench.analysis.guard import Guard
from iobench.analysis.headline import NOTHING_MEASURED, general_headline, measured_anything
from iobench.analysis.hooks import AnalysesMembers, AnalysisHooks, Rule
from iobench.analysis.job.bill import bill_of, has_prices
from iobench.analysis.job.facts import facts_of
from iobench.analysis.job.figures import job_figures
from iobench.analysis.job.needs import need_of
from iobench.analysis.job.spec import JobSpec
from iobench.analysis.metrics import general
from iobench.analysis.metrics.catalogue import Catalogue
from iobench.analysis.run import Run
from iobench.base.faults import blamed_on
from iobench.results.document import ReportSection
from iobench.results.measured.measurement import Role
from iobench.results.measured.raw import RawRun
from iobench.results.summary import MeasuredSummary, RunSummary


def run_of(raw: RawRun) -> Run:
    summary = raw.summary
    job, catalogue = (summary.pattern or {}).get("job"), Catalogue(summary.definitions)
    required = (summary.pattern or {}).get("require", {})
    return Run(
        raw.measurement,
        raw.gpu_hosts,
        summary.workload,
        catalogue,
        raw.planned,
        {target.name or "": target for target in summary.targets},
        None if job is None else JobSpec.model_validate(job),
        {probe.name: probe for probe in summary.probes},
        sum(host.memory for host in summary.hosts),
        [parse_requirement(name, text, catalogue) for name, text in required.items()],
        (summary.pattern or {}).get("page_cache") != "keep",
        {host.name: host.network for host in summary.hosts if host.network},
        summary.probed_storage,
    )


def _checked_value(run: Run, name: str, value: object) -> float:
    if not run.catalogue.is_own(name):
        raise ValueError(f"own_metrics gave '{name}', which is not in metric_definitions")
    if not isinstance(value, Real) or not math.isfinite(value):
        raise ValueError(f"own_metrics gave {value!r} for '{name}', which is not a finite number")
    return int(value) if isinstance(value, Integral) else float(value)


def measure(run: Run, hooks: AnalysisHooks, guard: Guard) -> None:
    """Fill `run.metrics` with the general metrics and the workload's own."""
    run.metrics = general.general_metrics(run)
    with guard.around("the job's facts"):
        run.job_facts = facts_of(hooks, run.job, run.gpus, run.workload.code)
    with guard.around("iobench's own pauses"):
        run.metrics |= paused_metrics(run)
    with guard.around("the pattern's own metrics"), blamed_on(hooks):
        own = hooks.own_metrics(run)
        run.metrics |= {name: _checked_value(run, name, value) for name, value in own.items()}


@cache
def _sections() -> TypeAdapter[list[ReportSection]]:
    return TypeAdapter(list[ReportSection])


def present(summary: MeasuredSummary, run: Run, hooks: AnalysisHooks, guard: Guard) -> None:
    """Give the summary its headline and the workload's own sections, so that it renders without the workload."""
    if not (measured_anything(run.metrics) or (run.workload.code and (run.measurement.steps or run.spans(*Role)))):
        summary.headline = [NOTHING_MEASURED]
        return
    may_be_cached = bool(run.main_target and run.main_target.hidden_cache)
    summary.headline = general_headline(run.metrics, run.stepping_gpus, may_be_cached)
    with guard.around("the pattern's own headline"):
        summary.headline = hooks.own_headline(run, summary.headline)
    with guard.around("the pattern's own sections"), blamed_on(hooks):
        # The round trip shows now, and not when the summary is saved, whether they can be stored.
        stored = _sections().dump_python(list(hooks.own_sections(run)), warnings="error")
        summary.own_sections = _sections().validate_python(stored)


def _add_job(summary: MeasuredSummary, run: Run) -> None:
    facts, model = run.job_facts, run.job_model()
    if model is None:
        # The needs follow from the job alone, so even a run that failed has them.
        if run.job and facts and (facts.loader or facts.load or (facts.saves and not run.workload.loader)):
            run.metrics |= need_of(facts, run.requirements).guarantee.metrics
        if has_prices(run):
            no_bill = "The storage's bill is not known, since the run has no timed steps or saves to make a day of."
            summary.assumptions = [*summary.assumptions, no_bill]
    elif run.job or has_prices(run):
        figures = job_figures(model, run.requirements, with_needs=run.job is not None)
        figures.costs.bill, of_the_bill = bill_of(run, model)
        run.metrics |= figures.metrics
        summary.goodput, summary.costs = figures.goodput, figures.costs
        summary.assumptions = [*summary.assumptions, *figures.assumptions, *of_the_bill]


def summarize(raw: RawRun, hooks: AnalysisHooks, first_rules: Sequence[Rule] = ()) -> RunSummary:
    """A fault in a hook or a rule costs only its own part, and is listed among the problems."""
    summary, run, guard = raw.summary.model_copy(), run_of(raw), Guard()
    run.members = _measured_members(raw, hooks)
    members = _summaries_of_members(raw, run, hooks)
    is_unchecked = False
    if _has_begun(run):
        measure(run, hooks, guard)
        # Each member has its own model and diagnosis, and their sum is no workload.
        if not members:
            with guard.around("the job's figures"):
                _add_job(summary, run)
        run.metrics |= of_members.metrics(members)
        summary.metrics = run.metrics
        summary.modelled = [name for name in run.metrics if run.catalogue.source(name) == "modelled"]
        summary.per_gpu, summary.epochs = general.per_gpu(run), general.per_epoch(run)
        summary.endpoints = general.per_endpoint(run)
        summary.retries, summary.spans = dict(run.measurement.retries), run.measurement.spans
        if members:
            of_members.take_over(summary, members)
        elif summary.is_complete:
            diagnosis = diagnose(run, hooks, guard, first_rules)
            summary.findings = [reported(finding, diagnosis.case, summary.costs) for finding in diagnosis.findings]
            is_unchecked = diagnosis.is_unchecked
    present(summary, run, hooks, guard)
    judged = of_members.checks(members) if summary.is_complete else {}
    summary.checks = [judged.get(one.name) or judge(one, summary, is_unchecked) for one in run.requirements]
    problems = guard.problems + of_members.problems(members)
    summary.problems = summary.problems + problems
    summary.analysis = "partial" if problems else "whole"
    return summary


def summarize_members(raw: RawRun, hooks: AnalysisHooks) -> dict[str, RunSummary]:
    """By scope. `hooks` is that of the whole."""
    whole = run_of(raw)
    whole.members = _measured_members(raw, hooks)
    return _summaries_of_members(raw, whole, hooks)


def _has_begun(run: Run) -> bool:
    return bool(run.measurement.workers or run.measurement.traffic or run.measurement.steps)


def _measured_members(raw: RawRun, hooks: AnalysisHooks) -> dict[str, Run]:
    runs = {scope: run for scope, member in raw.members.items() if _has_begun(run := run_of(member))}
    for scope, run in runs.items():
        # The member's own summary meets any fault again, and reports it.
        measure(run, _hooks_of_member(hooks, scope), Guard())
    return runs


def _summaries_of_members(raw: RawRun, whole: Run, hooks: AnalysisHooks) -> dict[str, RunSummary]:
    summaries = {}
    for scope, member in raw.members.items():
        first_rules = hooks.rules_for_member(scope, whole) if isinstance(hooks, AnalysesMembers) else ()
        summaries[scope] = summarize(member, _hooks_of_member(hooks, scope), first_rules)
    return summaries


def _hooks_of_member(hooks: AnalysisHooks, scope: str) -> AnalysisHooks:
    """A stored result's pattern may no longer be installed, and then has only the general analysis."""
    return hooks.hooks_of_member(scope) if isinstance(hooks, AnalysesMembers) else AnalysisHooks()
