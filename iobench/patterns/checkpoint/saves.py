"""The checkpoint keys, worked out for a number of GPUs and a job: shards, tiers, and the plan."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from iobench.analysis.job.spec import GPUS_PER_NODE, JobSpec
from iobench.base.errors import InputError
from iobench.base.units import ceil_div
from iobench.engine.io.target import Target
from iobench.engine.io.target_spec import TargetSpec
from iobench.patterns.checkpoint.files.base import Files, TierPlace
from iobench.patterns.checkpoint.files.of_library import LibraryFiles
from iobench.patterns.checkpoint.files.plain import PlainFiles
from iobench.patterns.checkpoint.keys import CheckpointKeys
from iobench.patterns.checkpoint.shards import SavedShards, Sizing, shards_of
from iobench.patterns.pattern import TargetUse
from iobench.patterns.plan import Plan
from iobench.results.workload import Background, JobTraffic, Saving, Tier


class Saves:
    def __init__(
        self, keys: CheckpointKeys, gpus: int, target: TargetSpec, only_tier: str, job: JobSpec | None, prefix: str = ""
    ) -> None:
        """`prefix` keeps a probe's objects apart from the run's."""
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

    def _files_of(self, shards: SavedShards) -> Files:
        keys = self.keys
        if keys.library:
            return LibraryFiles(keys.library, shards, self.is_gathered)
        return PlainFiles(keys, shards)

    @cached_property
    def files(self) -> Files:
        return self._files_of(self.shards)

    @cached_property
    def _unscaled_files(self) -> Files:
        if self.keys.scale == 1:
            return self.files
        return self._files_of(shards_of(self._sizing._replace(scale=1.0)))

    @property
    def gpus_on_a_node(self) -> int:
        return min(self.shards.job_gpus, self.job.gpus_per_node if self.job else GPUS_PER_NODE)

    @cached_property
    def scale(self) -> float:
        """The share of a save's full size that the run writes. The job's first rank would gather from every other."""
        keys, shards = self.keys, self.shards
        if not self.is_gathered or keys.size or shards.job_gpus == self.gpus:
            return keys.scale
        return min(1.0, sum(shards.sizes) / self._job_state)

    @property
    def is_gathered(self) -> bool:
        return self.keys.layout == "rank-zero"

    @property
    def _job_state(self) -> float:
        """The bytes of state in one checkpoint of the whole job."""
        keys, job_gpus = self.keys, self.shards.job_gpus
        if keys.model:
            return keys.model.state_bytes
        if keys.size:
            return keys.size if self.is_gathered else keys.size * job_gpus / self.gpus
        return job_gpus * (keys.size_per_gpu or 0)

    def restorers(self, tier: TierPlace) -> int:
        """A node-local copy is of use only to the GPUs that wrote it."""
        return self.keys.restore_gpus or self.gpus if tier.target.shared else self.gpus

    def source_of(self, tier: int, number: int) -> int:
        """The nearest earlier tier that gets this save."""
        return max(earlier for earlier in range(tier) if number % self.tiers[earlier].every == 0)

    def named_targets(self) -> dict[str, TargetUse]:
        return {tier.name: TargetUse(tier.target) for tier in self.tiers}

    def check_hosts(self, hosts: int) -> None:
        local = [tier.name for tier in self.tiers if not tier.target.shared]
        if hosts > 1 and local and self.keys.layout == "shared-file":
            raise InputError(f"hosts cannot share one file on the node-local tier '{local[0]}'; use layout: per-gpu")

    def _staging_time(self, files: Files, rank: int) -> float:
        return files.sizes[rank] / self.keys.staging_rate + files.staging_time(rank)

    def staging_time(self, rank: int) -> float:
        """What a save in the background waits for: the copy from the GPU, and a library's own work on it."""
        return self._staging_time(self.files, rank)

    def plan(self, plan: Plan, targets: Mapping[str, Target], count: int, verify: str) -> int:
        """Returns the bytes that the drains and restores read."""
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
                raise InputError(f"GPUs cannot share one file on {tier.target.label}; use layout: per-gpu")
            self.files.check(target)
            traffic = self.files.traffic(target, restorers, verify)
            plan.metrics["write.bytes"] += saves * traffic.stored
            plan.metrics["write.requests"] += saves * traffic.write_requests
            read_bytes += saves * traffic.drained if index else 0
            read_bytes += traffic.fetched if keys.restore else 0
            write_buffers += traffic.write_buffers
            read_buffers = max(read_buffers, traffic.read_buffers * ceil_div(restorers, self.gpus))
            waiting = keys.backlog if index < len(self.tiers) - 1 else 0
            plan.stored[tier.name] = traffic.stored * min(max(1, saves), tier.keep + 1 + waiting)
        plan.buffer_bytes_per_gpu += max(write_buffers, read_buffers)
        saving = self._described(targets)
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
        return read_bytes

    def _described(self, targets: Mapping[str, Target]) -> Saving:
        keys, shards, files, unscaled = self.keys, self.shards, self.files, self._unscaled_files
        largest = files.sizes.index(max(files.sizes))
        for_saves, for_restores = unscaled.planning_beyond(files)
        saving = Saving(
            tuple(self._described_tier(tier, targets[tier.name]) for tier in self.tiers),
            self.scale,
            self.staging_time(largest) if keys.mode == "async" else None,
            Background(self._staging_time(unscaled, largest), keys.background_slowdown),
            library=keys.library.release if keys.library else None,
            save_planning=for_saves,
            restore_planning=for_restores,
            is_gathered=self.is_gathered,
        )
        if keys.model is None:
            return saving
        share = 0.0 if self.is_gathered else 1 - max(shards.replicated) / max(shards.sizes)
        return replace(saving, job_gpus=shards.job_gpus, sharded_share=share)

    def _described_tier(self, tier: TierPlace, target: Target) -> Tier:
        files, growth = self.files, None
        if self.is_gathered:
            on_a_node = sum(files.sizes) / self.scale
        else:
            on_a_node = self.gpus_on_a_node * max(files.sizes) / self.scale
            growth = self._unscaled_files.restore_growth(files, target, self.restorers(tier), self.gpus_on_a_node)
        copy_time = on_a_node / tier.copy_rate if tier.replicas else 0.0
        job = self._job_traffic(tier, target, growth)
        return Tier(tier.name, tier.every, tier.survives_node_loss, tier.replicas, copy_time, growth, job)

    def _job_traffic(self, tier: TierPlace, target: Target, restore_growth: float | None) -> JobTraffic:
        files, restorers = self._unscaled_files, self.restorers(tier)
        traffic = files.traffic(target, restorers, "none")
        # A slice's shards may be larger or smaller than the job's mean one, but every GPU restores about as much.
        saves = self._job_state / sum(shards_of(self._sizing._replace(scale=1.0)).sizes)
        restores = saves if self.is_gathered else self.shards.job_gpus / self.gpus
        fetched: float = traffic.fetched
        if restore_growth:
            fetched = restore_growth * self.files.traffic(target, restorers, "none").fetched
        own_save, own_restore = files.own_times(target, restorers)
        work = saves if self.is_gathered else 1.0
        return JobTraffic(
            saves * traffic.stored,
            saves * traffic.write_requests,
            restores * fetched,
            restores * traffic.read_requests,
            tier.keep,
            work * own_save,
            work * own_restore,
        )
