"""`hidden-cache`: reads may have come from a cache that iobench can neither empty nor look into."""

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.finding import Finding
from iobench.analysis.diagnosis.kinds import UnseenCache
from iobench.analysis.findings.page_cache import doubts_about
from iobench.analysis.hooks import Turn, in_turn
from iobench.analysis.metrics.catalogue import COLD
from iobench.results.measured.measurement import Role


@in_turn(Turn.CACHES)
def hidden_cache(case: Case) -> Finding | None:
    run = case.run
    hidden = {name: target for name, target in run.targets.items() if target.hidden_cache}
    # A drain is meant to find its data at hand.
    drains = run.activities(Role.DRAIN)
    flows = [flow for flow in run.flows("read") if flow.place in hidden and flow.activity not in drains]
    if not flows:
        return None
    target = hidden[flows[0].place]
    assert target.hidden_cache
    doubts = tuple(doubts_about(case, flows))
    # The terminal gives a warning's remedy, which the user then needs for a verdict.
    blocks_a_clause = any(clause.name.removeprefix(COLD).startswith(doubts) for clause in run.requirements)
    return UnseenCache(
        "Whether the reads were cold is unknown",
        f"Reads of {target.url} pass through {target.hidden_cache.name}. It may hold what was just written or read "
        "before, and iobench can neither empty it nor look into it.",
        target.hidden_cache.remedy,
        fixed_severity="warning" if blocks_a_clause else None,
        doubts=doubts,
    )
