"""`checkpoint-stall`: training stands still while it saves."""

import math

from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.ceilings import Ceilings, flat_out, in_pieces
from iobench.analysis.diagnosis.finding import NOTABLE, Finding
from iobench.analysis.diagnosis.kinds import SavingStall
from iobench.analysis.diagnosis.probes import LIMITS
from iobench.analysis.hooks import Turn, in_turn
from iobench.base.units import format_number, format_rate, format_share
from iobench.engine.load_test.limit_search import Demand
from iobench.results.measured.measurement import Flow, Role

# In seconds. A probe would take far longer than saves that blocked for less than this in all.
_WORTH_A_PROBE = 1.0


def _writes(case: Case) -> list[Flow]:
    saves = case.run.activities(Role.SAVE)
    return [flow for flow in case.run.flows("write") if flow.activity in saves]


def demand_of_saves(case: Case) -> Demand | None:
    """None unless training waited long for their writes, and for nothing else that a probe should test first."""
    saving, flows = case.run.workload.saving, _writes(case)
    if not (saving and saving.staging_time is None and case.times.saving >= _WORTH_A_PROBE and flows):
        return None
    writes = case.run.total(flows)
    is_larger_stall = case.saving_in_all > case.all_waiting
    if not (writes.seconds and writes.bytes and is_larger_stall):
        return None
    demand = flat_out(case, flows, writes)
    return in_pieces(demand, writes, demand.in_flight / case.run.gpus) if saving.library else demand


def what_limits_saves(case: Case) -> str:
    """A sentence from the probe, or nothing."""
    demand = demand_of_saves(case)
    if demand is None or LIMITS not in case.run.probes:
        return ""
    ceilings = Ceilings(case, case.run.total(_writes(case)), demand)
    if ceilings.limits is None:
        return ceilings.why_untested
    if ceilings.by_requests < ceilings.bandwidth:
        return f"In a probe, the storage took at most {format_number(round(ceilings.request_rate))} writes a second."
    if ceilings.bandwidth < math.inf:
        return f"In a probe, the storage took at most {format_rate(ceilings.bandwidth)}: more in flight only queued."
    if ceilings.has_room:
        return f"With more writes in flight, a probe got {format_rate(ceilings.shown_rate)}."
    return "A probe found no limit of the storage that accounts for it."


@in_turn(Turn.SAVES)
def blocking_saves(case: Case) -> Finding | None:
    if max(case.saving, case.saving_in_job) < NOTABLE:
        return None
    finding = SavingStall(
        "Saving blocks training",
        f"Training stood still for saves {format_share(case.metrics['gpu.checkpoint_stall'])} of the time.",
        "Save in the background, to a faster tier, or less often.",
        saving=case.saving,
        saving_in_job=case.saving_in_job if case.job_stall else None,
        probes=[LIMITS] if demand_of_saves(case) else [],
    )
    if case.missed and not case.has_a_cause:
        finding.matters()
    return finding
