"""The job model of a run that has been saved."""

from iobench.analysis.job.facts import UNLISTED, facts_of
from iobench.analysis.job.model import JobModel
from iobench.analysis.job.spec import JobSpec
from iobench.analysis.job.trial import Trial
from iobench.patterns.pattern import BasePattern
from iobench.results.summary import MeasuredSummary

# All that the job's reads depend on.
_OF_READS = {"gpus", "gpus_per_node", "goal", "dataset_size"}


def _reads_alike(one: JobSpec | None, other: JobSpec | None) -> bool:
    return (one or JobSpec()).model_dump(include=_OF_READS) == (other or JobSpec()).model_dump(include=_OF_READS)


def job_model_of(run: MeasuredSummary, pattern: BasePattern, job: JobSpec | None) -> JobModel | None:
    """`pattern` is the run's, and `job` may be another. None without timed steps or saves."""
    gpus = run.gpus or 1
    trial = Trial.of(gpus, run.metrics, run.workload, None, run.spans, run.targets, run.probed_storage)
    if trial is None:
        return None
    facts = facts_of(pattern, job, gpus, run.workload.code)
    # An existing dataset is not listed again.
    is_known = facts.loader == UNLISTED and _reads_alike(job, pattern.job)
    return JobModel(facts, trial, stored=run.costs.trusted if run.costs and is_known else None)
