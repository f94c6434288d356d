"""What a run and its probes both use: the hosts, their workers, and the addresses of the places."""

from dataclasses import dataclass, field

from iobench.base.users_code import UsersCode
from iobench.cluster.hosts import Hosts
from iobench.cluster.pool import Pool
from iobench.engine.io.target_registry import make_target
from iobench.engine.layout import Layout, Task
from iobench.engine.runtime import Runtime
from iobench.patterns.pattern import Pattern
from iobench.patterns.plan import Plan
from iobench.runner import memory
from iobench.runner.assignment import Address, Assignment
from iobench.runner.progress import Progress

# Importing these starts no thread, which a fork would lack. That is not known of plugins, or of the clouds' libraries.
_SAFE_TO_FORK = ("iobench.patterns.", "iobench.targets.folder.", "iobench.targets.s3.")


def modules_of(pattern: Pattern) -> list[str]:
    """Those that can be imported ahead for its workers."""
    targets = [make_target(place.target, Runtime()) for place in pattern.named_targets().values()]
    modules = (type(used).__module__ for used in (pattern, *targets))
    return [module for module in modules if module.startswith(_SAFE_TO_FORK)]


@dataclass
class Workers:
    hosts: Hosts
    pool: Pool
    progress: Progress
    users_code: UsersCode | None
    run_id: str = ""
    tasks: list[Task] = field(default_factory=list)
    addresses: dict[str, Address] = field(default_factory=dict)
    # The run's own marked folder in each place that has one. Probes write nowhere else.
    scratch: dict[str, Address] = field(default_factory=dict)

    def layout(self, pattern: Pattern) -> Layout:
        return Layout(pattern.gpus, self.tasks, pattern.most_parts())

    def one_lane_a_worker(self) -> Layout:
        processes = [task.processes for task in self.tasks if task.processes]
        return Layout(len(processes) * min(processes), self.tasks)

    def gpu_hosts(self, pattern: Pattern) -> list[str]:
        return list(map(self.layout(pattern).host_of, range(pattern.gpus)))

    def memory_needed(self, pattern: Pattern, plan: Plan) -> int:
        layout, host = self.layout(pattern), self.hosts.name
        workers = sum(worker.host == host for worker in layout.workers)
        return memory.peak(plan, pattern.gpus, len(layout.host_gpus.get(host, ())), workers)

    def assignment(self, pattern: Pattern, places: dict[str, Address], time_limit: float | None = None) -> Assignment:
        evict = pattern.page_cache == "evict"
        code = self.users_code and self.users_code.with_this_environment()
        return Assignment(pattern.run, places, self.run_id, pattern.seed, pattern.verify, evict, time_limit, code)
