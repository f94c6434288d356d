"""What a run says of the job."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from iobench.analysis.job.saves import FullSizeSaves, time_between_saves
from iobench.analysis.job.spec import JobSpec
from iobench.analysis.run import Run
from iobench.results.measured.measurement import Span
from iobench.results.workload import Saving


def size_of_job(job: JobSpec, saving: Saving | None, gpus: int) -> int:
    """Without `job.gpus`, it is that of the job which a model's shards were cut for, or else that of the run."""
    return job.gpus or (saving and saving.job_gpus) or gpus


def fed_share(utilization: float, saving: float) -> float:
    """The share of their stepping time in which the GPUs computed."""
    return min(1.0, utilization / (1 - saving))


@dataclass(frozen=True)
class JobSample:
    gpus: int
    job_gpus: int
    utilization: float
    saves: FullSizeSaves
    # The same, if shared tiers give the job no more in all than they gave the run.
    unscaled_saves: FullSizeSaves = field(default_factory=lambda: FullSizeSaves([]))
    # The share of the time that saves blocked, and the seconds between two of them.
    saving: float = 0.0
    interval: float | None = None
    # None where the run only saves.
    step_time: float | None = None
    # False if the steps' data is on storage that each host has to itself.
    shares_storage: bool = True

    @classmethod
    def of(
        cls,
        gpus: int,
        job: JobSpec,
        metrics: Mapping[str, float],
        saving: Saving | None,
        spans: Sequence[Span],
        step_time: float | None,
        shares_storage: bool,
        is_resized: bool = False,
    ) -> "JobSample":
        """`is_resized` says that the job is of another size than the one that the run was made for."""
        job_gpus, cut_for = size_of_job(job, saving, gpus), job.gpus if is_resized else None
        return cls(
            gpus,
            job_gpus,
            metrics["gpu.utilization"],
            FullSizeSaves.of(saving, spans, cut_for),
            FullSizeSaves.of(saving, spans, cut_for, crowding=job_gpus / gpus),
            metrics["gpu.checkpoint_stall"],
            time_between_saves(spans),
            step_time,
            shares_storage,
        )

    @property
    def fed(self) -> float | None:
        return None if self.step_time is None else fed_share(self.utilization, self.saving)


def sample_of(run: Run, job: JobSpec) -> JobSample | None:
    loader, saving, times = run.workload.loader, run.workload.saving, run.step_times()
    if loader:
        step_time: float | None = loader.step_time
    elif saving or not times.steps:
        step_time = None
    else:
        step_time = times.compute / times.steps
    if "gpu.utilization" not in run.metrics or step_time == 0:
        return None
    is_shared = run.main_target.shared if run.main_target else True
    return JobSample.of(run.gpus, job, run.metrics, saving, run.measurement.spans, step_time, is_shared)
