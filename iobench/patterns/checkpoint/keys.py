"""The keys of a checkpoint, and of its tiers."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from iobench.analysis.models.description import NO_PARAMETERS
from iobench.analysis.models.spec import ModelSpec
from iobench.base.section import Count, CountOrZero, KeyProblem, PositiveShare, Rate, Section, Share, Size, choice
from iobench.base.units import MIB, counted
from iobench.base.urls import scheme_of
from iobench.engine.io.target_registry import AnyTarget
from iobench.engine.io.target_spec import TargetSpec
from iobench.patterns.checkpoint.libraries import AnyLibrary
from iobench.patterns.code.keys import SavingCode, check_one_store, check_reachable
from iobench.patterns.imitation import tensors
from iobench.patterns.imitation.storage_kinds import is_folder, is_imitated
from iobench.patterns.pattern import InFlight
from iobench.results.code import CodeFacts
from iobench.results.measured.measurement import Role

# The names of the spans, and of the requests that are made in them.
BLOCKED, SAVE, DRAIN, RESTORE = Role.BLOCKED.value, "save", "drain", "restore"
FileLayout = Annotated[Literal["per-gpu", "shared-file", "rank-zero"], choice("per-gpu", "shared-file", "rank-zero")]

# The keys that have no effect beside `code`.
DECIDED_BY_CODE = ("size_per_gpu", "size", "model", "scale", "library", "layout", "mode", "writers", "request_size")

# From a GPU into pageable memory that is in use already, as `benchmarks/staging.py` measures it. The page faults of
# new memory are in a library's `host_copy_rate`, and would count twice here.
_PAGEABLE_COPY_RATE = 10e9
_MOST_REPLICAS = 16
# One simulated GPU does the work of up to this many in a restore, or reads the shards of as many.
_MOST_RESHARDING = 16


class TierSpec(Section):
    """One level of checkpoint storage."""

    name: str
    target: AnyTarget
    every: Count = 1
    keep: Count | None = None
    survives_node_loss: bool = True
    replicas: Annotated[CountOrZero, Field(le=_MOST_REPLICAS)] = 0
    copy_rate: Rate = 10e9

    @property
    def is_node_local(self) -> bool:
        return bool(self.replicas) or not (self.survives_node_loss and self.target.shared)

    @model_validator(mode="after")
    def _check_replicas(self) -> Self:
        if self.replicas and scheme_of(self.target.url) == "s3" and self.survives_node_loss and self.target.shared:
            raise KeyProblem(
                "replicas", "these are for a node-local tier, and a bucket outlives a node. Remove the key"
            )
        return self

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not re.fullmatch(r"[\w-]+", name):
            raise ValueError("a tier's name is part of metric names. Use letters, digits, - and _")
        return name


class CheckpointKeys(Section):
    size_per_gpu: Size | None = None
    size: Size | None = None
    model: ModelSpec | None = None
    scale: PositiveShare = 1.0
    library: AnyLibrary | None = None
    code: SavingCode | None = None
    layout: FileLayout = "per-gpu"
    mode: Annotated[Literal["sync", "async"], choice("sync", "async")] = "sync"
    staging_rate: Rate = _PAGEABLE_COPY_RATE
    background_slowdown: Share = 0.0
    writers: InFlight = 4
    request_size: Size = 8 * MIB
    keep: Count = 2
    backlog: CountOrZero = 4
    restore: bool = True
    restore_gpus: Count | None = None
    tiers: Annotated[list[TierSpec], Field(max_length=8)] = Field(default_factory=list)

    @model_validator(mode="after")
    def _check_sizes_and_tiers(self) -> Self:
        given = [key for key in ("size_per_gpu", "size", "model") if getattr(self, key)]
        if len(given) > 1:
            raise KeyProblem(given[1], f"{given[0]} sets the size already. Remove one of the two")
        if not (given or self.code):
            raise ValueError("give size_per_gpu, such as 1GiB, the whole size, or a model, such as llama3-70b")
        if self.model and self.model.optimizer_bytes and not self.model.parameters:
            raise KeyProblem("model", f"{NO_PARAMETERS}. Give the checkpoint's size, or set model.optimizer_bytes to 0")
        if len({tier.name.lower() for tier in self.tiers}) < len(self.tiers):
            raise KeyProblem("tiers", "two tiers have the same name. Rename one")
        if self.tiers and self.tiers[0].every != 1:
            raise KeyProblem("tiers", "every save goes to the first tier. Remove its `every`")
        if self.background_slowdown == 1:
            raise KeyProblem("background_slowdown", "steps that lose all their speed are blocked. Use mode: sync")
        if self.restore_gpus and self.code:
            raise KeyProblem("restore_gpus", "your code restores in the processes that saved. Remove this key")
        if self.restore_gpus and not self.restore:
            raise KeyProblem("restore_gpus", "nothing is restored. Set restore to true, or remove this key")
        return self

    def as_the_code_saves(self, found: CodeFacts | None, gpus: int) -> Self:
        """The keys of plain saves with the code's size and staging. The job's model works from those."""
        assert self.code
        size = max(gpus, found.saved_bytes if found else 0)
        keys = {key: CheckpointKeys.model_fields[key].default for key in DECIDED_BY_CODE}
        keys |= {"size": size, "restore": self.restore and self.code.restore is not None}
        if found and found.staging_time:
            keys |= {"mode": "async", "staging_rate": size / gpus / found.staging_time}
        return self.model_copy(update=keys)

    def tier_specs(self, target: TargetSpec, only_tier: str) -> list[TierSpec]:
        return self.tiers or [TierSpec(name=only_tier, target=target)]

    def check_for(self, gpus: int, target: TargetSpec) -> None:
        """What depends on the pattern around these keys. `target` is used where there are no tiers."""
        tiers = self.tier_specs(target, "target")
        if self.code:
            for tier in tiers:
                check_reachable("code", tier.target)
            check_one_store("code", [tier.target for tier in tiers])
            return
        self._check_library([tier.target for tier in tiers], gpus)
        if not self.restore_gpus or self.restore_gpus == gpus:
            return
        if all(tier.is_node_local for tier in tiers):
            raise KeyProblem("restore_gpus", "only a shared tier can be restored on other GPUs. Add one")
        if max(self.restore_gpus, gpus) > _MOST_RESHARDING * min(self.restore_gpus, gpus):
            raise KeyProblem(
                "restore_gpus",
                f"like gpus, this counts simulated GPUs, and the job is resized in proportion. With "
                f"{counted(gpus, 'GPU')}, give up to {_MOST_RESHARDING} times as many or as few",
            )

    def _check_library(self, targets: list[TargetSpec], gpus: int) -> None:
        library = self.library
        if library is None:
            return
        tensors.check_size(self.model, self.size_per_gpu or (self.size or 0) // gpus)
        if self.layout == "shared-file" or (self.layout == "rank-zero" and not library.may_gather):
            raise KeyProblem("layout", f"{library.name} cannot write that. Use per-gpu, or remove library")
        if not all(map(is_imitated, targets)):
            raise KeyProblem("library", f"{library.name} is imitated only on S3 and folders. Give one of those")
        if not library.saves_to_s3 and any(scheme_of(target.url) == "s3" for target in targets):
            raise KeyProblem(
                "library", f"{library.name} is imitated only on folders. Give one, or choose dcp for a bucket"
            )
        if not library.saves_to_folders and all(map(is_folder, targets)):
            raise KeyProblem("library", f"{library.name} cannot save to a folder. Give an s3:// target, or choose dcp")

    def check_tiers_reached(self, saves: int) -> None:
        for tier in self.tiers:
            if tier.every > saves:
                raise KeyProblem("tiers", f"none of the {saves} saves reaches '{tier.name}'. Lower its `every`")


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
            raise KeyProblem("checkpoint", f"the run has {steps} steps, so it would never save. Lower `every`")
        self.check_tiers_reached(saves)
