"""The checkpoint keys, and the sizes and tiers that follow from them."""

import re
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from iobench.analysis.models import ModelSpec
from iobench.base.errors import InputError
from iobench.base.section import Count, CountOrZero, KeyProblem, PositiveShare, Rate, Section, Size, choice
from iobench.base.units import MIB, ceil_div, format_rate, format_size
from iobench.engine.target import Target
from iobench.engine.target_registry import AnyTarget
from iobench.engine.target_spec import TargetSpec
from iobench.patterns.pattern import InFlight, PlaceSpec, Plan
from iobench.results.measurement import Role
from iobench.results.workload import Saving, Tier

# The names of the spans, and of the requests that are made in them.
BLOCKED, SAVE, DRAIN, RESTORE = Role.BLOCKED.value, "save", "drain", "restore"
FileLayout = Annotated[Literal["per-gpu", "shared-file", "rank-zero"], choice("per-gpu", "shared-file", "rank-zero")]


class TierSpec(Section):
    """One level of checkpoint storage."""

    name: str
    target: AnyTarget
    every: Count = 1
    keep: Count | None = None
    survives_node_loss: bool = True

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not re.fullmatch(r"[\w-]+", name):
            raise ValueError("a tier's name is part of metric names; use letters, digits, - and _")
        return name


class CheckpointKeys(Section):
    size_per_gpu: Size | None = None
    size: Size | None = None
    model: ModelSpec | None = None
    scale: PositiveShare = 1.0
    layout: FileLayout = "per-gpu"
    mode: Annotated[Literal["sync", "async"], choice("sync", "async")] = "sync"
    staging_rate: Rate = 10e9
    writers: InFlight = 4
    request_size: Size = 8 * MIB
    keep: Count = 2
    backlog: CountOrZero = 4
    restore: bool = True
    tiers: Annotated[list[TierSpec], Field(max_length=8)] = Field(default_factory=list)

    @model_validator(mode="after")
    def _check_sizes_and_tiers(self) -> Self:
        given = [key for key in ("size_per_gpu", "size", "model") if getattr(self, key)]
        if len(given) > 1:
            raise KeyProblem(given[1], f"{given[0]} sets the size already; remove one of the two")
        if not given:
            raise ValueError("give size_per_gpu, such as 1GiB, the whole size, or a model, such as llama3-70b")
        if len({tier.name.lower() for tier in self.tiers}) < len(self.tiers):
            raise KeyProblem("tiers", "two tiers have the same name; rename one")
        if self.tiers and self.tiers[0].every != 1:
            raise KeyProblem("tiers", "every save goes to the first tier; remove its `every`")
        return self

    def check_tiers_reached(self, saves: int) -> None:
        for tier in self.tiers:
            if tier.every > saves:
                raise KeyProblem("tiers", f"none of the {saves} saves reaches '{tier.name}'; lower its `every`")


class CheckpointInTraining(CheckpointKeys):
    """Saves made while the loader reads."""

    every: Count
    target: AnyTarget | None = None

    @field_validator("every", mode="before")
    @classmethod
    def _drop_unit(cls, every: object) -> object:
        return re.sub(r"(?i)\s*steps?$", "", every) if isinstance(every, str) else every

    def check_reached(self, saves: int, steps: int) -> None:
        if not saves:
            raise KeyProblem("checkpoint", f"the run has {steps} steps, so it would never save; lower `every`")
        self.check_tiers_reached(saves)


class TierPlace(NamedTuple):
    name: str
    target: TargetSpec
    every: int
    keep: int
    survives_node_loss: bool


@lru_cache(maxsize=4)
def _shard_sizes(
    per_gpu: int | None, whole: int | None, model: ModelSpec | None, scale: float, gpus: int
) -> tuple[int, ...]:
    if whole:
        each, over = divmod(max(gpus, round(whole * scale)), gpus)
        return (each + 1,) * over + (each,) * (gpus - over)
    if model is None:
        return (max(1, round((per_gpu or 0) * scale)),) * gpus
    job = model.job_gpus(gpus)
    # A slice takes evenly spaced ranks, so that it has the job's mix of large and small shards.
    sizes = (model.rank_bytes(rank * job // gpus, job) for rank in range(gpus))
    return tuple(size and max(1, round(size * scale)) for size in sizes)


class Saves:
    """The checkpoint keys, worked out for a number of GPUs."""

    def __init__(self, keys: CheckpointKeys, gpus: int, target: TargetSpec, only_tier: str) -> None:
        self.keys, self.gpus = keys, gpus
        self.sizes = _shard_sizes(keys.size_per_gpu, keys.size, keys.model, keys.scale, gpus)
        self.total = sum(self.sizes)
        self.tiers = [
            TierPlace(
                tier.name,
                tier.target if tier.survives_node_loss else tier.target.model_copy(update={"shared": False}),
                tier.every,
                tier.keep or keys.keep,
                tier.survives_node_loss and tier.target.shared,
            )
            for tier in keys.tiers or [TierSpec(name=only_tier, target=target)]
        ]

    @cached_property
    def offsets(self) -> list[int]:
        """Where each GPU's shard begins in a shared file, and then where the file ends."""
        return [0, *accumulate(self.sizes)]

    def source_of(self, tier: int, number: int) -> int:
        """The nearest earlier tier that gets this save."""
        return max(earlier for earlier in range(tier) if number % self.tiers[earlier].every == 0)

    def places(self) -> dict[str, PlaceSpec]:
        return {tier.name: PlaceSpec(tier.target) for tier in self.tiers}

    def check_hosts(self, hosts: int) -> None:
        local = [tier.name for tier in self.tiers if not tier.target.shared]
        if hosts > 1 and local and self.keys.layout == "shared-file":
            raise InputError(f"hosts cannot share one file on the node-local tier '{local[0]}'; use layout: per-gpu")

    def plan(self, plan: Plan, targets: Mapping[str, Target], count: int) -> None:
        keys = self.keys
        largest = max(self.sizes) if keys.layout == "per-gpu" else self.total
        plan.metrics |= {
            "checkpoint.bytes": self.total,
            "checkpoint.bytes_smallest_gpu": min(self.sizes),
            "checkpoint.bytes_largest_gpu": max(self.sizes),
            "write.bytes": sum(count // tier.every for tier in self.tiers) * self.total,
            "write.requests": 0,
        }
        buffers = 0
        for index, tier in enumerate(self.tiers):
            target = targets[tier.name]
            if keys.layout == "shared-file" and target.parts != "parallel" and self.gpus > 1:
                raise InputError(f"GPUs cannot share one file on {tier.target.label}; use layout: per-gpu")
            part = min(largest, target.part_size(largest))
            objects = self.sizes if keys.layout == "per-gpu" else [self.total]
            plan.metrics["write.requests"] += count // tier.every * sum(ceil_div(size, part) for size in objects)
            buffers += min(largest, keys.writers * part) // (self.gpus if keys.layout == "rank-zero" else 1)
            waiting = keys.backlog if index < len(self.tiers) - 1 else 0
            plan.stored[tier.name] = self.total * min(max(1, count // tier.every), tier.keep + 1 + waiting)
        plan.buffer_bytes_per_gpu += max(buffers, min(max(self.sizes), keys.writers * keys.request_size))
        staging_time = self.staging_time(max(self.sizes))
        tiers = tuple(Tier(tier.name, tier.every, tier.survives_node_loss) for tier in self.tiers)
        saving = Saving(tiers, keys.scale, staging_time if keys.mode == "async" else None)
        plan.workload = replace(plan.workload, saving=saving)
        plan.facts |= {
            "mode": keys.mode,
            "layout": keys.layout,
            "staging_time": staging_time,
            "scale": keys.scale,
            "tiers": list(map(asdict, tiers)),
        }
        plan.assumptions += self._assumptions()

    def staging_time(self, size: int) -> float:
        return size / self.keys.staging_rate if self.keys.mode == "async" else 0.0

    def _assumptions(self) -> list[str]:
        keys, notes = self.keys, []
        if keys.mode == "async":
            notes.append(
                f"The copy from GPU to host memory is modelled at {format_rate(keys.staging_rate)} a GPU "
                "(staging_rate), and is part of the blocked time."
            )
        if keys.model and (job := keys.model.job_gpus(self.gpus)) > self.gpus:
            whole = format_size(keys.model.state_bytes)
            notes.append(f"These {self.gpus:,} GPUs are a slice of a {job:,}-GPU job, whose checkpoint is {whole}.")
        if keys.scale != 1:
            notes.append(f"Checkpoint sizes are scaled by {keys.scale:g}; times are those of the smaller size.")
        return notes
