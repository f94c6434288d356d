"""What a profile adds to the general metrics and rules, from evidence that only a profile has."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.finding import CRITICAL, NOTABLE, Finding
from iobench.analysis.diagnosis.kinds import (
    BandwidthLimit,
    DecodeBound,
    LatencyBound,
    PageCache,
    SavingStall,
    Straggler,
    TooShort,
    Unexplained,
)
from iobench.analysis.hooks import Advises, AnalysisHooks, Rule, Turn, in_turn
from iobench.analysis.metrics.catalogue import BYTES, COUNT, TIME
from iobench.base.units import counted, format_rate, format_share, format_size, format_time, some_of
from iobench.profiler.job.profile import WELL_COVERED, Profile
from iobench.results.metric import Metric

# In bytes a second. One stream from storage is slower than this, and a copy out of RAM faster.
_SPEED_OF_RAM = 2e9
_DEFINITIONS = {
    "checkpoint.count": COUNT,
    "checkpoint.bytes": BYTES,
    "profile.coverage": Metric("ratio", title="Traffic known by file or object"),
    "profile.step_time": Metric("seconds", title="A step's compute"),
    "profile.sampling_error": Metric("ratio", title="Sampling error"),
    "profile.mapped_bytes": BYTES,
    "profile.fault_time": TIME,
}
# A rank is the slow one if the others wait for their own data less than this share of its wait.
_OTHERS_STALL = 0.5
# And if their readers need less than this share of its readers' time.
_CLEARLY_LESS = 0.75
# Readers that spend this share of their time on one thing are held up by it.
_MOSTLY, _FLAT_OUT = 0.5, 0.8
_CONFIRM = "Replay pattern.yaml on other storage to see how much that would change."


class ProfiledJob(AnalysisHooks, Advises):
    metric_definitions = _DEFINITIONS

    def __init__(self, profile: Profile) -> None:
        self._profile = profile

    def own_rules(self) -> Sequence[Rule]:
        return (self.slow_rank, self.page_faults, self.beside_requests, self.page_cache)

    def _named(self, slow: list[int]) -> str:
        ranks = self._profile.ranks
        hosts = list(dict.fromkeys(ranks[index].host for index in slow))
        numbers = f"rank{'s' * (len(slow) > 1)} {some_of([str(ranks[index].number) for index in slow])}"
        return f"{numbers} on {some_of(hosts)}"

    def _latencies(self, case: Case, slow: list[int]) -> str:
        tallies = case.run.by_gpu(case.run.flows("read"))
        theirs, others = (
            [tally.latency.quantile(0.5) for gpu, tally in tallies.items() if (gpu in slow) == is_slow]
            for is_slow in (True, False)
        )
        if not (theirs and others) or case.metrics.get("profile.coverage", 0) < WELL_COVERED:
            return ""
        return f" A read took {format_time(median(theirs))} there, against {format_time(median(others))} elsewhere."

    def _load_of_the_rest(self, slow: list[int]) -> float:
        """How long the other ranks' readers take for a step's data, as a share of the slow ones' time. 0 if unknown."""
        ranks = self._profile.ranks
        busy = {index: rank.facts.workers_busy or rank.facts.readers_in_requests for index, rank in enumerate(ranks)}
        theirs = median(busy[index] for index in slow)
        return median(share for index, share in busy.items() if index not in slow) / theirs if theirs else 0.0

    def slow_rank(self, case: Case) -> Finding | None:
        timing = self._profile.timing
        if not timing or not case.paced:
            return None
        own = {index: shares.data for index, shares in timing.by_rank.items()}
        slow = [index for index, share in own.items() if share >= _OTHERS_STALL * max(own.values())]
        rest = [share for index, share in own.items() if index not in slow]
        theirs = median(own[index] for index in slow)
        if not rest or median(rest) >= _OTHERS_STALL * theirs:
            return None
        # The others' loaders catch up while they wait, so a rank that is only a little slower takes all the stalls.
        load = self._load_of_the_rest(slow)
        lost = case.waiting - max(median(rest), 1 - timing.shares.busy / load if load else 0.0)
        if load > _CLEARLY_LESS or (lost < NOTABLE and theirs < CRITICAL):
            return None
        name, is_waited_for = self._named(slow), timing.shares.peer >= NOTABLE / 2
        finding = Straggler(
            f"The other ranks wait for the data of {name}" if is_waited_for else f"The data of {name} comes late",
            f"The wait for a rank's own data was {format_share(theirs)} of the time for {name}, and "
            f"{format_share(median(rest))} for the others.{self._latencies(case, slow)}",
            f"Check the link, the mount and the CPUs of {name}, and the servers that hold its data.",
            lost,
            explains=lambda request: request.gpu in slow,
        )
        if theirs >= CRITICAL:
            finding.matters()
        return finding

    def page_faults(self, case: Case) -> Finding | None:
        profile = self._profile
        mapped, share = profile.bytes_by("maps"), profile.share_of_stalls("blocked", "readers_in_faults")
        if case.waiting < NOTABLE or mapped <= case.metrics["read.bytes"] / 2 or share < _MOSTLY:
            return None
        return Finding(
            "page-faults",
            "GPUs wait for the page faults of mapped files",
            f"Memory maps fetched {format_size(mapped)} at {format_rate(case.metrics['read.throughput'])}. Their "
            f"faults account for {format_share(share)} of the waits for data.",
            "Read the files through before they are used, copy them to a local disk, or add readers. For small "
            "random reads, lower the mount's read-ahead.",
            case.waiting,
        )

    def beside_requests(self, case: Case) -> Finding | None:
        """For busy workers, or requests that are mostly unknown. The rules about requests would misjudge both."""
        profile = self._profile
        unknown = case.metrics["read.bytes"] - profile.bytes_by("requests")
        has_requests = profile.is_traced or profile.bytes_by("requests")
        if not case.paced or case.waiting < NOTABLE:
            return None
        waited = f"They waited for data {format_share(case.waiting)} of the time."
        are_known = has_requests and unknown <= (1 - WELL_COVERED) * case.metrics["read.bytes"]
        on_cpu = profile.share_of_stalls(None, "readers_on_cpu")
        # The tracer stops a worker at each call, so less CPU time proves as much once its requests are seen to be few.
        hardly_reads = are_known and profile.share_of_stalls("in_requests", "readers_in_requests") <= 1 - _FLAT_OUT
        if on_cpu >= (_MOSTLY if hardly_reads else _FLAT_OUT):
            return DecodeBound(
                "The loader's own CPU is the limit, not the storage",
                f"{waited} Its workers were on a core for {format_share(on_cpu)} of theirs.",
                "Give the DataLoader more workers, or make each sample cheaper to decode.",
                case.waiting,
            )
        if are_known:
            return None
        return Finding(
            "unexplained-stall",
            "GPUs waited for data, and the profile cannot show why",
            f"{waited} Nothing is ruled out, since the job's requests are not known one by one.",
            self._how_to_find_the_cause,
            case.waiting,
        )

    @property
    def _how_to_find_the_cause(self) -> str:
        model = "training-read.yaml" if self._profile.library else "your loader with `iobench run --code`"
        return f"Run {model} on the same storage, which probes its limits and names the cause."

    @in_turn(Turn.CACHES)
    def page_cache(self, case: Case) -> Finding | None:
        """A profile cannot look into the page cache, but the kernel counts what it fetched for the job."""
        reads = case.run.total(case.run.flows("read", place="files"))
        figures = self._profile.figures
        fetched = figures.not_seen.kernel_counters.get("read_bytes") if figures.not_seen else None
        if fetched is None or not reads.bytes or fetched >= reads.bytes / 2:
            return None
        # Network file systems need not count what they fetch, so the latency has to agree.
        if reads.latency.quantile(0.5) >= 2 * (figures.overhead_per_call or 0.0) + reads.mean_size / _SPEED_OF_RAM:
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
        if isinstance(finding, Unexplained):
            return replace(finding, remedy=self._how_to_find_the_cause)
        if isinstance(finding, TooShort):
            return replace(finding, remedy="Profile a longer run.")
        if isinstance(finding, SavingStall) and "checkpoint.bytes" in case.metrics:
            bursts = counted(int(case.metrics["checkpoint.count"]), "burst")
            evidence = (
                f"Training stood still for saves {format_share(case.metrics['gpu.checkpoint_stall'])} of the "
                f"time, over {bursts} of about {case.run.shown('checkpoint.bytes')}."
            )
            remedy = "Save in the background, or to a faster tier; try both with checkpoint.yaml."
            return replace(finding, evidence=evidence, remedy=remedy)
        if isinstance(finding, SavingStall) and not any(rank.facts.saves for rank in self._profile.ranks):
            evidence = (
                f"The training thread spent {case.run.shown('gpu.checkpoint_stall')} of its time in small writes."
            )
            remedy = "Write logs and other small output from another thread, or less often."
            return replace(finding, title="Writing blocks training", evidence=evidence, remedy=remedy)
        return finding
