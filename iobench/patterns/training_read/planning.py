"""What `training-read` settles before it runs: its targets, its dataset and its plan."""

import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Self

from iobench.base.errors import InputError
from iobench.base.section import KeyProblem
from iobench.engine.io.connection import Connection
from iobench.engine.io.target import Target
from iobench.engine.shared_bytes import SharedBytes
from iobench.patterns.checkpoint.pattern import plan_saves
from iobench.patterns.datasets import existing
from iobench.patterns.datasets.locations import target_for
from iobench.patterns.datasets.shards import Shards
from iobench.patterns.imitation.storage_kinds import mapped_by_default
from iobench.patterns.pattern import GeneratedData, TargetUse
from iobench.patterns.plan import Plan
from iobench.patterns.training_read.keys import REQUEST_SIZE, ROUNDING, TrainingReadKeys
from iobench.patterns.training_read.traffic import LoaderTraffic
from iobench.results.workload import Loader, Workload


class PlannedTrainingRead(TrainingReadKeys):
    def named_targets(self) -> dict[str, TargetUse]:
        source = TargetUse(self.target, "dataset")
        if self.dataset.url:
            source = TargetUse(target_for(self.dataset.url, self.target), "read-only")
        if self.library and self.library.maps_files:
            source = source._replace(target=mapped_by_default(source.target))
        return {"target": source} | (saves.named_targets() if (saves := self._saves()) else {})

    def generated_data(self) -> GeneratedData | None:
        return None if self.dataset.url else self._generated()

    def existing_data(self) -> Shards | None:
        return self._existing

    def most_parts(self) -> int:
        return 1 if self.functions() else self.readers

    def check_hosts(self, hosts: int) -> None:
        if saves := self._saves():
            saves.check_hosts(hosts)

    async def inspect(self, connections: Mapping[str, Connection]) -> Self:
        if not self.dataset.url:
            return self
        found = self.changed({})
        may_be_a_prefix = bool(self.library and self.library.takes_a_prefix)
        found._existing, found._survey = await existing.index(self.dataset, connections["target"], may_be_a_prefix)
        if found._existing.groups and not self._streams:
            raise InputError("Parquet is read by row group, not by sample. Set order to shuffled-shards")
        try:
            found._check_data()
            found._check_saves_happen()
        except KeyProblem as error:
            raise InputError(f"{error.key}: {error}") from None
        return found

    def shared_bytes(self) -> SharedBytes | None:
        return self._existing.shared if self._existing else None

    @property
    def bare_loader(self) -> Loader:
        """What is known of it without the dataset."""
        release, decode_time = self.library.release if self.library else None, self.batch_size * self.decode_time
        loader = Loader(self.step_time, self.readers, self.prefetch, library=release, decode_time=decode_time)
        is_random = self.order != "sequential" if self.library else not self._streams
        return replace(loader, maps_at_random=is_random and self.maps_files)

    @property
    def maps_files(self) -> bool:
        return self.named_targets()["target"].target.maps_files

    def traffic(self, steps: int) -> LoaderTraffic:
        return self._schedule.traffic(steps)

    def plan(self, targets: Mapping[str, Target]) -> Plan:
        loader = self.bare_loader
        plan = Plan(facts={"order": self.order, "request_size": self.request_size}, survey=self._survey)
        plan.reads_at_random = not self._streams
        if self._data() is None:
            plan.assumptions.append("An existing dataset's size and demand are known only after a look: add --inspect.")
        else:
            loader = self._plan_reads(plan, loader, targets["target"])
        plan.workload = Workload(loader, in_flight=self.readers * loader.requests_at_once)
        plan.facts |= asdict(loader) | {"mlperf": self.mlperf}
        self._plan_saves(plan, targets)
        return plan

    def _plan_saves(self, plan: Plan, targets: Mapping[str, Target]) -> None:
        if self.checkpoint and (saves := self._saves()):
            plan_saves(saves, plan, targets, int(plan.metrics.get("steps", 0)) // self.checkpoint.every, self.verify)
            if "steps" not in plan.metrics:
                plan.written |= dict.fromkeys(saves.named_targets(), math.inf)

    def _plan_reads(self, plan: Plan, loader: Loader, target: Target) -> Loader:
        loading, data = self.loading, self.loading.data
        by_clock = math.ceil(self.duration / self.step_time - ROUNDING) if self.duration and self.step_time else 0
        steps = loading.steps or by_clock
        traffic = self.traffic(steps)
        plan.metrics |= {"dataset.bytes": data.total_bytes, "dataset.samples": data.samples}
        plan.work = loading.steps and loading.steps * self.gpus
        if self.step_time:
            plan.metrics["read.demand_per_gpu"] = traffic.batch_bytes / self.step_time
        if steps:
            plan.metrics |= {"steps": steps, "read.bytes": traffic.read_bytes, "read.requests": traffic.requests}
        if traffic.amplification:
            plan.metrics["read.amplification"] = traffic.amplification
        plan.seconds = self.duration or steps * self.step_time
        plan.buffer_bytes_per_gpu = self.readers * traffic.memory(target, self.verify)
        plan.assumptions += self._assumptions(traffic, target)
        if not self.dataset.url:
            plan.stored["target"] = data.total_bytes
        return traffic.described(loader, loading)

    def _assumptions(self, traffic: LoaderTraffic, target: Target) -> list[str]:
        found = [*self.loading.data.assumptions, *self._schedule.assumptions()]
        if self.library and self.request_size != REQUEST_SIZE:
            found.append("`request_size` has no effect, since the library decides that.")
        if traffic.streams and target.stores_bytes and (target.spec.cache or not target.streams):
            found.append("This target cannot hand over a response as it arrives, so each shard is read in pieces.")
        if self.decode_time:
            found.append("Decoding is a wait of `decode_time`, as if each reader had a core to itself.")
        if self.mlperf:
            found.append("This follows an MLPerf Storage workload, but is not an official MLPerf result.")
        return found
