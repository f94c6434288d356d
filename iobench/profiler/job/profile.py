"""A whole job's profile, and its metrics."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from statistics import fmean

import numpy as np

from iobench.analysis.metrics import general
from iobench.analysis.run import Run
from iobench.base.units import counted
from iobench.profiler.job.merging import Rank, merged_figures, merged_measurement, place
from iobench.profiler.job.timing import Shares, Timing
from iobench.results.host_profile import HostProfile, Part, Source
from iobench.results.measured.measurement import LATE_ELSEWHERE, LATE_IN_REQUESTS, StepTimes
from iobench.results.parts import GpuFigures
from iobench.results.workload import Workload

# Below this coverage, the known requests cannot stand for the job.
WELL_COVERED = 0.9
# These would describe a part of the traffic as if it were all.
_OF_THE_KNOWN_REQUESTS = ("throughput_worst_gpu", "throughput_decay", "requests_per_second")
# These too, once the known requests are the smaller part, as where botocore fetches only an index.
_OF_MOST_REQUESTS = ("requests", "latency_", "first_byte_")
_OPERATIONS = ("read", "write")
# A GPU can hide no more than the waits, so below this share of them its step is known well enough.
_HARDLY_ANY = 0.05


class Profile:
    def __init__(self, parts: Sequence[Part]) -> None:
        """Each part has a rank."""
        self.placed, self.ranks = place(parts)
        self.hosts: list[HostProfile] = [part.facts for part in parts]
        self.measurement = merged_measurement(self.placed, len(self.ranks))
        self.figures = merged_figures(self.placed)
        self.timing = Timing(self.ranks) if any(part.steps for part in parts) else None
        if self.timing and not self.timing.is_sampled:
            self._add_stalls_to_timeline(self.timing)

    @property
    def elapsed(self) -> float:
        return self.measurement.elapsed

    @property
    def metrics(self) -> dict[str, float]:
        return self.run.metrics

    @property
    def is_attached(self) -> bool:
        return any(host.is_attached for host in self.hosts)

    @property
    def is_traced(self) -> bool:
        return all(host.is_traced for host in self.hosts)

    @property
    def library(self) -> str | None:
        return next(filter(None, (host.loader.library for host in self.hosts)), None)

    def bytes_by(self, source: Source, operation: str = "read") -> int:
        moves = (moved for rank in self.ranks for moved in rank.facts.moved)
        return sum(moved.bytes for moved in moves if (moved.source, moved.operation) == (source, operation))

    @cached_property
    def missing_ranks(self) -> str | None:
        """The ranks that it has would wait unseen for those that it lacks."""
        size, tasks = max(host.world_size for host in self.hosts), max(host.tasks for host in self.hosts)
        if len(self.ranks) < size:
            return f"{len(self.ranks):,} of the job's {counted(size, 'rank')}"
        return f"{len(self.hosts):,} of the job's {counted(tasks, 'task')}" if len(self.hosts) < tasks else None

    @property
    def ranks_without_steps(self) -> list[int]:
        """Those of a process group. The others may wait for them unseen."""
        is_a_group = max(host.world_size for host in self.hosts) > 1
        return [rank.number for rank in self.ranks if rank.steps is None and is_a_group]

    @cached_property
    def unseen_reading(self) -> str | None:
        return next(filter(None, (rank.facts.unseen_reading for rank in self.ranks)), None)

    @cached_property
    def unseen_writing(self) -> str | None:
        return next(filter(None, (rank.facts.unseen_writing for rank in self.ranks)), None)

    @property
    def has_all_waits(self) -> bool:
        gaps = (self.unseen_reading, self.unseen_writing, self.missing_ranks, self.ranks_without_steps)
        return bool(self.timing) and not any(gaps)

    @property
    def may_be_hidden(self) -> bool:
        """Whether a GPU may have had work during the waits that were seen on the host."""
        return any(rank.facts.may_be_hidden for rank in self.ranks)

    @property
    def think_seconds(self) -> float:
        """How long the job would take if requests took no time. A rank would then wait for no other."""
        for_others = max(shares.peer for shares in self.timing.by_rank.values()) if self.timing else 0.0
        return max(0.0, (self.figures.think_time or 0.0) - for_others * (self.timing.seconds if self.timing else 0.0))

    @cached_property
    def run(self) -> Run:
        """The job as the general metrics take it."""
        # Without strace and steps, nothing says how much of the time was the storage's.
        think_time = self.think_seconds if self.is_traced else self.elapsed
        workload = Workload(recorded_time=self.elapsed, think_time=think_time, opens_inside_reads=False)
        run = Run(self.measurement, [rank.host for rank in self.ranks], workload)
        metrics = run.metrics = general.general_metrics(run)
        _add_moves(metrics, self.ranks)
        for operation in _OPERATIONS:
            if throughput := metrics.get(f"{operation}.throughput"):
                metrics[f"{operation}.throughput_per_gpu"] = throughput / len(self.ranks)
        # botocore tells how often it tried again, but not why.
        del metrics["requests.throttled"]
        if not self.is_traced:
            # Where only some requests can be seen, none is not 0.
            for name in ("read.requests", "write.requests", "requests.retries", "requests.errors"):
                if not metrics.get(name):
                    metrics.pop(name, None)
        metrics |= self._of_steps() | self._of_maps() | self._of_saves() | self._coverage() | {"elapsed": self.elapsed}
        return run

    def _coverage(self) -> dict[str, float]:
        moves = [moved for rank in self.ranks for moved in rank.facts.moved]
        in_all = sum(moved.bytes for moved in moves) + sum(host.mapped_uncounted for host in self.hosts)
        known = sum(moved.bytes for moved in moves if moved.source == "requests")
        is_whole = all(host.is_traffic_whole for host in self.hosts)
        return {"profile.coverage": known / in_all} if in_all and is_whole else {}

    def _of_maps(self) -> dict[str, float]:
        if not (mapped := self.bytes_by("maps")):
            return {}
        return {"profile.mapped_bytes": mapped, "profile.fault_time": sum(rank.facts.fault_time for rank in self.ranks)}

    def _of_saves(self) -> dict[str, float]:
        if bursts := self.figures.bursts:
            return {"checkpoint.count": len(bursts), "checkpoint.bytes": round(fmean(burst.bytes for burst in bursts))}
        saves = max(rank.facts.saves for rank in self.ranks)
        return {"checkpoint.count": saves} if saves and not self.is_traced and not self.is_attached else {}

    def _of_steps(self) -> dict[str, float]:
        if not (timing := self.timing):
            return {}
        found = self._of_shares(timing.shares, timing.steps)
        if timing.is_sampled:
            return found | {"profile.sampling_error": timing.sampling_error}
        if waits := [rank.facts.first_batch_time for rank in self.ranks if rank.facts.first_batch_time is not None]:
            found["loader.first_batch_time"] = max(waits)
        is_known = self.has_all_waits and not (self.may_be_hidden and timing.shares.waiting >= _HARDLY_ANY)
        return found | ({"profile.step_time": timing.step_time} if is_known else {})

    def _of_shares(self, shares: Shares, steps: int) -> dict[str, float]:
        found = {
            "gpu.utilization": shares.busy if self.has_all_waits else None,
            "gpu.data_stall": None if self.unseen_reading else shares.data,
            "gpu.peer_wait": shares.peer if self.has_all_waits else None,
            "gpu.checkpoint_stall": None if self.unseen_writing else shares.saving,
            "steps": steps or None,
        }
        return {name: value for name, value in found.items() if value is not None}

    def per_gpu(self) -> list[GpuFigures]:
        """Ranks need not step together, so each has shares of its own."""
        rows, shares = general.per_gpu(self.run), self.timing.by_rank if self.timing else {}
        for index, (row, rank) in enumerate(zip(rows, self.ranks, strict=True)):
            row.rank = rank.number
            row.metrics |= self._of_shares(shares[index], rank.facts.steps) if index in shares else {}
            _add_moves(row.metrics, [rank])
        return rows

    def _add_stalls_to_timeline(self, timing: Timing) -> None:
        timeline = self.measurement.timeline
        for index, table in timing.tables.items():
            rows = table[table["end"] > 0]
            ends = rows["end"] + self.ranks[index].shift
            starts, waits = ends - rows["seconds"], (rows["data"] + rows["peer"]) / len(timing.tables)
            timeline.add("data_stall", np.full(len(rows), index), starts, ends, rows["data"])
            timeline.add("waiting", np.zeros(len(rows), np.int64), starts, ends, waits)

    def run_with_steps(self) -> Run:
        """The job as the rules take it: with the mean rank's steps where a run's ledger would have booked them."""
        if not (timing := self.timing) or self.unseen_reading:
            return self.run
        shares, seconds = timing.shares, timing.seconds
        waiting, steps = shares.waiting * seconds, timing.steps or timing.samples
        times = StepTimes(steps=steps, compute=shares.busy * seconds, waiting=waiting, saving=shares.saving * seconds)
        # A loader that spends its time decoding stalls the GPU through no fault of the storage.
        elsewhere = waiting * (1 - self.share_of_stalls("in_requests", "readers_in_requests"))
        booked = replace(
            self.measurement,
            steps=defaultdict(StepTimes, {0: times}),
            data_stall=defaultdict(float, {index: own.data * seconds for index, own in timing.by_rank.items()}),
            sums=defaultdict(float, {(LATE_IN_REQUESTS, 0): waiting - elsewhere, (LATE_ELSEWHERE, 0): elsewhere}),
        )
        return replace(self.run, measurement=booked)

    def share_of_stalls(self, own: str | None, of_readers: str) -> float:
        """Of the ranks' waits for their own data: a part of their `Shares`, and their readers' share of the rest."""
        explained = stalled = 0.0
        for index, shares in self.timing.by_rank.items() if self.timing else ():
            itself = getattr(shares, own) if own else 0.0
            explained += itself + (shares.data - itself) * getattr(self.ranks[index].facts, of_readers)
            stalled += shares.data
        return explained / stalled if stalled else 0.0


def _add_moves(metrics: dict[str, float], ranks: Sequence[Rank]) -> None:
    """`metrics` has counted the known requests. The other bytes are added."""
    for operation in _OPERATIONS:
        moves = [(moved, rank.shift) for rank in ranks for moved in rank.facts.moved if moved.operation == operation]
        known = metrics.get(f"{operation}.bytes", 0)
        if not (unknown := sum(moved.bytes for moved, _ in moves if moved.source != "requests")):
            continue
        metrics[f"{operation}.bytes"] = known + unknown
        seconds = max(moved.last + shift for moved, shift in moves) - min(moved.first + shift for moved, shift in moves)
        if seconds > 0:
            metrics[f"{operation}.throughput"] = (known + unknown) / seconds
        gone = _OF_THE_KNOWN_REQUESTS + _OF_MOST_REQUESTS * (known < unknown)
        for name in [name for name in metrics if name.startswith(tuple(f"{operation}.{end}" for end in gone))]:
            del metrics[name]
