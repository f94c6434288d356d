"""What a rule hands back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

from iobench.results.measured.measurement import Request
from iobench.results.parts import SettingChange, Severity

# Shares of GPU time. Below the first, a stall is not looked into.
NOTABLE, WARNING, CRITICAL = 0.02, 0.05, 0.2


@dataclass
class Finding:
    id: str
    title: str
    evidence: str
    remedy: str
    # The share of GPU time that it explains, out of the case's `waiting`.
    waiting: float = 0.0
    _: KW_ONLY
    # The same, out of the case's `saving`.
    saving: float = 0.0
    # What stands for `saving` at the job's own interval, where that is known. The case works it out, if no rule has.
    saving_in_job: float | None = None
    # The same for `waiting`.
    waiting_in_job: float | None = None
    # True if no later rule may blame the storage for what is left of the waiting.
    closes_case: bool = False
    # Set where the measurement is in doubt. Otherwise the lost time decides.
    fixed_severity: Severity | None = None
    # Beginnings of the metric names that this finding casts doubt on.
    doubts: Sequence[str] = ()
    # Where a metric is known to be flattered: what it may really be.
    worst_case: Mapping[str, float] = field(default_factory=dict)
    # Experiments that would confirm it, or measure its remedy.
    probes: Sequence[str] = ()
    # Picks the requests whose slowness it accounts for. Later rules do not judge by those.
    explains: Callable[[Request], bool] | None = None
    # Settings that should help, for a probe to try. `change` has them with a figure, once the evidence supports one.
    settings: Mapping[str, int | str | bool] = field(default_factory=dict)
    change: SettingChange | None = None

    @property
    def lost_in_run(self) -> float:
        return self.waiting + self.saving

    @property
    def lost(self) -> float:
        waiting = self.waiting if self.waiting_in_job is None else self.waiting_in_job
        return waiting + (self.saving if self.saving_in_job is None else self.saving_in_job)

    @property
    def is_for_the_job(self) -> bool:
        return self.waiting_in_job is not None or self.saving_in_job is not None

    @property
    def severity(self) -> Severity:
        if self.fixed_severity:
            return self.fixed_severity
        if self.lost >= CRITICAL:
            return "critical"
        return "warning" if self.lost >= WARNING else "info"

    def matters(self) -> None:
        """Make it a warning at least, whatever it cost."""
        if self.severity == "info":
            self.fixed_severity = "warning"
