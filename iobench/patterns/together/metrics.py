"""What `together` adds to each job's own metrics."""

from iobench.analysis.catalogue import ANY_METRIC, ANY_NAME
from iobench.patterns.together.company import Company, scope_alone, scope_of
from iobench.patterns.together.harm import main_harm
from iobench.results.metric import Metric

_SLOWDOWN = "interference.slowdown"
DEFINITIONS = {
    f"{scope_of(ANY_NAME)}.{ANY_METRIC}": Metric("count"),
    f"{scope_alone(ANY_NAME)}.{ANY_METRIC}": Metric("count"),
    _SLOWDOWN: Metric("ratio", "lower", headline=False),
    f"interference.{ANY_NAME}.slowdown": Metric("ratio", "lower", headline=False, source="modelled"),
}


def of(company: Company) -> dict[str, float]:
    found = {}
    for name, job in company.jobs.items():
        if harm := main_harm(company, job):
            slowdown = harm.slowdown if harm.is_beyond_chance else 0.0
            found[f"{scope_of(name)}.{_SLOWDOWN}"] = slowdown
            for other in company.beside(job):
                share = harm.blame.get(other.name, 0.0)
                found[f"{scope_of(name)}.interference.{other.name}.slowdown"] = slowdown * share
    return found
