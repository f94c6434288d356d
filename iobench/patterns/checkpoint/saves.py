"""The checkpoint keys, worked out for a number of GPUs and a job: shards, tiers, and the plan."""

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from functools import cached_property, lru_cache, partial

from iobench.analysis.job.facts import Background, JobFacts, JobSaves, JobTier, Transfers
from iobench.analysis.job.spec import JobSpec
from iobench.base.errors import InputError
from iobench.base.units import ceil_div
from iobench.engine.io.target import Target
from iobench.engine.io.target_registry import make_target
from iobench.engine.io.target_spec import TargetSpec
from iobench.engine.runtime import Runtime
from iobench.patterns.checkpoint.files.base import Files, JobFiles, TierPlace
from iobench.patterns.checkpoint.files.of_library import LibraryFiles
from iobench.patterns.checkpoint.files.of_the_job import LibraryJobFiles
from iobench.patterns.checkpoint.files.plain import PlainFiles, PlainJobFiles
from iobench.patterns.checkpoint.keys import CheckpointKeys
from iobench.patterns.checkpoint.shards import SavedShards, Sizing, shards_of
from iobench.patterns.checkpoint.whole_job import WholeJob
from iobench.patterns.code.keys import as_the_code_sees, check_process_count
from iobench.patterns.pattern import TargetUse
from iobench.patterns.plan import Plan
from iobench.results.code import CodeFacts
from iobench.results.workload import Saving, Tier


def _plan_unequal_parts(plan: Plan, place: str, target: Target) -> None:
    if not target.spec.needs_equal_parts:
        plan.unequal_parts.append(place)
        return
    note = (
        f"{target.spec.label} takes only parts of one size, so the saves are those of s3fs with "
        "`fixed_upload_size=True`. Without that, your own job's saves will fail there."
    )
    plan.assumptions += [] if note in plan.assumptions else [note]


class Saves:
    def __init__(
        self,
        keys: CheckpointKeys,
        gpus: int,
        target: TargetSpec,
        only_tier: str,
        job: JobSpec | None,
        prefix: str = "",
        measured: CodeFacts | None = None,
    ) -> None:
        """`prefix` keeps a probe's objects apart from the run's. `measured` is what a run of the user's code showed."""
        self.written, self.measured = keys, measured
        keys = keys.as_the_code_saves(measured, gpus) if keys.code else keys
        self.keys, self.gpus, self.job, self.prefix = keys, gpus, job, prefix
        self._sizing = Sizing(keys.size_per_gpu, keys.size, keys.model, keys.scale, gpus, job.gpus if job else None)
        self.tiers = [
            TierPlace(
                tier.name,
                tier.target.model_copy(update={"shared": False}) if tier.is_node_local else tier.target,
                tier.every,
                tier.keep or keys.keep,
                not tier.is_node_local,
                tier.replicas,
                tier.copy_rate,
            )
            for tier in keys.tier_specs(target, only_tier)
        ]

    @property
    def shards(self) -> SavedShards:
        return shards_of(self._sizing)

    @cached_property
    def files(self) -> Files:
        keys = self.keys
        return (
            LibraryFiles(keys.library, self.shards, self.is_gathered) if keys.library else PlainFiles(keys, self.shards)
        )

    @cached_property
    def scale(self) -> float:
        """The share of a save's full size that the run writes. The job's first rank would gather from every other."""
        keys, shards = self.keys, self.shards
        if not self.is_gathered or keys.size or shards.job_gpus == self.gpus:
            return keys.scale
        return min(1.0, sum(shards.sizes) / self._whole_job(self.job).state_bytes)

    @property
    def is_gathered(self) -> bool:
        return self.keys.layout == "rank-zero"

    def restorers(self, tier: TierPlace) -> int:
        """A node-local copy is of use only to the GPUs that wrote it."""
        return self.keys.restore_gpus or self.gpus if tier.target.shared else self.gpus

    def source_of(self, tier: int, number: int) -> int:
        """The nearest earlier tier that gets this save."""
        return max(earlier for earlier in range(tier) if number % self.tiers[earlier].every == 0)

    def named_targets(self) -> dict[str, TargetUse]:
        return {
            tier.name: TargetUse(as_the_code_sees(tier.target) if self.keys.code else tier.target)
            for tier in self.tiers
        }

    def check_hosts(self, hosts: int) -> None:
        if self.keys.code:
            check_process_count(self.gpus, self.gpus, hosts)
        local = [tier.name for tier in self.tiers if not tier.target.shared]
        if hosts > 1 and local and self.keys.layout == "shared-file":
            raise InputError(f"hosts cannot share one file on the node-local tier '{local[0]}'. Use layout: per-gpu")

    def staging_time(self, rank: int) -> float:
        """What a save in the background waits for: the copy from the GPU, and a library's own work on it."""
        return self.files.sizes[rank] / self.keys.staging_rate + self.files.staging_time(rank)

    @property
    def waits_for_gpu_copy(self) -> bool:
        """Whether the copy is a part of the save itself. A save in the background has made it before."""
        return self.keys.mode == "sync" and self.keys.library is not None and not self.keys.library.hides_gpu_copy

    def gpu_copy_time(self, size: float) -> float:
        return size / self.keys.staging_rate if self.waits_for_gpu_copy else 0.0

    def _with_gpu_copy(self, tier: JobTier) -> JobTier:
        """The copy counts as the library's own work. No request overlaps it."""

        def longer(transfers: Transfers) -> Transfers:
            save = transfers.save
            return transfers._replace(save=save._replace(own_time=save.own_time + self.gpu_copy_time(save.most_bytes)))

        def added(write_rate: float, restore_rate: float) -> tuple[float, float]:
            to_a_save, to_a_restore = tier.added_by_library(write_rate, restore_rate)
            return to_a_save + self.gpu_copy_time(tier.job.save.most_bytes), to_a_restore

        return replace(tier, job=longer(tier.job), trial=longer(tier.trial), added_by_library=added)

    @property
    def longest_staging(self) -> float:
        return self.staging_time(self.files.sizes.index(max(self.files.sizes)))

    def plan(self, plan: Plan, targets: Mapping[str, Target], count: int, verify: str) -> int:
        """Returns the bytes that the drains and restores read."""
        keys, saving = self.keys, self.described
        plan.workload = replace(plan.workload, saving=saving, is_shrunk=self.scale != 1)
        plan.facts |= {
            "mode": keys.mode,
            "layout": keys.layout,
            "staging_time": saving.staging_time or 0.0,
            "scale": keys.scale,
            "tiers": [
                {"name": tier.name, "every": tier.every, "survives_node_loss": tier.survives_node_loss}
                for tier in self.tiers
            ],
        }
        if keys.model:
            plan.metrics |= keys.model.metrics
        if not keys.code:
            return self._plan_traffic(plan, targets, count, verify)
        code = self.measured or plan.workload.code or CodeFacts(self.gpus)
        plan.workload = replace(plan.workload, code=replace(code, saves=True))
        plan.metrics |= {"checkpoint.bytes": code.saved_bytes} if code.saved_bytes else {}
        return 0

    def _plan_traffic(self, plan: Plan, targets: Mapping[str, Target], count: int, verify: str) -> int:
        keys, sizes = self.keys, self.files.sizes
        plan.metrics |= {
            "checkpoint.bytes": sum(sizes),
            "checkpoint.bytes_smallest_gpu": min(sizes),
            "checkpoint.bytes_largest_gpu": max(sizes),
            "write.bytes": 0,
            "write.requests": 0,
        }
        read_bytes = write_buffers = read_buffers = 0
        for index, tier in enumerate(self.tiers):
            target, saves, restorers = targets[tier.name], count // tier.every, self.restorers(tier)
            if keys.layout == "shared-file" and target.parts != "parallel" and self.gpus > 1:
                raise InputError(f"GPUs cannot share one file on {tier.target.label}. Use layout: per-gpu")
            self.files.check(target)
            traffic = self.files.traffic(target, restorers, verify)
            if not index:
                plan.timed_transfers["checkpoint.durable_time"] = ("write", traffic.stored)
                plan.timed_transfers["restore.time"] = ("read", traffic.fetched)
            plan.metrics["write.bytes"] += saves * traffic.stored
            plan.metrics["write.requests"] += saves * traffic.write_requests
            read_bytes += saves * traffic.drained if index else 0
            read_bytes += traffic.fetched if keys.restore else 0
            # A drain reads whole parts, whereas a save may make its bytes as it sends them.
            of_a_save = traffic.writes_at_once * target.memory_of_write(traffic.write_buffers)
            write_buffers += traffic.write_buffers if index else min(traffic.write_buffers, of_a_save)
            read_buffers = max(read_buffers, traffic.read_buffers * ceil_div(restorers, self.gpus))
            waiting = keys.backlog if index < len(self.tiers) - 1 else 0
            plan.stored[tier.name] = traffic.stored * min(max(1, saves), tier.keep + 1 + waiting)
            plan.written[tier.name] = saves * traffic.stored
            if traffic.has_unequal_parts:
                _plan_unequal_parts(plan, tier.name, target)
        plan.buffer_bytes_per_gpu += max(write_buffers, read_buffers)
        return read_bytes

    @property
    def described(self) -> Saving:
        keys = self.keys
        return Saving(
            tuple(Tier(tier.name, tier.every, tier.survives_node_loss, tier.replicas) for tier in self.tiers),
            self.scale,
            self.longest_staging if keys.mode == "async" else None,
            keys.library.release if keys.library else None,
        )

    def _whole_job(self, job: JobSpec | None) -> WholeJob:
        keys, given = self.keys, job.gpus if job else None
        gpus = keys.model.job_gpus(1 if given else self.gpus, given) if keys.model else given or self.gpus
        each = keys.size / (gpus if self.is_gathered else self.gpus) if keys.size else keys.size_per_gpu
        return WholeJob(gpus, keys.model, each or 0, Fraction(1))

    def job_facts(self, job: JobSpec) -> JobFacts:
        keys, whole = self.keys, self._whole_job(job)
        if keys.code and not (self.measured and self.measured.saved_bytes):
            return JobFacts(job, job.gpus or whole.gpus, dataset_bytes=job.dataset_size or 0)
        gpus_on_a_node = min(whole.gpus, job.gpus_per_node)
        is_the_trial = whole.gpus == self.gpus == self.shards.job_gpus and keys.scale == 1
        tiers = []
        for place, tier in zip(self.tiers, self.described.tiers, strict=True):
            target, restorers = make_target(place.target, Runtime()), self.restorers(place)
            resharded = whole._replace(resharding=Fraction(restorers, self.gpus))
            files: JobFiles = PlainJobFiles(keys, resharded)
            if keys.library:
                files = _library_job_files(keys.library, resharded, self.is_gathered, gpus_on_a_node)
            of_job = files.transfers(target)
            on_a_node = min(whole.state_bytes, gpus_on_a_node * of_job.save.most_bytes)
            copy_time = on_a_node / place.copy_rate if place.replicas else 0.0
            of_trial = of_job if is_the_trial else self.files.transfers(target, restorers)
            small, added = files.small_requests(target), partial(files.added_by_library, target)
            tiers.append(JobTier(tier, place.keep, copy_time, of_job, small, of_trial, added))
        tiers[0] = self._with_gpu_copy(tiers[0])
        # Without a library, each GPU stages its own shard even where one writes for all.
        staged = of_job.save.most_bytes if keys.library else max(one.sharded + one.replicated for one in whole.stages)
        background = Background(staged / keys.staging_rate + files.staging_time(), keys.background_slowdown)
        saves = JobSaves(tuple(tiers), background, keys.mode == "async", self.is_gathered)
        return JobFacts(job, job.gpus or whole.gpus, saves=saves, dataset_bytes=job.dataset_size or 0)


_library_job_files = lru_cache(maxsize=4)(LibraryJobFiles)
