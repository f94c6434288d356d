"""What `together` adds to each job's own metrics."""

from iobench.analysis.metrics.catalogue import ANY_METRIC, ANY_NAME
from iobench.patterns.together.interference import main_interference
from iobench.patterns.together.jobs import ConcurrentJobs, scope_alone, scope_of
from iobench.results.metric import Metric

_SLOWDOWN = "interference.slowdown"
DEFINITIONS = {
    f"{scope_of(ANY_NAME)}.{ANY_METRIC}": Metric("count"),
    f"{scope_alone(ANY_NAME)}.{ANY_METRIC}": Metric("count"),
    _SLOWDOWN: Metric("ratio", "lower", headline=False),
    f"interference.{ANY_NAME}.slowdown": Metric("ratio", "lower", headline=False, source="modelled"),
}


def of(concurrent: ConcurrentJobs) -> dict[str, float]:
    found = {}
    for name, job in concurrent.jobs.items():
        if interference := main_interference(concurrent, job):
            slowdown = interference.slowdown if interference.is_beyond_chance else 0.0
            found[f"{scope_of(name)}.{_SLOWDOWN}"] = slowdown
            for other in concurrent.beside(job):
                share = interference.blame.get(other.name, 0.0)
                found[f"{scope_of(name)}.interference.{other.name}.slowdown"] = slowdown * share
    return found
