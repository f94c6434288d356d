"""One run of a pattern that is made of others. Each member is a trial, and a line-up's are measured at once."""

from collections.abc import Awaitable, Callable

from iobench.cluster.hosts import Hosts
from iobench.cluster.pool import Pool
from iobench.engine.layout import apportion
from iobench.patterns.pattern import Member, Pattern
from iobench.results.files.measurement_file import RawRun
from iobench.results.measured import concurrent
from iobench.results.parts import HostFacts, MemberFacts
from iobench.runner import memory, planning
from iobench.runner.measuring import measure_at_once
from iobench.runner.output.files import Provenance
from iobench.runner.pattern_run import PatternRun, Placement, unanalysed
from iobench.runner.progress import Progress
from iobench.runner.storage.open_targets import OpenTargets


def placements_of(members: list[Member], hosts: list[str]) -> dict[str, Placement]:
    """By name. Each member has hosts of its own where there are enough, as jobs on a cluster do."""
    if len(hosts) < len(members):
        return {member.name: Placement(hosts, len(members)) for member in members}
    placements, free = {}, hosts
    for member, count in zip(members, apportion(len(hosts), [member.pattern.gpus for member in members]), strict=True):
        placements[member.name], free = Placement(free[:count], 1), free[count:]
    return placements


def joined(pattern: Pattern, whole: RawRun, members: dict[str, RawRun]) -> RawRun:
    """`whole` with its members' runs, by scope, and the totals of its first line-up."""
    whole.members = members
    whole.summary.members = [
        MemberFacts(name=one.name, scope=one.scope, line_up=number, start=one.start, gpus=one.pattern.gpus)
        for number, of_line_up in enumerate(pattern.stages())
        for one in of_line_up
        if one.scope in members
    ]
    first = [facts for facts in whole.summary.members if facts.line_up == 0]
    measured = [concurrent.Measured(facts, members[facts.scope].measurement) for facts in first]
    concurrent.note_neighbours_cpu(measured)
    whole.measurement = concurrent.in_all(measured)
    whole.gpu_hosts = [host for facts in first for host in members[facts.scope].gpu_hosts]
    hosts: dict[str, HostFacts] = {}
    for facts in first:
        own = members[facts.scope].summary
        whole.summary.targets += [one.model_copy(update={"name": f"{facts.name}.{one.name}"}) for one in own.targets]
        for host in own.hosts:
            both = hosts.setdefault(host.name, host.model_copy(update={"gpus": 0, "processes": 0}))
            both.gpus += host.gpus
            both.processes += host.processes
    whole.summary.hosts = list(hosts.values())
    return whole


class Ensemble:
    """To a session it is what a trial is. `tidy` removes a line-up's data, so that the next finds none in a cache."""

    def __init__(
        self,
        pattern: Pattern,
        hosts: Hosts,
        open_targets: OpenTargets,
        pool: Pool,
        progress: Progress,
        tidy: Callable[[bool], Awaitable[None]],
    ) -> None:
        self.pattern = pattern
        self._hosts, self._pool, self._progress, self._tidy = hosts, pool, progress, tidy
        self._line_ups = pattern.stages()
        placements = placements_of(self._line_ups[0], list(dict.fromkeys(hosts.names))[: pattern.hosts])
        self._trials = {
            member.scope: PatternRun(member.pattern, hosts, open_targets, pool, progress, placements[member.name])
            for member in pattern.members()
        }
        self._begun = list(self._line_ups[0])

    @property
    def has_finished(self) -> bool:
        return all(trial.has_finished for trial in self._trials.values())

    @property
    def uploads_possible(self) -> bool:
        return any(self._trials[member.scope].uploads_possible for member in self._begun)

    async def measure(self) -> None:
        await self._measure(self._line_ups[0], "Measuring")
        for members in self._line_ups[1:]:
            await self._tidy(self.uploads_possible)
            self._begun += members
            await self._measure(members, f"Measuring {', '.join(member.scope for member in members)}")

    async def _measure(self, members: list[Member], title: str) -> None:
        trials = [self._trials[member.scope] for member in members]
        for trial in trials:
            await trial.look()
        await self._hosts.each(self._check_room(trials))
        for trial in trials:
            await trial.prepare()
        entries = [trial.entry(member.start) for member, trial in zip(members, trials, strict=True)]
        await measure_at_once(self.pattern.name, entries, self._hosts, self._pool, self._progress, title)

    @staticmethod
    async def _check_room(trials: list[PatternRun]) -> None:
        needs = [await trial.room_needed() for trial in trials]
        space = [need for of_places, _ in needs for need in of_places]
        planning.check_room(space, memory.side_by_side([peak for _, peak in needs]))

    def raw_run(self, notes: list[str], provenance: Provenance) -> RawRun:
        members = {}
        for member in self._begun:
            trial = self._trials[member.scope]
            members[member.scope] = raw = trial.raw_run([], provenance)
            raw.summary.end_with(None if trial.has_finished else self._hosts.reason)
        whole = unanalysed(self.pattern, planning.make_plan(self.pattern), notes, provenance)
        return joined(self.pattern, whole, members)

    async def probe(self, raw: RawRun | None) -> None:
        """None is made. A probe would run without the other members, and so test something else."""
