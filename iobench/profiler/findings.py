"""What a profile adds to the general metrics and rules, from evidence that only a profile has."""

from collections.abc import Sequence
from dataclasses import replace

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.finding import NOTABLE, Finding
from iobench.analysis.diagnosis.kinds import BandwidthLimit, LatencyBound, PageCache, SavingStall, TooShort
from iobench.analysis.hooks import Advises, AnalysisHooks, Rule, Turn, in_turn
from iobench.analysis.metrics.catalogue import BYTES, COUNT
from iobench.base.units import counted, format_share, format_size
from iobench.profiler.profile import WELL_COVERED, Profile
from iobench.profiler.tracing.launch import Ending
from iobench.results.metric import Metric

# In bytes a second. One stream from storage is slower than this, and a copy out of RAM faster.
_SPEED_OF_RAM = 2e9
_DEFINITIONS = {
    "checkpoint.count": COUNT,
    "checkpoint.bytes": BYTES,
    "profile.coverage": Metric("ratio", title="Traffic known by file or object"),
}
_CONFIRM = "Replay pattern.yaml on other storage to see how much that would change."


class ProfiledJob(AnalysisHooks, Advises):
    metric_definitions = _DEFINITIONS

    def __init__(self, profile: Profile, ending: Ending) -> None:
        self._profile, self._ending = profile, ending

    def own_rules(self) -> Sequence[Rule]:
        return (self.unknown_requests, self.page_cache)

    def unknown_requests(self, case: Case) -> Finding | None:
        """It comes before the rules about requests, which would judge the job by the few that are known."""
        unattributed = self._profile.network.total("read")
        if case.waiting < NOTABLE or unattributed <= (1 - WELL_COVERED) * case.metrics["read.bytes"]:
            return None
        model = "training-read.yaml" if self._profile.library else "a `training-read` pattern"
        return Finding(
            "unexplained-stall",
            "GPUs waited, and the profile cannot show why",
            f"They waited for data {format_share(case.waiting)} of the time. Nothing is ruled out, since only the "
            f"sockets showed {format_size(unattributed)} of the job's reads, and their requests are not known.",
            f"Run {model} on the same storage, which measures each request and names the cause.",
            case.waiting,
        )

    @in_turn(Turn.CACHES)
    def page_cache(self, case: Case) -> Finding | None:
        """A profile cannot look into the page cache, but the kernel counts what it fetched for the job."""
        reads = case.run.total(case.run.flows("read", place="files"))
        fetched = self._ending.counters.get("read_bytes")
        if fetched is None or not reads.bytes or fetched >= reads.bytes / 2:
            return None
        # Network file systems need not count what they fetch, so the latency has to agree.
        if reads.latency.quantile(0.5) >= 2 * self._profile.overhead.per_call + reads.mean_size / _SPEED_OF_RAM:
            return None
        return PageCache(
            "RAM seems to have served most reads",
            f"The job read {format_size(reads.bytes)} from files; the kernel fetched {format_size(fetched)} for it.",
            "Replay pattern.yaml, which empties the page cache first.",
            fixed_severity="info",
            doubts=("read.",),
        )

    def advise(self, finding: Finding, case: Case) -> Finding:
        if isinstance(finding, LatencyBound | BandwidthLimit):
            return replace(finding, remedy=f"{finding.remedy} {_CONFIRM}")
        if isinstance(finding, TooShort):
            return replace(finding, remedy="Profile a longer run.")
        if isinstance(finding, SavingStall) and "checkpoint.count" in case.metrics:
            bursts = counted(int(case.metrics["checkpoint.count"]), "burst")
            evidence = (
                f"The training thread spent {format_share(case.metrics['gpu.checkpoint_stall'])} of its time in "
                f"writes, over {bursts} of about {case.run.shown('checkpoint.bytes')}."
            )
            remedy = "Save in the background, or to a faster tier; try both with checkpoint.yaml."
            return replace(finding, evidence=evidence, remedy=remedy)
        if isinstance(finding, SavingStall):
            evidence = (
                f"The training thread spent {case.run.shown('gpu.checkpoint_stall')} of its time in small writes."
            )
            remedy = "Write logs and other small output from another thread, or less often."
            return replace(finding, title="Writing blocks training", evidence=evidence, remedy=remedy)
        return finding
