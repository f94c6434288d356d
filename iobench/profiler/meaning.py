"""What a profile adds to the general metrics and rules, from evidence that only a profile has."""

from collections.abc import Sequence
from dataclasses import replace

from iobench.analysis.case import Case, Finding
from iobench.analysis.catalogue import BYTES, COUNT
from iobench.analysis.meaning import Meaning, Rule, Turn, in_turn
from iobench.base.units import counted, format_share, format_size
from iobench.profiler.launch import Ending
from iobench.profiler.profile import Profile

# In bytes a second. One stream from storage is slower than this, and a copy out of RAM faster.
_SPEED_OF_RAM = 2e9
_CONFIRM = "Replay pattern.yaml on other storage to see how much that would change."


class ProfiledJob(Meaning):
    metric_definitions = {"checkpoint.count": COUNT, "checkpoint.bytes": BYTES}  # noqa: RUF012

    def __init__(self, profile: Profile, ending: Ending) -> None:
        self._profile, self._ending = profile, ending

    def own_rules(self) -> Sequence[Rule]:
        return (self.page_cache,)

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
        return Finding(
            "page-cache",
            "RAM seems to have served most reads",
            f"The job read {format_size(reads.bytes)} from files; the kernel fetched {format_size(fetched)} for it.",
            "Replay pattern.yaml, which empties the page cache first.",
            fixed_severity="info",
            doubts=("read.",),
        )

    def own_advice(self, finding: Finding, case: Case) -> Finding:
        if finding.id in ("latency-bound", "bandwidth-limit"):
            return replace(finding, remedy=f"{finding.remedy} {_CONFIRM}")
        if finding.id == "too-short":
            return replace(finding, remedy="Profile a longer run.")
        if finding.id == "checkpoint-stall" and "checkpoint.count" in case.metrics:
            bursts = counted(int(case.metrics["checkpoint.count"]), "burst")
            evidence = (
                f"The training thread spent {format_share(case.metrics['gpu.checkpoint_stall'])} of its time in "
                f"writes, over {bursts} of about {case.run.shown('checkpoint.bytes')}."
            )
            remedy = "Save in the background, or to a faster tier; try both with checkpoint.yaml."
            return replace(finding, evidence=evidence, remedy=remedy)
        if finding.id == "checkpoint-stall":
            evidence = (
                f"The training thread spent {case.run.shown('gpu.checkpoint_stall')} of its time in small writes."
            )
            remedy = "Write logs and other small output from another thread, or less often."
            return replace(finding, title="Writing blocks training", evidence=evidence, remedy=remedy)
        return finding
