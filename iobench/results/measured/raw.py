"""A run as it was measured, before any analysis."""

from dataclasses import dataclass, field

from iobench.results.measured.measurement import Measurement
from iobench.results.record import Metrics
from iobench.results.summary import RunSummary


@dataclass
class RawRun:
    # What ran, where, and how it ended. It has no figures yet.
    summary: RunSummary
    # The metrics of the plan.
    planned: Metrics
    # The host of each GPU.
    gpu_hosts: list[str]
    measurement: Measurement
    # By scope, the runs of the summary's members.
    members: dict[str, "RawRun"] = field(default_factory=dict)
