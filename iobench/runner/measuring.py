"""The measured stage: one prepared pattern, or several at once."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from iobench.base.errors import RunError
from iobench.cluster.hosts import Hosts
from iobench.cluster.pool import Pool, WorkerGroup
from iobench.cluster.pulse import Pulse
from iobench.host import network
from iobench.patterns.plan import Plan
from iobench.results.measured.measurement import Measurement
from iobench.results.network import HostNetwork
from iobench.results.parts import TargetFacts
from iobench.runner.progress import Progress


class Entry(NamedTuple):
    name: str
    worker_group: WorkerGroup
    plan: Plan
    targets: list[TargetFacts]
    # It is given what was measured, and what each host's network did meanwhile.
    take: Callable[[Measurement, Mapping[str, HostNetwork]], None]


def _extent(entries: Sequence[Entry]) -> tuple[float | None, float | None, float]:
    """The work, the bytes and the seconds after which the stage should end."""
    plans = [entry.plan for entry in entries]
    size = sum(plan.metrics.get("read.bytes", 0) + plan.metrics.get("write.bytes", 0) for plan in plans)
    is_by_clock = any(plan.workload.loader and not plan.work for plan in plans)
    # Each pattern counts its work in a unit of its own.
    work = plans[0].work if len(plans) == 1 else None
    return work, None if is_by_clock else size, max(entry.worker_group.start + entry.plan.seconds for entry in entries)


async def measure_at_once(
    name: str, entries: Sequence[Entry], hosts: Hosts, pool: Pool, progress: Progress, title: str = "Measuring"
) -> None:
    """Raises the reason if it ends early, once each entry has been given what was measured until then."""
    with progress.stage(title, *_extent(entries)) as show:

        def on_progress(pulse: Pulse) -> None:
            show(pulse)
            figures = pulse.figures if len(entries) == 1 else pulse.figures.without_steps()
            progress.tell(lambda watcher: watcher.update(figures))

        progress.tell(lambda watcher: watcher.begin(name, [facts for entry in entries for facts in entry.targets]))
        running = pool.run_at_once([entry.worker_group for entry in entries], on_progress)
        measured, own_network = await network.watched(running, hosts.leads_host)
        progress.tell(lambda watcher: watcher.end())
    of_tasks = await hosts.gather(own_network, root_only=True)
    networks = {hosts.names[task]: theirs for task, theirs in of_tasks.items() if theirs}
    for entry, found in zip(entries, measured, strict=True):
        entry.take(found, networks)

    def check_not_empty() -> None:
        for entry, found in zip(entries, measured, strict=True):
            if not (found.traffic or entry.plan.workload.code):
                whose = f" of {entry.name}" if len(entries) > 1 else ""
                advice = "Give the run more time or more data"
                raise RunError(f"no request{whose} finished, so nothing was measured. {advice}")

    await hosts.call_on_root(check_not_empty)
