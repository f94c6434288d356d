"""What it cost that iobench's own processes did not run, and which clauses may have been missed for that alone."""

import re

from iobench.analysis.checks import Requirement
from iobench.analysis.diagnosis.case import Case
from iobench.analysis.diagnosis.finding import NOTABLE, Finding
from iobench.analysis.diagnosis.kinds import ClientBound
from iobench.analysis.metrics.catalogue import PERCENTILES
from iobench.analysis.run import Run
from iobench.base.units import counted, format_time
from iobench.results.measured.measurement import length_of

# In seconds. Shorter pauses that cost nothing are not worth a word.
_WORTH_SAYING = 1.0


def _may_be_a_held_request(case: Case, name: str) -> bool:
    """False for a percentile that too few requests were under way in the pauses to reach."""
    match = re.fullmatch(r"(.*[._])(?:latency|first_byte)_(p\d+)", name)
    requests = match and case.metrics.get(f"{match[1]}requests")
    in_flight = case.run.workload.in_flight
    if not (match and requests and in_flight):
        return True
    held = len(case.run.measurement.pauses) * case.run.gpus * in_flight
    return 2 * held >= (1 - PERCENTILES[match[2]]) * requests


def _best_case(case: Case, clause: Requirement, seconds: float) -> float:
    """The clause's metric, had every second of the pauses counted against it."""
    value, unit = case.metrics[clause.name], clause.metric.unit
    if unit == "seconds":
        return value - seconds if _may_be_a_held_request(case, clause.name) else value
    # Own metrics and those of one epoch or kind of request are taken over less than the whole run.
    operation = clause.name.partition(".")[0]
    flows = case.run.headline_flows(operation) if operation in ("read", "write") else []
    spans = case.run.catalogue.spans_of(clause.name, case.run.measurement.spans)
    over = sum(span.seconds for span in spans) or (case.run.active_time(flows) if flows else case.times.total)
    share = seconds / (over or case.metrics["elapsed"])
    if share >= 1 or unit == "money":
        return clause.limit
    return value / (1 - share) if clause.metric.better == "higher" else value - share


def _would_hold(case: Case, clause: Requirement, seconds: float) -> bool:
    best = _best_case(case, clause, seconds)
    return best == clause.limit or clause.holds(best)


def paused_metrics(run: Run) -> dict[str, float]:
    """The job's model leaves this share out, so that the pauses have no price."""
    if not (run.measurement.pauses and run.metrics.get("gpu.utilization") and "steps" in run.metrics):
        return {}
    case = Case(run)
    return {"client.paused_share": min(case.all_waiting, case.lost_to_standstills(run.measurement.pauses).waiting)}


def paused(case: Case) -> Finding | None:
    pauses = case.run.measurement.pauses
    if not pauses:
        return None
    seconds, loss = length_of(pauses), case.lost_to_standstills(pauses)
    doubts = [clause.name for clause in case.missed if _would_hold(case, clause, seconds)]
    if sum(loss) < NOTABLE and seconds < _WORTH_SAYING and not doubts:
        return None
    if loss.saving >= NOTABLE:
        # The job's saves follow from the times of these, pauses and all.
        doubts.append("job.")
    start, end = max(pauses, key=lambda pause: pause[1] - pause[0])
    when = f"{format_time(end - start)}, from {format_time(max(0.0, start))} into the run"
    if len(pauses) > 1:
        when = f"{format_time(seconds)} in {counted(len(pauses), 'pause')}. The longest lasted {when}"
    return ClientBound(
        "iobench itself stood still",
        f"One or more of its processes did not run for {when}. That time is not the storage's.",
        "Find what stopped it, such as Ctrl-Z, a scheduler's suspension, swapping or a CPU quota, and run again.",
        loss.waiting,
        saving=loss.saving,
        doubts=doubts,
        explains=lambda request: request.overlaps(pauses),
    )
