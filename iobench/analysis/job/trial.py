"""What a run says of the job's storage."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from iobench.results.measured.measurement import Span
from iobench.results.parts import TargetFacts
from iobench.results.storage_model import ProbedStorage
from iobench.results.workload import Workload


def unpaused_share(metrics: Mapping[str, float]) -> float:
    """The share of a run's GPU time that is left without iobench's own pauses, which no job would have."""
    return 1 - metrics.get("client.paused_share", 0.0)


def fed_share(metrics: Mapping[str, float]) -> float | None:
    """The share of their stepping time in which the GPUs computed. None where no steps were timed."""
    busy = metrics.get("gpu.utilization")
    if not busy or "steps" not in metrics:
        return None
    stepping = unpaused_share(metrics) - metrics["gpu.checkpoint_stall"]
    return busy / max(busy, stepping)


@dataclass(frozen=True)
class Trial:
    gpus: int
    # None where the run only saves. So is the step time.
    fed: float | None = None
    step_time: float | None = None
    # The share of the run's time that saves took.
    saving: float = 0.0
    spans: Sequence[Span] = ()
    probed: Sequence[ProbedStorage] = ()
    # The places that each host has to itself, and which therefore grow with the job.
    local_places: frozenset[str] = frozenset()
    maps_files: bool = False

    @classmethod
    def of(
        cls,
        gpus: int,
        metrics: Mapping[str, float],
        workload: Workload,
        step_time: float | None,
        spans: Sequence[Span],
        targets: Sequence[TargetFacts],
        probed: Sequence[ProbedStorage],
    ) -> "Trial | None":
        """None where the run has no timed steps or saves. `step_time` counts where no loader gives one."""
        if workload.loader:
            step_time = workload.loader.step_time
        elif workload.saving:
            step_time = None
        if "gpu.utilization" not in metrics or step_time == 0:
            return None
        local = {target.name or "" for target in targets if not target.shared}
        local |= {
            tier.name for tier in (workload.saving.tiers if workload.saving else ()) if not tier.survives_node_loss
        }
        fed = fed_share(metrics) if step_time else None
        saving, maps_files = metrics["gpu.checkpoint_stall"] / unpaused_share(metrics), "read.page_faults" in metrics
        return cls(gpus, fed, step_time, saving, spans, probed, frozenset(local), maps_files)
