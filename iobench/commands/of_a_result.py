"""The job model of a run that has been saved."""

from iobench.analysis.job.facts import facts_of
from iobench.analysis.job.model import JobModel
from iobench.analysis.job.spec import JobSpec
from iobench.analysis.job.trial import Trial
from iobench.patterns.pattern import BasePattern
from iobench.results.summary import MeasuredSummary


def job_model_of(run: MeasuredSummary, pattern: BasePattern, job: JobSpec | None) -> JobModel | None:
    """`pattern` is the run's, and `job` may be another. None without timed steps or saves."""
    gpus = run.gpus or 1
    trial = Trial.of(gpus, run.metrics, run.workload, None, run.spans, run.targets, run.probed_storage)
    return JobModel(facts_of(pattern, job, gpus), trial) if trial else None
