"""The `job:` section: facts about the real job, from which MFU, goodput and money are modelled."""

from typing import Self

from pydantic import field_validator, model_validator

from iobench.analysis.job.goodput import Failures
from iobench.analysis.models.spec import ModelSpec
from iobench.base.section import (
    Count,
    Currency,
    KeyProblem,
    Number,
    PositiveNumber,
    PositiveShare,
    Rate,
    Section,
    Share,
    Size,
    Time,
    TimeOrZero,
    nearest,
)
from iobench.base.units import DAY, KIB, ceil_div, counted

# Dense BF16, in TFLOP/s for one GPU.
PEAK_TFLOPS = {
    "a100": 312,
    "h100": 989,
    "h200": 989,
    "b200": 2250,
    "gb200": 2500,
    "gb300": 2500,
    "mi300x": 1307,
}
GPUS_PER_NODE = 8
_THOUSAND_DAYS = 1000 * DAY


class Goal(Section):
    """What the job's needs are worked out for. A share that is not given follows from `require`."""

    # The share of their stepping time in which the GPUs are to compute.
    utilization: PositiveShare | None = None
    goodput: PositiveShare | None = None
    # A restore's rate, over a save's.
    restore_ratio: PositiveNumber = 1.0
    # What a node-local tier gives each GPU. Without it, such a tier is asked for as much as a shared one.
    local_rate: Rate | None = None
    # Until the slowest GPU has its weights, at a cold start.
    load_time: Time | None = None
    # That of the mount, for a loader that maps its files. This is Linux's default.
    read_ahead: Size = 128 * KIB


class JobSpec(Section):
    """The real job, for MFU, goodput and money."""

    gpu: str | None = None
    gpus: Count | None = None
    mfu: PositiveShare | None = None
    model: ModelSpec | None = None
    tokens_per_step: Count | None = None
    sequence_length: Count = 8192
    step_time: Time | None = None
    peak_tflops: Number | None = None
    mttf: Time | None = None
    failures_per_1000_node_days: Number | None = None
    gpus_per_node: Count = GPUS_PER_NODE
    restart: TimeOrZero = 300.0
    node_loss_share: Share = 0.5
    interval: Time | None = None
    price_per_gpu_hour: Number | None = None
    currency: Currency | None = None
    dataset_size: Size | None = None
    goal: Goal | None = None

    @field_validator("gpu")
    @classmethod
    def _lower(cls, gpu: str | None) -> str | None:
        return gpu and gpu.strip().lower()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.gpu and self.gpu not in PEAK_TFLOPS and not self.peak_tflops:
            advice = nearest(self.gpu, PEAK_TFLOPS)
            raise KeyProblem("gpu", f"'{self.gpu}' is not a known GPU. Give peak_tflops, or a known GPU. {advice}")
        if self.tokens_per_step and self.mfu:
            raise KeyProblem("tokens_per_step", "this derives mfu, which is given too. Remove one of the two")
        if self.tokens_per_step and not (self.model and self.peak_flops):
            raise KeyProblem("tokens_per_step", "to derive MFU, job also needs model and gpu. Add them")
        if self.tokens_per_step and self.model and not (self.model.active and self.model.knows_attention):
            raise KeyProblem(
                "model", "its files do not say a token's work. Add active_parameters, layers, heads and head_size"
            )
        if self.failures_per_1000_node_days == 0:
            raise KeyProblem("failures_per_1000_node_days", "this must be more than zero. Raise it, or remove the key")
        if self.mttf and self.failures_per_1000_node_days:
            raise KeyProblem("mttf", "failures_per_1000_node_days sets this already. Remove one of the two")
        return self

    def nodes(self, job_gpus: int) -> int:
        return ceil_div(job_gpus, self.gpus_per_node)

    def time_to_failure(self, job_gpus: int) -> float | None:
        """The mean for the whole job, which any node's failure stops."""
        if not self.failures_per_1000_node_days:
            return self.mttf
        return _THOUSAND_DAYS / (self.failures_per_1000_node_days * self.nodes(job_gpus))

    def failures(self, job_gpus: int) -> Failures | None:
        mttf = self.time_to_failure(job_gpus)
        return Failures(mttf, self.restart, self.node_loss_share) if mttf else None

    @property
    def peak_flops(self) -> float:
        return (self.peak_tflops or PEAK_TFLOPS.get(self.gpu or "", 0)) * 1e12

    def cost_per_day(self, job_gpus: int) -> float | None:
        price = self.price_per_gpu_hour
        return None if price is None else 24 * job_gpus * price

    def mfu_problem(self, simulated_gpus: int, step_time: float | None) -> str | None:
        """Why no MFU can be derived from `tokens_per_step`, if that is so."""
        mfu = self.ideal_mfu(simulated_gpus, step_time)
        if self.tokens_per_step and mfu is None:
            return "to derive MFU from tokens_per_step, the job needs a step time. Add job.step_time"
        if mfu and mfu > 1:
            return (
                f"{self.tokens_per_step:,} tokens a step on {counted(self.gpus or simulated_gpus, 'GPU')} would be an "
                f"MFU of {100 * mfu:,.0f}%. Set job.gpus and job.step_time to those of the real job"
            )
        return None

    def ideal_mfu(self, simulated_gpus: int, step_time: float | None) -> float | None:
        """MFU with perfect storage: as given, or from the model and the tokens of one step."""
        step_time = self.step_time or step_time
        if not (self.model and self.tokens_per_step and step_time):
            return self.mfu
        flops = self.tokens_per_step / step_time * self.model.flops_per_token(self.sequence_length)
        return flops / (self.peak_flops * (self.gpus or simulated_gpus))
