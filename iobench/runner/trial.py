"""One run of one pattern, from the preflight to the probes. Every task takes these same steps."""

import secrets
from collections import Counter
from functools import partial

from iobench.base.errors import InputError, RunError
from iobench.base.log import log
from iobench.cluster.hosts import Hosts
from iobench.cluster.pool import Pool
from iobench.cluster.pulse import Pulse
from iobench.engine.layout import Task
from iobench.engine.target import Target
from iobench.patterns.pattern import Pattern, PlaceSpec
from iobench.patterns.registry import definitions_for
from iobench.results.measurement import Measurement
from iobench.results.network import HostNetwork
from iobench.results.parts import HostFacts, TargetFacts
from iobench.results.raw import RawRun
from iobench.results.summary import RunSummary
from iobench.runner import conditions, network, planning, preflight, preparation
from iobench.runner.assignment import Assignment
from iobench.runner.folders import Folders, cache_target
from iobench.runner.output import Provenance
from iobench.runner.probe_runs import ProbeRuns, room_for_probes
from iobench.runner.probing import Prober
from iobench.runner.progress import Progress
from iobench.runner.rig import Rig
from iobench.runner.site import Site
from iobench.runner.workspace import Workspace


class Trial:
    def __init__(self, pattern: Pattern, hosts: Hosts, site: Site, pool: Pool, progress: Progress) -> None:
        self.pattern = pattern
        self._hosts, self._site, self._pool, self._progress = hosts, site, pool, progress
        self._plan = planning.make_plan(pattern)
        self._measurement = Measurement.empty(range(pattern.gpus))
        self._gpu_hosts = [hosts.name] * pattern.gpus
        self._targets: dict[str, TargetFacts] = {}
        self._host_facts: list[HostFacts] = []
        self._reused: str | None = None
        # True once every GPU has run to its end. Only task 0 can tell.
        self.has_finished = False
        # False once it is certain that no upload was begun and not finished.
        self.uploads_possible = True
        self._places: dict[str, PlaceSpec] = {}
        self._rig = Rig(hosts, pool, progress)

    async def measure(self) -> None:
        """Raises the reason if the run ends early. `raw_run` has what was measured until then."""
        hosts = self._hosts
        self.pattern.check_hosts(min(self.pattern.hosts or hosts.size, len(set(hosts.names))))
        await hosts.each(self._connect())
        self.pattern, self._rig.run_id = await hosts.on_root(self._inspect)
        await self._share_on_host()
        self._plan = planning.make_plan(self.pattern)
        if self._plan.survey:
            self._progress.note(str(self._plan.survey))
        log.info("Pattern: %s", self.pattern.model_dump(mode="json", exclude_none=True))
        log.debug("Plan: %s", self._plan.metrics)
        await self._note_clients()
        await self._lay_out()
        for warning in await conditions.of_all_hosts(hosts, self._targets.values()):
            self._note(warning)
        kept = await self._kept_dataset()
        await hosts.each(self._check_room(kept))
        await self._make_folders(kept)
        retried = await self._prepare(kept)
        await self._prestage()
        await self._run_pattern()
        self.uploads_possible = retried or bool(self._measurement.retries)

    async def _connect(self) -> None:
        self._places = self.pattern.places()
        for name, place in self._places.items():
            self._targets[name] = await preflight.describe(await self._site.connection(place.target))
            self._targets[name].name = name
            await self._site.other_endpoints(place.target)
            log.info("Target: %s", self._targets[name].model_dump())

    async def _inspect(self) -> tuple[Pattern, str]:
        connections = {name: await self._site.connection(place.target) for name, place in self._places.items()}
        return await self.pattern.inspect(connections), secrets.token_hex(8)

    async def _share_on_host(self) -> None:
        """Each task was sent a copy. One on each host stays."""
        hosts = self._hosts
        if shared := self.pattern.shared_bytes():
            handles = await hosts.exchange(shared.handle)
            shared.give_way_to(handles[hosts.names.index(hosts.name)])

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
        self._plan.assumptions.append(note)
        self._progress.note(note)

    async def _lay_out(self) -> None:
        hosts = self._hosts
        processes = planning.processes_for(self.pattern, hosts.names.count(hosts.name))
        for place in self._places.values():
            if (await self._site.connection(place.target)).target.process_local:
                if hosts.size > 1 or self.pattern.processes not in ("auto", 1):
                    raise InputError(f"only one process can see {place.target.label}; set processes to 1")
                processes = 1
        if hosts.name not in list(dict.fromkeys(hosts.names))[: self.pattern.hosts]:
            processes = 0
        found = await hosts.exchange((processes, planning.describe_host()))
        self._rig.tasks = [Task(hosts.names[rank], processes) for rank, (processes, _) in found.items()]
        layout = self._rig.layout(self.pattern)
        self._gpu_hosts = self._rig.gpu_hosts(self.pattern)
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
        data, site = self.pattern.generated_data(), self._site
        if data is None or self._places["target"].role != "dataset":
            return None
        spec = self._places["target"].target

        async def find() -> str | None:
            if not site.makes_folders_in(spec):
                return ""
            workspace = await site.find_dataset(spec, data)
            return workspace.name if workspace else None

        found = await self._hosts.each(find())
        return None if None in found.values() else found[site.maker_of(spec)]

    async def _check_room(self, kept: str | None) -> None:
        plan, layout, needs = self._plan, self._rig.layout(self.pattern), []
        on_host = len(layout.host_gpus.get(self._hosts.name, ())) / layout.gpus
        for name, place in self._places.items():
            size = 0 if kept and place.role == "dataset" else plan.stored.get(name, 0)
            whole = place.target.shared or place.role == "dataset"
            needs.append((self._targets[name], size if whole else round(size * on_host)))
            if cache := place.target.cache:
                facts = await preflight.describe(await self._site.connection(cache_target(place.target)))
                needs.append((facts, min(cache.capacity, int(plan.metrics.get("dataset.bytes", cache.capacity)))))
        planning.check_room(needs, self._rig.memory_needed(self.pattern, plan))
        if not self._targets[next(iter(self._places))].does_no_io:
            planning.check_open_files(plan, max(len(worker.gpus) // worker.parts for worker in layout.workers))
        # Workers take a moment to start, and can do so while the folders are made.
        await self._pool.grow(len(layout.workers_of(self._hosts.rank)))

    async def _make_folders(self, kept: str | None) -> None:
        folders = Folders(self.pattern, self._places, self._hosts, self._site)
        await folders.make(kept)
        await self._hosts.each(folders.check(self._targets))
        if (places := await folders.with_what_was_learnt()) != self._places:
            # The storage may have turned out unable to do what the pattern needs.
            planning.make_plan(self.pattern, places)
            self._places = places
        self._rig.addresses, self._rig.scratch = folders.addresses(), folders.scratch()
        for note in folders.notes:
            self._note(note)

    async def _prepare(self, kept: str | None) -> bool:
        """Write the dataset, unless one was kept. Returns whether any request was sent twice."""
        data, address = self.pattern.generated_data(), self._rig.addresses.get("target")
        if data is None or address is None or not address.folder:
            return False
        if kept:
            self._reused = f"{address.target.label}/{kept}"
            self._progress.note(f"Reusing the dataset in {self._reused}")
            return False
        local = not address.target.shared
        work = partial(preparation.write_dataset, data, local)
        assignment = Assignment(work, {"target": address._replace(writable=True, cache_folder=None)}, self._rig.run_id)
        copies = len(set(self._hosts.names)) if local else 1
        with self._progress.stage("Preparing data", size=data.total_bytes * copies) as on_progress:
            found = await self._pool.run(assignment, self._rig.one_lane_a_worker(), on_progress)
        if self._places["target"].role == "dataset":
            await self._hosts.each(self._mark_ready(address.folder))
        return await self._hosts.call_on_root(lambda: bool(found.retries))

    async def _mark_ready(self, folder: str) -> None:
        if self._hosts.reason:
            return
        for workspace in [made for made in self._site.made if made.folder == folder]:
            await self._site.mark(workspace, ready=True)

    async def _prestage(self) -> None:
        data, address = self.pattern.read_data(), self._rig.addresses.get("target")
        if data and address and (self._targets["target"].prestaged or address.target.prestages_in_provider_cache):
            local = address.target.cache is not None
            assignment = Assignment(partial(preparation.prestage, data, local), {"target": address}, self._rig.run_id)
            copies = len(set(self._hosts.names)) if local else 1
            with self._progress.stage("Pre-staging", work=data.count * copies) as on_progress:
                await self._pool.run(assignment, self._rig.one_lane_a_worker(), on_progress)

    async def _run_pattern(self) -> None:
        plan = self._plan
        size = plan.metrics.get("read.bytes", 0) + plan.metrics.get("write.bytes", 0)
        by_clock = plan.workload.loader and not plan.work
        progress, assignment = self._progress, self._rig.assignment(self.pattern, self._rig.addresses)
        with progress.stage("Measuring", plan.work, None if by_clock else size, plan.seconds) as show:

            def on_progress(pulse: Pulse) -> None:
                show(pulse)
                progress.tell(lambda watcher: watcher.update(pulse.figures))

            progress.tell(lambda watcher: watcher.begin(self.pattern.name, list(self._targets.values())))
            running = self._pool.run(
                assignment, self._rig.layout(self.pattern), on_progress, plan.workload.in_flight or 1
            )
            self._measurement, of_network = await network.watched(running, self._hosts.leads_host)
            progress.tell(lambda watcher: watcher.end())
        await self._note_networks(of_network)
        found = self._measurement
        self.has_finished = bool(found.traffic) and self._hosts.reason is None
        log.info(
            "Measured for %.3f s, with %d errors and these retries: %s",
            found.elapsed,
            found.errors,
            dict(found.retries),
        )
        for request in found.failed:
            log.warning("GPU %d could not %s %s: %s", request.gpu, request.operation, request.key, request.error)
        await self._hosts.on_root(self._check_not_empty)

    async def _note_networks(self, own: HostNetwork | None) -> None:
        hosts = self._hosts
        found = {
            hosts.names[task]: theirs for task, theirs in (await hosts.gather(own, root_only=True)).items() if theirs
        }
        for host in self._host_facts:
            host.network = found.get(host.name)

    async def _check_not_empty(self) -> None:
        if not self._measurement.traffic:
            raise RunError("no request finished, so nothing was measured; give the run more time or more data")

    def raw_run(self, notes: list[str], provenance: Provenance) -> RawRun:
        """What has been measured so far. Its status is for the caller to set."""
        found = [str(self._plan.survey)] if self._plan.survey else []
        summary = RunSummary(
            name=self.pattern.name,
            status="failed",
            gpus=self.pattern.gpus,
            pattern=self.pattern.model_dump(mode="json", exclude_none=True),
            definitions=definitions_for(self.pattern, self.pattern.require),
            workload=self._plan.workload,
            facts=self._plan.facts,
            assumptions=found + self._plan.assumptions + notes,
            targets=list(self._targets.values()),
            hosts=self._host_facts,
            reused_dataset=self._reused,
            **provenance,
        )
        return RawRun(summary, self._plan.metrics, self._gpu_hosts, self._measurement)

    async def probe(self, raw: RawRun | None) -> None:
        """Adds the probes to `raw`, which only task 0 has."""
        # A probe would find the cache warm, and so measure something else than the run did.
        cached = any(place.target.cache or place.target.provider_cache for place in self._places.values())
        if not self.pattern.probes or cached or self._plan.workload.varies_load:
            return
        stored, gpus = self._plan.stored, self.pattern.gpus
        rooms = await self._hosts.exchange(
            {name: room_for_probes(facts, stored.get(name, 0), gpus) for name, facts in self._targets.items()}
        )
        prober = Prober(self.pattern, raw, {name: min(own[name] for own in rooms.values()) for name in self._places})
        while chosen := await self._hosts.call_on_root(prober.choose):
            # A probe may be stopped in the middle of an upload.
            self.uploads_possible = True
            await ProbeRuns(self.pattern, self._rig, prober).run(chosen)

    def own_folders(self) -> list[Workspace]:
        """All but finished datasets, which later trials of the same command may use."""
        return [made for made in self._site.made if not made.marker.get("ready")]
