"""`throughput`: reads, writes or a mix of operations with no compute between them, as fio or warp would send them."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from iobench.analysis.run import Run
from iobench.base.section import KeyProblem, Time, TimeOrZero, plain_key
from iobench.engine.gpu import Gpu
from iobench.engine.io.target import Target
from iobench.engine.phases import Phase
from iobench.patterns.abilities import Cautions, PlainLoad
from iobench.patterns.load_changes import JobShape, LoadChanges
from iobench.patterns.pattern import GeneratedData, Pattern, TargetUse
from iobench.patterns.plan import Plan
from iobench.patterns.throughput import figures, planning
from iobench.patterns.throughput.data import JoinedObjects
from iobench.patterns.throughput.keys import FILE_OPERATIONS, MOST_TEAMS, LoadKeys, Team
from iobench.patterns.throughput.load import SPARE_OBJECTS, Load
from iobench.patterns.throughput.load_changes import ThroughputChanges
from iobench.patterns.throughput.moving_blocks import READ_BACK, MovingBlocks
from iobench.patterns.throughput.moving_objects import MovingObjects
from iobench.results.document import ReportSection
from iobench.results.measured.measurement import MAIN_PHASE, UNMEASURED

# A warm-up begins in the middle of a lap, so that the measurement does not begin on what it has just read.
_WARM_UP_FROM = 0.5


class Throughput(LoadKeys, Pattern, PlainLoad, Cautions):
    metric_definitions = figures.DEFINITIONS

    duration: Time | None = None
    warmup: TimeOrZero = 0.0
    teams: Annotated[list[Team], Field(min_length=1, max_length=MOST_TEAMS)] | None = None

    @classmethod
    def with_defaults(cls, values: dict[str, object]) -> dict[str, object]:
        teams = values.get("teams")
        if isinstance(teams, list):
            common = {key: value for key, value in values.items() if key in LoadKeys.model_fields}
            values = values | {"teams": [_with_common(team, common) for team in teams]}
        return super().with_defaults(values)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.teams and (in_teams := sum(team.gpus for team in self.teams)) != self.gpus:
            raise KeyProblem("gpus", f"the teams have {in_teams} GPUs in all. Set it to that, or change theirs")
        # From a host's cache, blocks that two GPUs read at once would not test the storage.
        may_repeat = bool(self.duration) and not (
            self.laps or self.target.cache or self.target.reads_through_page_cache
        )
        for load in self.loads:
            load.check(may_repeat)
            if self.warmup and load.keys.operation in ("create", "delete"):
                raise KeyProblem("warmup", f"it would leave nothing to {load.keys.operation}. Remove it")
            if load.keys.operation == "create" and any(one.writes for one in self.loads):
                raise KeyProblem("teams", "`create` cannot run beside writes, whose flushes count alike. Run it alone")
            if self.teams and load.moves == "blocks" and load.keys.sharing == "split":
                raise KeyProblem("sharing", "teams that move blocks need `sharing: own` or `same`")
        # A copy with other values must work them out anew.
        del self.__dict__["loads"]
        return self

    @cached_property
    def loads(self) -> list[Load]:
        is_on_a_folder = self.target.scheme == "file"
        if not self.teams:
            return [Load(self, range(self.gpus), "object", self.seed, is_on_a_folder)]
        ends = accumulate(team.gpus for team in self.teams)
        return [
            Load(team, range(end - team.gpus, end), f"team-{number}-object", self.seed, is_on_a_folder)
            for number, (team, end) in enumerate(zip(self.teams, ends, strict=True), 1)
        ]

    def generated_data(self) -> GeneratedData | None:
        sets = [load.data for load in self.loads if load.is_prepared]
        return JoinedObjects(sets) if len(sets) > 1 else next(iter(sets), None)

    def named_targets(self) -> dict[str, TargetUse]:
        # Objects that the run changes can be no dataset for a later one.
        is_changed = any(load.changes_objects for load in self.loads)
        return {"target": TargetUse(self.target, "work" if is_changed else "dataset")}

    def operations(self) -> set[str]:
        read_back = {"read" for load in self.loads if load.keys.read_back}
        return {operation for load in self.loads for operation in load.shares} | read_back

    def caution(self) -> str | None:
        is_unflushed = any(load.writes and load.is_on_a_folder and not load.keys.durable for load in self.loads)
        return "does not wait for fsync, so its writes are not durable" if is_unflushed else None

    def length(self) -> float | None:
        return self.duration

    def changes_towards(self, job: JobShape, seconds: float) -> LoadChanges:
        return ThroughputChanges(self, job, seconds)

    def most_parts(self) -> int:
        return min(map(self._most_parts_of, self.loads))

    def _most_parts_of(self, load: Load) -> int:
        if load.moves == "blocks":
            # A queue, like a job of fio, is one thread's.
            is_one_queue = self.target.asks_for_queues or load.keys.sharing != "split"
            return 1 if is_one_queue else load.keys.concurrency
        needed = SPARE_OBJECTS if len(load.shares) > 1 else 1
        return max(1, min(load.keys.concurrency, load.objects // len(load.gpus) // needed))

    def plan(self, targets: Mapping[str, Target]) -> Plan:
        plan = planning.plan(self.loads, targets["target"], self.duration, self.warmup, self.verify)
        plan.reads_at_random = self.access != "sequential"
        return plan

    async def run(self, gpu: Gpu) -> None:
        load = next(load for load in self.loads if gpu.rank in load.gpus)
        mover = MovingBlocks(gpu, load) if load.moves == "blocks" else MovingObjects(gpu, load)
        await mover.get_ready()
        if self.warmup:
            await self._evict(gpu, UNMEASURED)
            async with mover.open(UNMEASURED):
                await gpu.barrier("warm-up")
                await mover.move(Phase(UNMEASURED, gpu.now()), self.warmup, math.inf, _WARM_UP_FROM)
            await gpu.barrier("warm-up")
            gpu.forget_endpoints()
        await self._evict(gpu, MAIN_PHASE)
        async with mover.open(MAIN_PHASE), gpu.phase() as phase:
            await mover.move(phase, self.duration or math.inf, load.laps(self.duration))
        if any(one.keys.read_back for one in self.loads):
            await self._read_back(gpu, mover if isinstance(mover, MovingBlocks) and load.keys.read_back else None)

    async def _read_back(self, gpu: Gpu, mover: MovingBlocks | None) -> None:
        """It is a phase of its own, so that the reads and the writes are each rated over their own time."""
        if not (mover and mover.finished_laps):
            async with gpu.span(READ_BACK):
                return
        async with mover.open(READ_BACK):
            await mover.evict_own_files(lap=0)
            async with gpu.span(READ_BACK) as phase:
                await mover.move(phase, self.duration or math.inf, mover.finished_laps)

    async def _evict(self, gpu: Gpu, activity: str) -> None:
        # Evicting opens every file, which would leave its name in a cache.
        if (data := self.generated_data()) and any(load.keys.operation not in FILE_OPERATIONS for load in self.loads):
            await gpu.evict(gpu.storage_for(activity), data.count, data.blob)

    def own_metrics(self, run: Run) -> Mapping[str, float]:
        return figures.metrics(run, self.loads)

    def own_sections(self, run: Run) -> Sequence[ReportSection]:
        return [figures.section(run, self.loads)]

    def own_headline(self, run: Run, general: list[str]) -> list[str]:
        return general + figures.headline(run, self.loads, is_durable=not self.caution())


def _with_common(team: Any, common: dict[str, object]) -> Any:
    if not isinstance(team, dict):
        return team
    own = set(map(plain_key, team))
    if any(plain_key(key) == "operation" and plain_key(value) != "mixed" for key, value in team.items()):
        own.add("mix")
    return {key: value for key, value in common.items() if key not in own} | team
