"""One run of one pattern, from the preflight to the probes. Every task takes these same steps."""

import math
import secrets
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from iobench.analysis.job.facts import RunsCode
from iobench.base.errors import InputError
from iobench.base.log import log
from iobench.cluster.pool import WorkerGroup
from iobench.engine.io.target import Target
from iobench.engine.layout import Layout, Task
from iobench.host.resources import describe_host
from iobench.patterns.abilities import FitsHosts, PrefersDirect, ReadsExistingData, data_read_by
from iobench.patterns.pattern import BasePattern, Pattern, TargetUse
from iobench.patterns.plan import Plan
from iobench.patterns.registry import definitions_for
from iobench.results.code import UsedCode
from iobench.results.measured.measurement import Measurement
from iobench.results.measured.raw import RawRun
from iobench.results.network import HostNetwork
from iobench.results.parts import HostFacts, TargetFacts
from iobench.results.summary import RunSummary
from iobench.runner import planning, preparation
from iobench.runner.assignment import Assignment
from iobench.runner.measuring import Entry, measure_at_once
from iobench.runner.output.provenance import Provenance
from iobench.runner.probe_runs import ProbeRuns, room_for_probes
from iobench.runner.probing import Prober
from iobench.runner.room import check_open_files, check_room
from iobench.runner.session import Session
from iobench.runner.storage import preflight
from iobench.runner.storage.direct import allows_direct
from iobench.runner.storage.folders import Folders, cache_target
from iobench.runner.storage.preflight import warnings_of_all_hosts
from iobench.runner.workers import Workers, modules_of


class Placement(NamedTuple):
    """The hosts that a pattern may use, and how many patterns run on them at once."""

    hosts: list[str]
    sharers: int


def unanalysed(pattern: BasePattern, plan: Plan, notes: Sequence[str], provenance: Provenance) -> RawRun:
    """All that is known of a run before it has touched a storage."""
    found = [str(plan.survey)] if plan.survey else []
    summary = RunSummary(
        name=pattern.name,
        status="failed",
        gpus=pattern.gpus,
        pattern=pattern.model_dump(mode="json", exclude_none=True),
        definitions=definitions_for(pattern, pattern.require),
        workload=plan.workload,
        facts=plan.facts,
        assumptions=[*found, *plan.assumptions, *notes],
        **provenance,
    )
    return RawRun(summary, plan.metrics, [], Measurement.empty(range(pattern.gpus)))


class PatternRun:
    def __init__(self, session: Session, pattern: Pattern, plan: Plan, placement: Placement | None = None) -> None:
        hosts = session.hosts
        self.pattern = pattern
        placement = placement or Placement(list(dict.fromkeys(hosts.names)), 1)
        self._own_hosts, self._sharers = placement.hosts[: pattern.hosts], placement.sharers
        self._hosts, self._open_targets, self._pool, self._progress = (
            hosts,
            session.open_targets,
            session.pool,
            session.progress,
        )
        self._plan = plan
        # What was found out about the hosts and the storage.
        self._notes: list[str] = []
        self.measurement = Measurement.empty(range(pattern.gpus))
        self._gpu_hosts = [hosts.name] * pattern.gpus
        self._targets: dict[str, TargetFacts] = {}
        self._host_facts: list[HostFacts] = []
        # The folder of a dataset that is there already, and its whole address.
        self._kept: str | None = None
        self._reused: str | None = None
        self._retried_in_preparing = False
        # True once every GPU has run to its end. Only task 0 can tell.
        self.has_finished = False
        # False once it is certain that no upload was begun and not finished.
        self.uploads_possible = True
        self._places: dict[str, TargetUse] = {}
        self._folders: Folders | None = None
        self._workers = Workers(hosts, session.pool, session.progress, session.users_code)

    async def measure(self) -> None:
        """Raises the reason if the run ends early. `raw_run` has what was measured until then."""
        await self.look()
        await self._hosts.each(self._check_room())
        await self.prepare()
        await measure_at_once(self.pattern.name, [self.entry()], self._hosts, self._pool, self._progress)

    async def look(self) -> None:
        """Connect, look at any existing data, and lay the GPUs out. No data is written yet."""
        hosts = self._hosts
        self.pattern.check_hosts(len(self._own_hosts))
        if hosts.name in self._own_hosts:
            await self._pool.preload(modules_of(self.pattern))
        await self._settle_direct()
        self._fit_to_the_hosts()
        await hosts.each(self._connect())
        self._workers.run_id = await hosts.call_on_root(lambda: secrets.token_hex(8))
        await self._inspect()
        if self._plan.survey:
            self._progress.note(str(self._plan.survey))
        log.info("Pattern: %s", self.pattern.model_dump(mode="json", exclude_none=True))
        log.debug("Plan: %s", self._plan.metrics)
        await self._note_clients()
        await self._lay_out()
        for warning in await warnings_of_all_hosts(hosts, self._targets.values()):
            self._note(warning)
        self._kept = await self._kept_dataset()

    async def prepare(self) -> None:
        await self._make_folders(self._kept)
        self._retried_in_preparing = await self._prepare(self._kept)
        await self._prestage()

    async def _settle_direct(self) -> None:
        pattern = self.pattern
        if not (isinstance(pattern, PrefersDirect) and pattern.is_direct_by_default()):
            return
        is_allowed = await allows_direct(pattern, self._hosts, self._open_targets)
        self.pattern = pattern.with_direct(is_allowed)
        if not is_allowed:
            self._note(f"{pattern.named_targets()['target'].target.label} refuses O_DIRECT, so the page cache is used.")
            self._plan = planning.make_plan(self.pattern)

    def _fit_to_the_hosts(self) -> None:
        if isinstance(self.pattern, FitsHosts):
            layout = Layout(self.pattern.gpus, [Task(name, name in self._own_hosts) for name in self._hosts.names])
            self.pattern = self.pattern.with_gpus_on_a_host(max(map(len, layout.host_gpus.values())))
            self._plan = planning.make_plan(self.pattern)

    async def _connect(self) -> None:
        self._places = self.pattern.named_targets()
        for name, place in self._places.items():
            self._targets[name] = await preflight.describe(await self._open_targets.connection(place.target))
            self._targets[name].name = name
            await self._open_targets.other_endpoints(place.target)
            log.info("Target: %s", self._targets[name].model_dump())

    async def _inspect(self) -> None:
        """Only existing data can change the plan that was handed down."""
        hosts, pattern = self._hosts, self.pattern
        existing = {name: place.target for name, place in self._places.items() if place.role == "read-only"}
        if not (existing and isinstance(pattern, ReadsExistingData)):
            return
        connections = {name: await self._open_targets.connection(spec) for name, spec in existing.items()}
        self.pattern = found = await hosts.on_root(lambda: pattern.inspect(connections))
        # Each task was sent a copy. One on each host stays.
        if shared := found.shared_bytes():
            handles = await hosts.exchange(shared.handle)
            shared.give_way_to(handles[hosts.names.index(hosts.name)])
        self._plan = planning.make_plan(found)

    async def _note_clients(self) -> None:
        """Say so where any host does not use the client that was asked for."""
        of_tasks = await self._hosts.exchange({name: facts.client_note for name, facts in self._targets.items()})
        for name, facts in self._targets.items():
            note = next(filter(None, (notes[name] for notes in of_tasks.values())), None)
            if self._places[name].target.asks_for_queues and not self._plan.workload.is_queued:
                note = f"This load has no queue of blocks for `client: {facts.client}`, so threads sent its requests."
            if note:
                facts.client, facts.client_note = Target.client, note
                self._note(note)

    def _note(self, note: str) -> None:
        """Say it now, and in the result."""
        self._notes.append(note)
        self._progress.note(note)

    async def _lay_out(self) -> None:
        hosts = self._hosts
        processes = planning.processes_for(self.pattern, hosts.names.count(hosts.name), self._sharers)
        for place in self._places.values():
            if (await self._open_targets.connection(place.target)).target.process_local:
                if hosts.size > 1 or self.pattern.processes not in ("auto", 1):
                    raise InputError(f"only one process can see {place.target.label}. Set processes to 1")
                processes = 1
        if hosts.name not in self._own_hosts:
            processes = 0
        found = await hosts.exchange((processes, describe_host()))
        self._workers.tasks = [Task(hosts.names[rank], processes) for rank, (processes, _) in found.items()]
        layout = self._workers.layout(self.pattern)
        self._gpu_hosts = self._workers.gpu_hosts(self.pattern)
        workers = Counter(worker.host for worker in layout.workers)
        facts = {hosts.names[rank]: facts for rank, (_, facts) in found.items()}
        self._host_facts = [
            HostFacts(name=name, gpus=len(gpus), processes=workers[name], **facts[name])
            for name, gpus in layout.host_gpus.items()
        ]
        for host in self._host_facts:
            log.info("Host: %s", host.model_dump())

    async def _kept_dataset(self) -> str | None:
        """The folder of a dataset that can be reused. Where each host has its own, all must have one."""
        data, open_targets = self.pattern.generated_data(), self._open_targets
        if data is None or self._places["target"].role != "dataset":
            return None
        spec = self._places["target"].target

        async def find() -> str | None:
            if not open_targets.makes_folders_in(spec):
                return ""
            marked = await open_targets.find_dataset(spec, data)
            return marked.name if marked else None

        found = await self._hosts.each(find())
        return None if None in found.values() else found[open_targets.maker_of(spec)]

    async def room_needed(self) -> tuple[list[tuple[TargetFacts, int]], int]:
        """The bytes to be written in each place, and this host's memory. Raises if too few files may be open."""
        plan, layout, needs = self._plan, self._workers.layout(self.pattern), []
        on_host = len(layout.host_gpus.get(self._hosts.name, ())) / layout.gpus
        for name, place in self._places.items():
            size = 0 if self._kept and place.role == "dataset" else plan.stored.get(name, 0)
            whole = place.target.shared or place.role == "dataset"
            needs.append((self._targets[name], size if whole else round(size * on_host)))
            if cache := place.target.cache:
                facts = await preflight.describe(await self._open_targets.connection(cache_target(place.target)))
                needs.append((facts, min(cache.capacity, int(plan.metrics.get("dataset.bytes", cache.capacity)))))
        if not self._targets[next(iter(self._places))].does_no_io:
            check_open_files(plan, max(len(worker.gpus) // worker.parts for worker in layout.workers))
        return needs, self._workers.memory_needed(self.pattern, plan)

    async def _check_room(self) -> None:
        check_room(*await self.room_needed())

    async def _make_folders(self, kept: str | None) -> None:
        self._folders = folders = Folders(self.pattern, self._places, self._hosts, self._open_targets)
        await folders.make(kept)
        await self._hosts.each(folders.check(self._targets, self._plan.patience))
        await self._hosts.each(folders.check_parts(self._plan))
        if (places := await folders.with_what_was_learnt()) != self._places:
            # The storage may have turned out unable to do what the pattern needs.
            self._plan, self._places = planning.make_plan(self.pattern, places), places
        await self._hosts.each(folders.foresee_versions(self._targets, self._plan))
        self._workers.addresses, self._workers.scratch = folders.addresses(), folders.scratch()
        for note in folders.notes:
            self._note(note)

    async def _prepare(self, kept: str | None) -> bool:
        """Write the dataset, unless one was kept. Returns whether any request was sent twice."""
        data, address = self.pattern.generated_data(), self._workers.addresses.get("target")
        if data is None or address is None or not address.folder:
            return False
        if kept:
            self._reused = f"{address.target.label}/{kept}"
            self._progress.note(f"Reusing the dataset in {self._reused}")
            return False
        local = not address.target.shared
        work = partial(preparation.write_dataset, data, local)
        assignment = Assignment(
            work, {"target": address._replace(writable=True, cache_folder=None)}, self._workers.run_id
        )
        copies = len(set(self._hosts.names)) if local else 1
        with self._progress.stage("Preparing data", size=data.total_bytes * copies) as on_progress:
            found = await self._pool.run(assignment, self._workers.one_lane_a_worker(), on_progress)
        if self._places["target"].role == "dataset":
            await self._hosts.each(self._mark_ready(address.folder))
        return await self._hosts.call_on_root(lambda: bool(found.retries))

    async def _mark_ready(self, folder: str) -> None:
        if self._hosts.reason:
            return
        for marked in [made for made in self._open_targets.made if made.folder == folder]:
            await self._open_targets.mark(marked, ready=True)

    async def _prestage(self) -> None:
        data, address = data_read_by(self.pattern), self._workers.addresses.get("target")
        if data and address and (self._targets["target"].prestaged or address.target.prestages_in_provider_cache):
            local = address.target.cache is not None
            assignment = Assignment(
                partial(preparation.prestage, data, local), {"target": address}, self._workers.run_id
            )
            copies = len(set(self._hosts.names)) if local else 1
            with self._progress.stage("Pre-staging", work=data.count * copies) as on_progress:
                await self._pool.run(assignment, self._workers.one_lane_a_worker(), on_progress)

    def take(self, found: Measurement, networks: Mapping[str, HostNetwork]) -> None:
        """`networks` are by host."""
        self.measurement = found
        for host in self._host_facts:
            host.network = networks.get(host.name)
        has_code = self._plan.workload.code is not None
        self.has_finished = (has_code or bool(found.traffic)) and self._hosts.reason is None
        self.uploads_possible = (
            has_code or self._retried_in_preparing or bool(found.retries) or self._hosts.reason is not None
        )
        log.info(
            "Measured for %.3f s, with %d errors and these retries: %s",
            found.elapsed,
            found.errors,
            dict(found.retries),
        )
        if self.has_finished and self._folders:
            for note in self._folders.count_what_stays(self._targets, found):
                self._note(note)
        for request in found.failed:
            log.warning("GPU %d could not %s %s: %s", request.gpu, request.operation, request.key, request.error)

    def entry(self, start: float = 0.0) -> Entry:
        """Once it is prepared."""
        assignment, layout = (
            self._workers.assignment(self.pattern, self._workers.addresses),
            self._workers.layout(self.pattern),
        )
        workload = self._plan.workload
        step_time = workload.loader.step_time if workload.loader else math.inf
        worker_group = WorkerGroup(assignment, layout, workload.in_flight or 1, start, self.pattern.name, step_time)
        return Entry(self.pattern.name, worker_group, self._plan, list(self._targets.values()), self.take)

    def _plan_as_measured(self) -> Plan:
        """Only a run shows what the user's code saves."""
        code = self._plan.workload.code
        if not (code and isinstance(self.pattern, RunsCode)):
            return self._plan
        return planning.make_plan(self.pattern.as_measured(code.measured_in(self.measurement)), self._places)

    def raw_run(self, notes: Sequence[str], provenance: Provenance) -> RawRun:
        """What has been measured so far. Its status is for the caller to set."""
        raw = unanalysed(self.pattern, self._plan_as_measured(), [*self._notes, *notes], provenance)
        if (code := self._workers.users_code) and self._plan.workload.code:
            raw.summary.code = UsedCode(
                file=Path(code.file).name, sha256=code.sha256, versions=self.measurement.versions
            )
        raw.summary.targets, raw.summary.hosts = list(self._targets.values()), self._host_facts
        raw.summary.reused_dataset = self._reused
        raw.gpu_hosts, raw.measurement = self._gpu_hosts, self.measurement
        return raw

    async def probe(self, raw: RawRun | None, is_alone: bool = True) -> None:
        """Adds the probes to `raw`, which only task 0 has. `is_alone` is False if other jobs ran beside it."""
        workload = self._plan.workload
        if not self.pattern.probes or (workload.varies_load and not workload.is_on_demand):
            return
        stored, gpus = self._plan.stored, self.pattern.gpus
        here = {name: room_for_probes(facts, stored.get(name, 0), gpus) for name, facts in self._targets.items()}
        rooms = await self._hosts.exchange(here | dict.fromkeys(self._folders.for_good if self._folders else (), 0))
        least = {name: min(own[name] for own in rooms.values()) for name in self._places}
        prober = Prober(self.pattern, raw, least, is_alone)
        while chosen := await self._hosts.call_on_root(prober.choose):
            # A probe may be stopped in the middle of an upload.
            self.uploads_possible = True
            await ProbeRuns(self.pattern, self._workers, prober).run(chosen)
