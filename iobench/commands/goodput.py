"""`iobench goodput`: the job's model, from a saved result or from a save time alone."""

import copy
from collections.abc import Iterable
from typing import Any

from iobench.analysis.job.goodput import TierTimes
from iobench.analysis.job.model import JobModel, model_job
from iobench.analysis.job.sample import JobSample
from iobench.analysis.job.saves import FullSizeSaves
from iobench.analysis.job.spec import JobSpec
from iobench.base.errors import InputError
from iobench.config.document import YamlDocument
from iobench.config.overrides import Setting, set_value
from iobench.config.validation import validate
from iobench.results.files.result import Result
from iobench.results.summary import MeasuredSummary, RunSummary


def _job(result: Result | None, settings: Iterable[Setting]) -> JobSpec:
    pattern = result.record.pattern if result else None
    document = YamlDocument("the result's job", copy.deepcopy((pattern or {}).get("job", {})))
    for setting in settings:
        set_value(document, setting.key.removeprefix("job."), setting.value, setting.origin)
    return validate(JobSpec, document.data, document)


def model_goodput(result: Result | None, save: float | None, settings: Iterable[Setting]) -> JobModel:
    """`save` replaces the result's tiers with one whose saves block for that long."""
    job = _job(result, settings)
    summary = result.record if result else None
    if not isinstance(summary, MeasuredSummary):
        summary = RunSummary(name="", status="complete")
    workload, gpus = summary.workload, summary.gpus or 1
    if isinstance(summary, RunSummary) and summary.members:
        folders = ", ".join(member.scope for member in summary.members if member.line_up == 0)
        raise InputError(f"that result is of several jobs; give one of its subfolders: {folders}")
    if save is None and workload.saving is None:
        raise InputError("there is no save time; give the result of a run that saves, or --save")
    if job.time_to_failure(gpus) is None:
        raise InputError("the mean time to failure is not known; give --mttf, such as --mttf 7.9h")
    step_time = workload.loader.step_time if workload.loader else None
    if problem := job.mfu_problem(gpus, step_time):
        raise InputError(problem)
    if save is not None:
        saves = FullSizeSaves([TierTimes("storage", save, 0.0, survives_node_loss=True)])
        return model_job(job, JobSample(job.gpus or gpus, job.gpus or gpus, 1.0, saves))
    if not FullSizeSaves.of(workload.saving, summary.spans).tiers or "gpu.utilization" not in summary.metrics:
        raise InputError("no save finished in that run; give another result, or --save")
    if step_time == 0:
        raise InputError("that run had no compute between its saves; give another result, or --save")
    is_resized = job.gpus != _job(result, ()).gpus
    is_shared = all(target.shared for target in summary.targets if target.name == "target")
    sample = JobSample.of(gpus, job, summary.metrics, workload.saving, summary.spans, step_time, is_shared, is_resized)
    return model_job(job, sample)


def as_json(model: JobModel) -> dict[str, Any]:
    assert model.goodput and model.costs
    beside = {"metrics": model.metrics, "costs": model.costs.model_dump(), "assumptions": model.assumptions}
    return model.goodput.model_dump() | beside
