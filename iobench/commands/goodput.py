"""`iobench goodput`: the job's model, from a saved result or from a save time alone."""

import copy
from collections.abc import Iterable
from typing import Any

from iobench.analysis.job.facts import JobFacts
from iobench.analysis.job.figures import JobFigures, job_figures
from iobench.analysis.job.goodput import TierTimes
from iobench.analysis.job.model import JobModel
from iobench.analysis.job.saves import SaveTimes
from iobench.analysis.job.spec import JobSpec
from iobench.analysis.job.trial import Trial
from iobench.base.errors import InputError
from iobench.commands.of_a_result import job_model_of
from iobench.config.document import YamlDocument
from iobench.config.overrides import Setting, set_value
from iobench.config.validation import validate
from iobench.patterns.registry import restore_pattern
from iobench.results.files.result import Result
from iobench.results.summary import MeasuredSummary, RunSummary
from iobench.runner.planning import requirements_of


def _job(result: Result | None, settings: Iterable[Setting]) -> JobSpec:
    pattern = result.record.pattern if result else None
    document = YamlDocument("the result's job", copy.deepcopy((pattern or {}).get("job", {})))
    for setting in settings:
        set_value(document, setting.key.removeprefix("job."), setting.value, setting.origin)
    return validate(JobSpec, document.data, document)


def model_goodput(result: Result | None, save: float | None, settings: Iterable[Setting]) -> JobFigures:
    """`save` replaces the result's tiers with one whose saves block for that long."""
    job = _job(result, settings)
    summary = result.record if result else None
    if not isinstance(summary, MeasuredSummary):
        summary = RunSummary(name="", status="complete")
    workload, gpus = summary.workload, summary.gpus or 1
    if isinstance(summary, RunSummary) and summary.members:
        folders = ", ".join(member.scope for member in summary.members if member.line_up == 0)
        raise InputError(f"that result is of several jobs. Give one of its subfolders: {folders}")
    if save is None and workload.saving is None:
        raise InputError("there is no save time. Give the result of a run that saves, or --save")
    if job.time_to_failure(gpus) is None:
        raise InputError("the mean time to failure is not known. Give --mttf, such as --mttf 7.9h")
    step_time = workload.loader.step_time if workload.loader else None
    if problem := job.mfu_problem(gpus, step_time):
        raise InputError(problem)
    if save is not None:
        saves = SaveTimes([TierTimes("storage", save, 0.0, survives_node_loss=True)])
        facts = JobFacts(job, job.gpus or gpus)
        return job_figures(JobModel(facts, Trial(facts.gpus, step_time=step_time), saves), ())
    if step_time == 0:
        raise InputError("that run had no compute between its saves. Give another result, or --save")
    if (pattern := restore_pattern(summary.pattern or {})) is None:
        raise InputError("that run's pattern or target is not installed here as it was. Install it, or give --save")
    model = job_model_of(summary, pattern, job)
    if model is None or model.saves is None:
        raise InputError("no save finished in that run. Give another result, or --save")
    return job_figures(model, requirements_of(pattern))


def as_json(figures: JobFigures) -> dict[str, Any]:
    assert figures.goodput
    beside = {"metrics": figures.metrics, "costs": figures.costs.model_dump(), "assumptions": figures.assumptions}
    return figures.goodput.model_dump() | beside
