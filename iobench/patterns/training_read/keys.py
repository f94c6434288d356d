"""The keys of `training-read`, their checks, and the loading that they describe."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import PrivateAttr, model_validator

from iobench.base.section import Count, CountOrZero, KeyProblem, Size, Time, TimeOrZero, choice, plain_key
from iobench.base.units import MIB
from iobench.base.urls import scheme_of
from iobench.patterns.checkpoint.keys import CheckpointInTraining
from iobench.patterns.checkpoint.saves import Saves
from iobench.patterns.code.keys import SavingCode, TrainingCode, names
from iobench.patterns.code.pattern import PatternWithCode
from iobench.patterns.datasets.generated import GeneratedShards
from iobench.patterns.datasets.index import ExistingShards
from iobench.patterns.datasets.shards import Shards
from iobench.patterns.datasets.spec import DatasetSpec
from iobench.patterns.pattern import InFlight
from iobench.patterns.plan import Survey
from iobench.patterns.training_read.imitation import Imitation
from iobench.patterns.training_read.libraries import AnyLibrary
from iobench.patterns.training_read.loader import Schedule
from iobench.patterns.training_read.prefetcher import Loading

Order = Annotated[
    Literal["sequential", "shuffled-shards", "random-samples"],
    choice("sequential", "shuffled-shards", "random-samples"),
]
# Times that are added up may fall this far short of a round total.
ROUNDING = 1e-9
REQUEST_SIZE = 8 * MIB


class TrainingReadKeys(PatternWithCode):
    dataset: DatasetSpec
    order: Order = "shuffled-shards"
    library: AnyLibrary | None = None
    code: TrainingCode | None = None
    request_size: Size = REQUEST_SIZE
    decode_time: TimeOrZero = 0.0
    batch_size: Count = 32
    step_time: TimeOrZero = 0.1
    step_time_stdev: TimeOrZero = 0.0
    readers: InFlight = 4
    prefetch: CountOrZero = 2
    epochs: Count | None = None
    steps: Count | None = None
    duration: Time | None = None
    checkpoint: CheckpointInTraining | None = None
    mlperf: bool = False
    _existing: ExistingShards | None = PrivateAttr(None)
    _survey: Survey | None = PrivateAttr(None)
    # Gives a probe's shards names that no cache has seen.
    _prefix: str = PrivateAttr("")

    @classmethod
    def with_defaults(cls, values: dict[str, object]) -> dict[str, object]:
        code, checkpoint = values.get("code"), values.get("checkpoint")
        if isinstance(code, dict) and isinstance(checkpoint, dict) and checkpoint and not names("save", checkpoint):
            # The functions of saves may stand beside the loader's, or among the checkpoint's keys.
            of_saves = {key: name for key, name in code.items() if plain_key(key) in SavingCode.model_fields}
            rest = {key: name for key, name in code.items() if key not in of_saves}
            return (
                values | {"code": rest or None, "checkpoint": checkpoint | {"code": of_saves}} if of_saves else values
            )
        return values | {"checkpoint": None} if checkpoint == {} else values

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = [key for key in ("epochs", "steps", "duration") if getattr(self, key)]
        if len(given) > 1:
            raise KeyProblem(given[1], f"{given[0]} sets the run's length already. Remove one of the two")
        self._check_code()
        if self.library and self._reads_a_folder and not self.library.reads_folders:
            raise KeyProblem("library", f"{self.library.name} cannot read a folder. Give an s3:// target or dataset")
        self._check_data()
        if self.checkpoint and any(tier.name == "target" for tier in self.checkpoint.tiers):
            raise KeyProblem("checkpoint", "the name 'target' is the dataset's. Give the tier another")
        if self.checkpoint:
            try:
                self.checkpoint.check_for(self.gpus, self.checkpoint.target or self.target)
            except KeyProblem as error:
                raise KeyProblem("checkpoint", f"{error.key}: {error}") from None
        self._check_saves_happen()
        # A copy with other values must work it out anew.
        self.__dict__.pop("loading", None)
        return self

    def _check_code(self) -> None:
        if self.code and self.code.save and self.checkpoint:
            raise KeyProblem("code", "checkpoint.code names the functions of saves already. Remove one of the two")
        if self.code and self.code.save:
            raise KeyProblem("code", "say how often to save, as with `checkpoint: {every: 100}`")

    def functions(self) -> dict[str, str]:
        sections = filter(None, [self.code, self.checkpoint.code if self.checkpoint else None])
        return {f"code.{key}": name for section in sections for key, name in section.functions.items()}

    def _check_saves_happen(self) -> None:
        most = math.ceil(self.duration / self.step_time) if self.duration and self.step_time else None
        if self.checkpoint and (steps := self._steps() or most):
            self.checkpoint.check_reached(steps // self.checkpoint.every, steps)

    def _check_data(self) -> None:
        if (data := self._data()) is None:
            return
        if data.samples < self.gpus * self.batch_size:
            raise KeyProblem(
                "dataset",
                f"the dataset has {data.samples:,} samples, but one step of {self.gpus:,} GPUs takes "
                f"{self.gpus * self.batch_size:,}. Use more samples, or lower batch_size or gpus",
            )
        if self.library and (problem := self.library.problem(self.loading)):
            raise KeyProblem("library", problem)

    def _generated(self) -> GeneratedShards:
        spec = self.dataset.generated_as(self.library.generated_format) if self.library else self.dataset
        return GeneratedShards(spec, self.seed, self._prefix)

    def _data(self) -> Shards | None:
        return self._existing if self.dataset.url else self._generated()

    def _steps(self) -> int | None:
        return self.loading.steps if self._data() else self.steps

    @property
    def _reads_a_folder(self) -> bool:
        return scheme_of(self.dataset.url or self.target.url) == "file"

    @property
    def _streams(self) -> bool:
        return self.order != "random-samples"

    def _saves(self) -> Saves | None:
        if self.checkpoint is None:
            return None
        return Saves(
            self.checkpoint,
            self.gpus,
            self.checkpoint.target or self.target,
            "checkpoint",
            self.job,
            measured=self._measured,
        )

    @cached_property
    def loading(self) -> Loading:
        data, restarts = self._data(), not (self.steps or self.duration)
        assert data
        loading = Loading(
            data,
            self.gpus,
            self.order,
            self.seed,
            self.batch_size,
            self.readers,
            self.prefetch,
            self.batch_size * self.decode_time,
            self._reads_a_folder,
            restarts=restarts,
        )
        full_steps = data.samples // (self.gpus * self.batch_size)
        per_epoch = self.library.steps_per_epoch(loading) if self.library else full_steps
        return replace(
            loading, steps_per_epoch=per_epoch, steps=(self.epochs or 1) * per_epoch if restarts else self.steps
        )

    @property
    def _schedule(self) -> Schedule | Imitation:
        return Imitation(self.loading, self.library) if self.library else Schedule(self.loading, self.request_size)

    def changed(self, changes: dict[str, Any], prefix: str = "") -> Self:
        """A copy with other values. The names of its generated shards begin with `prefix`."""
        copy = self.model_copy(update=changes)
        copy._prefix = prefix
        copy.__dict__.pop("loading", None)
        return copy
